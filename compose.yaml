# A whole fleet on one machine, with Prometheus and Grafana. docs/operations.md shows how to start it.
name: turnfleet

x-locked-down: &locked-down
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-role: &role
  <<: *locked-down
  image: ${TURNFLEET_IMAGE:-turnfleet}
  pull_policy: never # it is built here; a registry's image of that name would be a stranger's
  depends_on:
    redis: {condition: service_healthy}
  stop_grace_period: 140s # the longest drain, and 20 s
  healthcheck:
    test: [CMD, python, -c, "import os, urllib.request as r; r.urlopen(f'http://{os.uname()[1]}:9464/readyz')"]
    interval: 10s
    timeout: 5s
    start_period: 60s

x-settings: &settings
  TURNFLEET_REDIS_URL: redis://default:${REDIS_PASSWORD:?choose one of letters and digits}@redis:6379
  TURNFLEET_METRICS_HOST: 0.0.0.0
  TURNFLEET_METRICS_PORT: 9464
  TURNFLEET_DRAIN_SECONDS: 120
  SHOP_BOOKS: /var/tmp/shop.sqlite3 # only the demo's app uses this, and the volume `shop`

x-app: &app ${TURNFLEET_APP:-turnfleet.demo.support:app}

services:
  redis:
    <<: *locked-down
    image: redis:8.8
    user: "999:999"
    entrypoint: [sh, /etc/redis/start.sh]
    command: [--bind, 0.0.0.0, --maxmemory, 2gb]
    environment:
      REDIS_PASSWORD: ${REDIS_PASSWORD:?}
      REDISCLI_AUTH: ${REDIS_PASSWORD:?}
    volumes:
      - redis:/data
      - ./k8s/overlays/starter/redis:/etc/redis:ro
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      test: [CMD-SHELL, 'redis-cli -h "$$HOSTNAME" ping | grep -q PONG']
      interval: 2s
      start_period: 10m

  coordinator:
    <<: *role
    command: [turnfleet, worker, *app]
    environment:
      <<: *settings
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:?the coordinators need it}
      ANTHROPIC_BASE_URL: # passed on if it is set
    volumes: ["shop:/var/tmp"]

  tools:
    <<: *role
    command: [turnfleet, tools, *app]
    environment: *settings
    env_file: [{path: .env.tools, required: false}]
    volumes: ["shop:/var/tmp"]

  gateway:
    <<: *role
    command: [turnfleet, gateway, *app]
    environment:
      <<: *settings
      TURNFLEET_HTTP_HOST: 0.0.0.0
      TURNFLEET_API_KEYS: ${TURNFLEET_API_KEYS:?as KEY=TENANT}
      TURNFLEET_DRAIN_SECONDS: 10
    ports: ["127.0.0.1:8000:8000"]

  jobs:
    <<: *role
    command: [/opt/jobs/bin/python, -m, turnfleet, jobs, *app]
    environment:
      <<: *settings
      TURNFLEET_DRAIN_SECONDS: 20
    env_file: [{path: .env.jobs, required: false}]

  prometheus:
    <<: *locked-down
    image: prom/prometheus:v3.5.0
    entrypoint: [prometheus]
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=0.0.0.0:9090
    volumes:
      - prometheus:/prometheus
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./grafana/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.3.0
    restart: unless-stopped
    cap_drop: [ALL]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose one for the user admin}
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/var/lib/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  redis:
  shop:
  prometheus:
  grafana:
