# What the Deployments of all roles have in common.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: deployment.yaml
    target: {kind: Deployment}
