# The pool `default`. Copy this folder for each of the app's other pools.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../parts/pool]
nameSuffix: -default
labels:
  - pairs: {turnfleet/pool: default}
    includeSelectors: true
