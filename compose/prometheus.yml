global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: turnfleet
    # Docker answers a service's name with the address of each replica, so `--scale` works.
    dns_sd_configs:
      - {names: [coordinator, tools, gateway, jobs], type: A, port: 9464, refresh_interval: 10s}
    relabel_configs:
      - {target_label: namespace, replacement: turnfleet}
