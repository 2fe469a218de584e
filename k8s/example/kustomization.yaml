# Copy this folder, and make it yours.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: turnfleet
resources:
  - ../overlays/production # or starter
components:
  - ../components/monitoring
  - ../components/autoscaling
  # - ../components/workspace
  # - ../components/workspace-autoscaling
images:
  - {name: turnfleet-app.invalid/set-your-image, newName: registry.example.com/shop, newTag: "1"}
configMapGenerator:
  - name: turnfleet
    behavior: merge
    literals:
      - TURNFLEET_APP=agent:app
# The scalers' queries follow the namespace above.
replacements:
  - source: {kind: Namespace, fieldPath: metadata.name}
    targets:
      - select: {kind: ScaledObject}
        fieldPaths: [spec.triggers.0.metadata.query]
        options: {delimiter: '"', index: 1}
