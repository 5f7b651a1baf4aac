# promtool test rules deploy/monitoring/alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy worker raises nothing, and a changed mix of topics raises drift alone
    interval: 1m
    input_series:
      - {series: 'turnstream_ready{job="t"}', values: 1+0x1800}
      - {series: 'turnstream_lag_records{job="t"}', values: 5+0x1800}
      - {series: 'turnstream_labels_total{job="t", task="topic", label="old"}', values: 0+100x1600 160050+50x199}
      - {series: 'turnstream_labels_total{job="t", task="topic", label="new"}', values: _x1601 0+50x199}
      - {series: 'turnstream_low_confidence_total{job="t", task="topic"}', values: 0+5x1800}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS[26h])', eval_time: 26h, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 29h
        exp_samples: [{labels: '{alertname="TurnstreamDrift"}', value: 1}]
  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'turnstream_ready{job="t"}', values: 0+0x60}
      - {series: 'turnstream_stuck_partitions{job="t"}', values: 1+0x60}
      - {series: 'turnstream_lag_records{job="t"}', values: 20000+100x60}
      - {series: 'turnstream_latency_seconds_bucket{job="t", le="1.0"}', values: 0+10x60}
      - {series: 'turnstream_latency_seconds_bucket{job="t", le="5.0"}', values: 0+100x60}
      - {series: 'turnstream_latency_seconds_bucket{job="t", le="+Inf"}', values: 0+100x60}
      - {series: 'turnstream_dead_letters_total{job="t", reason="not_json"}', values: 0+1x60}
      - {series: 'turnstream_skipped_records_total{job="t"}', values: 0+100x60}
      - {series: 'turnstream_utterances_total{job="t"}', values: 0+0x60}
      - {series: 'turnstream_model_errors_total{job="t", kind="bundle"}', values: 0+1x60}
      - {series: 'turnstream_corrupt_states_total{job="t"}', values: 0+1x60}
      - {series: 'turnstream_task_failures_total{job="t", task="registry"}', values: 0+1x60}
      - {series: 'turnstream_labels_total{job="t", task="act", label="inform"}', values: 0+100x60}
      - {series: 'turnstream_low_confidence_total{job="t", task="act"}', values: 0+50x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="TurnstreamNotReady"}', value: 1}
          - {labels: '{alertname="TurnstreamStuck"}', value: 1}
          - {labels: '{alertname="TurnstreamFallingBehind"}', value: 1}
          - {labels: '{alertname="TurnstreamSlow"}', value: 1}
          - {labels: '{alertname="TurnstreamDeadLetters"}', value: 1}
          - {labels: '{alertname="TurnstreamMappingMatchesNothing"}', value: 1}
          - {labels: '{alertname="TurnstreamModelErrors"}', value: 1}
          - {labels: '{alertname="TurnstreamCorruptStates"}', value: 1}
          - {labels: '{alertname="TurnstreamTaskFailures"}', value: 1}
          - {labels: '{alertname="TurnstreamUnsure"}', value: 1}
      - {expr: 'count(ALERTS{alertname="TurnstreamAbsent", alertstate="firing"})', eval_time: 80m, exp_samples: [{value: 1}]}
  - name: values just inside each threshold, and faults shorter than their duration, raise nothing
    interval: 1m
    input_series:
      - {series: 'turnstream_ready{job="t"}', values: 1+0x9 0+0x3 1+0x9 stale _x3 1+0x62}
      - {series: 'turnstream_stuck_partitions{job="t"}', values: 0+0x90}
      - {series: 'turnstream_lag_records{job="t"}', values: _x5 9000+0x9 200000-2000x75}
      - {series: 'turnstream_latency_seconds_bucket{job="t", le="1.0"}', values: 0+995x90}
      - {series: 'turnstream_latency_seconds_bucket{job="t", le="5.0"}', values: 0+1000x90}
      - {series: 'turnstream_latency_seconds_bucket{job="t", le="+Inf"}', values: 0+1000x90}
      - {series: 'turnstream_dead_letters_total{job="t", reason="no_model"}', values: 7+0x90}
      - {series: 'turnstream_skipped_records_total{job="t"}', values: 0+100x90}
      - {series: 'turnstream_utterances_total{job="t"}', values: 0+1x90}
      - {series: 'turnstream_model_errors_total{job="t", kind="registry"}', values: 0+0x9 1+0x80}
      - {series: 'turnstream_corrupt_states_total{job="t"}', values: 3+0x90}
      - {series: 'turnstream_task_failures_total{job="t", task="registry"}', values: 1+0x90}
      - {series: 'turnstream_labels_total{job="t", task="act", label="inform"}', values: 0+100x90}
      - {series: 'turnstream_low_confidence_total{job="t", task="act"}', values: 0+29x90}
      - {series: 'turnstream_labels_total{job="t", task="topic", label="billing"}', values: 0+8x90}
      - {series: 'turnstream_low_confidence_total{job="t", task="topic"}', values: 0+8x90}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}
