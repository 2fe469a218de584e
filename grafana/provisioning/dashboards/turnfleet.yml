apiVersion: 1
providers:
  - name: turnfleet
    folder: turnfleet
    type: file
    options:
      path: /var/lib/grafana/dashboards
