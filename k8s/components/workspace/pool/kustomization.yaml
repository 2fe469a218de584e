apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../../parts/pool]
nameSuffix: -workspace
labels:
  - pairs: {turnfleet/pool: workspace}
    includeSelectors: true
patches:
  - path: deployment.yaml
