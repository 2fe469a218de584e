# Scraping and alert rules for the Prometheus Operator, and dashboards for Grafana's sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - scraping.yaml
  - ../../../grafana
