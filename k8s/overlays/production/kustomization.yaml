# Two pods of each role, on a Redis that is run elsewhere. The secret turnfleet-redis says where.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: turnfleet
resources:
  - ../../base
  - network-policy.yaml
