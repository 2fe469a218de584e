# One pod of each role, and a Redis of its own on a persistent volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: turnfleet
resources:
  - ../../base
  - redis.yaml
  - network-policies.yaml
configMapGenerator:
  - name: redis
    files: [redis/redis.conf, redis/start.sh]
patches:
  - target: {kind: Deployment}
    patch: '[{"op": "replace", "path": "/spec/replicas", "value": 1}]'
