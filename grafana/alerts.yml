# Prometheus alert rules. Each has an entry in docs/runbook.md. Targets need the label `namespace`.
# After a change, `make dashboards` writes prometheus-rule.yaml again.
groups:
  - name: turnfleet-fleet
    rules:
      - alert: TurnfleetNoCoordinator
        expr: >-
          max by (namespace) (max_over_time(turnfleet_slots[6h]))
          unless on (namespace) turnfleet_slots{role="coordinator"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No coordinator runs in {{ $labels.namespace }}, so no turn does."
          runbook: docs/runbook.md#turnfleetnocoordinator

      - alert: TurnfleetBacklogOld
        expr: max by (namespace, stream) (turnfleet_oldest_wait_seconds{stream!="turns:background"}) > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Work in {{ $labels.stream }} has waited {{ $value | humanizeDuration }} for a slot."
          runbook: docs/runbook.md#turnfleetbacklogold

      - alert: TurnfleetQueueNearlyFull
        expr: max by (namespace, priority) (turnfleet_queued_turns / turnfleet_queued_turns_limit) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.priority }} turns is {{ $value | humanizePercentage }} full."
          runbook: docs/runbook.md#turnfleetqueuenearlyfull

      - alert: TurnfleetTurnsFailing
        expr: >-
          (sum by (namespace, agent) (increase(turnfleet_turns_total{status="failed"}[15m])) >= 3)
          / sum by (namespace, agent) (increase(turnfleet_turns_total[15m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the turns of {{ $labels.agent }} fail."
          runbook: docs/runbook.md#turnfleetturnsfailing

      - alert: TurnfleetWorkersDying
        expr: sum by (namespace, stream) (increase(turnfleet_takeovers_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Work in {{ $labels.stream }} was taken from a worker that went silent."
          runbook: docs/runbook.md#turnfleetworkersdying

      - alert: TurnfleetDeadLetters
        expr: >-
          max by (namespace) (turnfleet_dead_letters)
          - min by (namespace) (min_over_time(turnfleet_dead_letters[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "There are {{ $value }} new dead letters."
          runbook: docs/runbook.md#turnfleetdeadletters

  - name: turnfleet-tools
    rules:
      - alert: TurnfleetUnknownOutcomes
        expr: sum by (namespace, agent, tool) (increase(turnfleet_calls_total{outcome="unknown"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A call of {{ $labels.agent }} to {{ $labels.tool }} may or may not have taken effect."
          runbook: docs/runbook.md#turnfleetunknownoutcomes

      - alert: TurnfleetToolFailing
        expr: >-
          (sum by (namespace, tool) (increase(turnfleet_calls_total{outcome=~"error|timeout"}[15m])) >= 10)
          / sum by (namespace, tool) (increase(turnfleet_calls_total[15m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.tool }} fail."
          runbook: docs/runbook.md#turnfleettoolfailing

      - alert: TurnfleetHookFailing
        expr: sum by (namespace, agent, hook) (increase(turnfleet_hook_failures_total[15m])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "The hook {{ $labels.hook }} of {{ $labels.agent }} raises or hangs."
          runbook: docs/runbook.md#turnfleethookfailing

  - name: turnfleet-model
    rules:
      - alert: TurnfleetHeld
        expr: max by (namespace, model) (turnfleet_model_held) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Turns on {{ $labels.model }} wait until its key or billing is fixed."
          runbook: docs/runbook.md#turnfleetheld

      - alert: TurnfleetModelFailing
        expr: >-
          (sum by (namespace, model) (increase(turnfleet_model_calls_total{outcome!~"ok|interrupted"}[10m])) >= 10)
          / sum by (namespace, model) (increase(turnfleet_model_calls_total[10m])) > 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.model }} fail."
          runbook: docs/runbook.md#turnfleetmodelfailing

      - alert: TurnfleetRateLimited
        expr: max by (namespace) (turnfleet_throttled_steps{priority="interactive"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} interactive steps wait for the rate limit."
          runbook: docs/runbook.md#turnfleetratelimited

      - alert: TurnfleetCompactionBreaker
        expr: sum by (namespace, agent) (increase(turnfleet_compaction_breaker_trips_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Three summaries in a row have failed in a conversation of {{ $labels.agent }}."
          runbook: docs/runbook.md#turnfleetcompactionbreaker

  - name: turnfleet-redis
    rules:
      - alert: TurnfleetRedisUnreachable
        expr: count by (namespace, role) (turnfleet_redis_up == 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} processes of the role {{ $labels.role }} cannot reach Redis."
          runbook: docs/runbook.md#turnfleetredisunreachable

      - alert: TurnfleetRedisFillingUp
        expr: >-
          max by (namespace, server) (turnfleet_redis_memory_limit_bytes - turnfleet_redis_memory_bytes)
          / (deriv(max by (namespace, server) (turnfleet_redis_memory_bytes)[1d:5m]) > 0) / 86400 < 7
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: 'Redis at {{ $labels.server }} will be full in {{ $value | printf "%.1f" }} days.'
          runbook: docs/runbook.md#turnfleetredisfillingup

      - alert: TurnfleetRedisNearlyFull
        expr: max by (namespace, server) (turnfleet_redis_memory_bytes / turnfleet_redis_memory_limit_bytes) > 0.9
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Redis at {{ $labels.server }} is at {{ $value | humanizePercentage }} of its limit."
          runbook: docs/runbook.md#turnfleetredisnearlyfull

  - name: turnfleet-interfaces
    rules:
      - alert: TurnfleetGatewayErrors
        expr: >-
          sum by (namespace) (rate(turnfleet_gateway_requests_total{status=~"5.."}[5m]))
          / sum by (namespace) (rate(turnfleet_gateway_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The gateway answers {{ $value | humanizePercentage }} of its requests with a 5xx."
          runbook: docs/runbook.md#turnfleetgatewayerrors

      - alert: TurnfleetIntakeStuck
        expr: max by (namespace) (turnfleet_intake_oldest_seconds) > 120
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "An entry of the intake has waited {{ $value | humanizeDuration }} to become a turn."
          runbook: docs/runbook.md#turnfleetintakestuck

      - alert: TurnfleetWebhooksStuck
        expr: max by (namespace) (turnfleet_webhook_oldest_seconds) > 120
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A webhook has waited {{ $value | humanizeDuration }} for its first attempt."
          runbook: docs/runbook.md#turnfleetwebhooksstuck

      - alert: TurnfleetWebhookFailing
        expr: >-
          sum by (namespace, webhook) (increase(turnfleet_webhook_attempts_total{outcome!="delivered"}[30m]))
          / sum by (namespace, webhook) (increase(turnfleet_webhook_attempts_total[30m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the attempts of the webhook {{ $labels.webhook }} fail."
          runbook: docs/runbook.md#turnfleetwebhookfailing

      - alert: TurnfleetScheduleMissed
        expr: sum by (namespace, schedule) (increase(turnfleet_schedule_runs_total{outcome="missed"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The schedule {{ $labels.schedule }} has missed a run."
          runbook: docs/runbook.md#turnfleetschedulemissed
