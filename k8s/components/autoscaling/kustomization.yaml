# KEDA scales the coordinators and the pool `default`, each on the slots that its work wants. Needs `monitoring`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [scalers.yaml]
components: [../../parts/scaler]
patches:
  # Otherwise each apply would undo the scaler's choice.
  - target: {kind: Deployment, name: coordinator|tools-default}
    patch: '[{"op": "remove", "path": "/spec/replicas"}]'
