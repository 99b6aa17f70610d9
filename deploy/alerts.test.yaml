# Each rule is quiet while all is well, and fires once it is not: promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="toolgate"}', values: '1+0x10 0+0x50' }
    alert_rule_test:
      - { eval_time: 9m, alertname: ToolgateDown }
      - eval_time: 50m
        alertname: ToolgateDown
        exp_alerts: [{ exp_labels: { severity: critical }, exp_annotations: { summary: "No replica can be scraped." } }]
  - interval: 1m
    input_series:
      - { series: 'toolgate_ledger_up{instance="a"}', values: '1+0x10 0+0x50' }
    alert_rule_test:
      - { eval_time: 9m, alertname: ToolgateLedgerDown }
      - eval_time: 50m
        alertname: ToolgateLedgerDown
        exp_alerts: [{ exp_labels: { severity: critical, instance: a }, exp_annotations: { summary: "a cannot write the ledger, and refuses every call." } }]
  - interval: 1m
    input_series:
      - { series: 'toolgate_redis_up{instance="a"}', values: '1+0x10 0+0x50' }
    alert_rule_test:
      - { eval_time: 9m, alertname: ToolgateRedisDown }
      - eval_time: 50m
        alertname: ToolgateRedisDown
        exp_alerts: [{ exp_labels: { severity: critical, instance: a }, exp_annotations: { summary: "a cannot count limits in Redis." } }]
  - interval: 1m
    input_series:
      - { series: 'toolgate_ledger_lag_seconds{instance="a"}', values: '0+0x10 3+0x50' }
    alert_rule_test:
      - { eval_time: 9m, alertname: ToolgateLedgerBehind }
      - eval_time: 50m
        alertname: ToolgateLedgerBehind
        exp_alerts: [{ exp_labels: { severity: warning, instance: a }, exp_annotations: { summary: "Entries of a wait for the database." } }]
  - interval: 1m
    input_series:
      - { series: 'toolgate_uncertain_calls', values: '0+0x10 1+0x50' }
    alert_rule_test:
      - { eval_time: 9m, alertname: ToolgateUncertainCalls }
      - eval_time: 50m
        alertname: ToolgateUncertainCalls
        exp_alerts: [{ exp_labels: { severity: warning }, exp_annotations: { summary: "Calls may have changed something. See `toolgate ledger list --state uncertain`." } }]
  - interval: 1m
    input_series:
      - { series: 'toolgate_reload_failed{instance="a"}', values: '0+0x10 1+0x50' }
    alert_rule_test:
      - { eval_time: 9m, alertname: ToolgateReloadFailed }
      - eval_time: 50m
        alertname: ToolgateReloadFailed
        exp_alerts: [{ exp_labels: { severity: warning, instance: a }, exp_annotations: { summary: "a still runs its earlier policy. `toolgate check` says why." } }]
  - interval: 1m
    input_series:
      - { series: 'toolgate_drifted_items{namespace="n"}', values: '0+0x10 1+0x50' }
    alert_rule_test:
      - { eval_time: 9m, alertname: ToolgateDrift }
      - eval_time: 50m
        alertname: ToolgateDrift
        exp_alerts: [{ exp_labels: { severity: warning, namespace: "n" }, exp_annotations: { summary: "Definitions of n are not as pinned. See `toolgate lock diff`." } }]
  - interval: 1m
    input_series:
      - { series: 'toolgate_upstream_up{namespace="n"}', values: '1+0x60' }
      - { series: 'toolgate_breaker_open{namespace="n"}', values: '0+0x10 1+0x50' }
    alert_rule_test:
      - { eval_time: 9m, alertname: ToolgateUpstreamDown }
      - eval_time: 50m
        alertname: ToolgateUpstreamDown
        exp_alerts: [{ exp_labels: { severity: warning, namespace: "n" }, exp_annotations: { summary: "The upstream n is down on a replica." } }]
  - interval: 1m
    input_series:
      - { series: 'toolgate_calls_total{state="succeeded"}', values: '0+90x60' }
      - { series: 'toolgate_calls_total{state="failed", code="timeout"}', values: '0+0x10 0+10x50' }
    alert_rule_test:
      - { eval_time: 9m, alertname: ToolgateCallsFail }
      - eval_time: 50m
        alertname: ToolgateCallsFail
        exp_alerts: [{ exp_labels: { severity: warning }, exp_annotations: { summary: "Over 5% of calls get no answer from their tool." } }]
  - interval: 1m
    input_series:
      - { series: 'toolgate_pending_approvals', values: '0+0x10 1+0x50' }
    alert_rule_test:
      - { eval_time: 9m, alertname: ToolgateApprovalsWait }
      - eval_time: 50m
        alertname: ToolgateApprovalsWait
        exp_alerts: [{ exp_labels: { severity: info }, exp_annotations: { summary: "Requests have been waiting for a person for half an hour." } }]
