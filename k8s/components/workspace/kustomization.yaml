# Workers and a volume for workspace_tools("/workspaces", pool="workspace").
# A pool of its own, so that no other pod is allowed the system calls that the sandbox needs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - pool
  - volume.yaml
