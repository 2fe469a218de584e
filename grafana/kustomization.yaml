# The alerts for the Prometheus operator, and the dashboards for Grafana's sidecar.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - prometheus-rule.yaml
generatorOptions:
  disableNameSuffixHash: true
  labels:
    grafana_dashboard: "1"
configMapGenerator:
  - name: turnfleet-dashboard-fleet
    files: [turnfleet-fleet.json=dashboards/fleet.json]
  - name: turnfleet-dashboard-tools
    files: [turnfleet-tools.json=dashboards/tools.json]
  - name: turnfleet-dashboard-model
    files: [turnfleet-model.json=dashboards/model.json]
  - name: turnfleet-dashboard-interfaces
    files: [turnfleet-interfaces.json=dashboards/interfaces.json]
