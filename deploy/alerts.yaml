# Prometheus rules, for a job named `toolgate`.
groups:
  - name: toolgate
    rules:
      - alert: ToolgateDown
        expr: absent(up{job="toolgate"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "No replica can be scraped." }
      - alert: ToolgateLedgerDown
        expr: toolgate_ledger_up == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot write the ledger, and refuses every call." }
      - alert: ToolgateRedisDown
        expr: toolgate_redis_up == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot count limits in Redis." }
      - alert: ToolgateLedgerBehind
        expr: toolgate_ledger_lag_seconds > 2
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Entries of {{ $labels.instance }} wait for the database." }
      - alert: ToolgateUncertainCalls
        expr: max(toolgate_uncertain_calls) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Calls may have changed something. See `toolgate ledger list --state uncertain`." }
      - alert: ToolgateReloadFailed
        expr: toolgate_reload_failed == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} still runs its earlier policy. `toolgate check` says why." }
      - alert: ToolgateDrift
        expr: max by (namespace) (toolgate_drifted_items) > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Definitions of {{ $labels.namespace }} are not as pinned. See `toolgate lock diff`." }
      - alert: ToolgateUpstreamDown
        expr: count by (namespace) (toolgate_upstream_up == 0 or toolgate_breaker_open == 1)
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The upstream {{ $labels.namespace }} is down on a replica." }
      - alert: ToolgateCallsFail
        expr: sum(rate(toolgate_calls_total{state="failed", code!="tool_error"}[5m])) / sum(rate(toolgate_calls_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Over 5% of calls get no answer from their tool." }
      - alert: ToolgateApprovalsWait
        expr: max(toolgate_pending_approvals) > 0
        for: 30m
        labels: { severity: info }
        annotations: { summary: "Requests have been waiting for a person for half an hour." }
