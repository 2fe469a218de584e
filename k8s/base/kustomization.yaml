# Every role, without a Redis. Apply an overlay, not this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: turnfleet
resources:
  - namespace.yaml
  - network-policies.yaml
  - coordinator.yaml
  - tools
  - gateway.yaml
  - jobs.yaml
components: [../parts/role]
configMapGenerator:
  - name: turnfleet
    literals:
      - TURNFLEET_APP=agent:app
      - TURNFLEET_METRICS_HOST=0.0.0.0
      - TURNFLEET_METRICS_PORT=9464
