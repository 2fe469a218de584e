# KEDA scales the pool `workspace`. List it after `workspace`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [scaler.yaml]
components: [../../parts/scaler]
patches:
  # Otherwise each apply would undo the scaler's choice.
  - target: {kind: Deployment, name: tools-workspace}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]'
