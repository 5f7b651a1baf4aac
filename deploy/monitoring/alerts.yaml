groups:
  - name: turnstream
    rules:
      - alert: TurnstreamAbsent
        expr: absent(turnstream_ready)
        for: 5m
        labels: {severity: critical}
        annotations: {summary: No worker is reporting.}
      - alert: TurnstreamNotReady
        expr: turnstream_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: A worker is waiting for a server. Its log says which.}
      - alert: TurnstreamStuck
        expr: turnstream_stuck_partitions > 0
        labels: {severity: critical}
        annotations: {summary: Records wait in a partition that does not move.}
      - alert: TurnstreamFallingBehind
        expr: >-
          sum by (job) (turnstream_lag_records) > 10000
          and sum by (job) (turnstream_lag_records) >= sum by (job) (turnstream_lag_records offset 5m)
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The backlog is not shrinking. Add workers.}
      - alert: TurnstreamSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(turnstream_latency_seconds_bucket[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: One label in a hundred takes over a second.}
      - alert: TurnstreamDeadLetters
        expr: sum by (job, reason) (increase(turnstream_dead_letters_total[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: Records cannot be labelled. See `turnstream dead-letters list`.}
      - alert: TurnstreamMappingMatchesNothing
        expr: >-
          sum by (job) (increase(turnstream_skipped_records_total[15m])) > 100
          and sum by (job) (increase(turnstream_utterances_total[15m])) == 0
        labels: {severity: critical}
        annotations: {summary: The mapping skips every record. The log names their fields.}
      - alert: TurnstreamModelErrors
        expr: sum by (job, kind) (increase(turnstream_model_errors_total[10m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: The registry or a bundle cannot be read. The log says which version serves.}
      - alert: TurnstreamCorruptStates
        expr: sum by (job) (increase(turnstream_corrupt_states_total[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: Stored states cannot be decoded. Their conversations restarted with context_reset.}
      - alert: TurnstreamTaskFailures
        expr: sum by (job, task) (increase(turnstream_task_failures_total[10m])) > 0
        labels: {severity: warning}
        annotations: {summary: A background task failed and was restarted. The log has its traceback.}
      - alert: TurnstreamUnsure
        expr: >-
          sum by (job, task) (increase(turnstream_low_confidence_total[1h]))
          / (sum by (job, task) (increase(turnstream_labels_total[1h])) > 500) > 0.3
        for: 30m
        labels: {severity: warning}
        annotations: {summary: Many labels have low confidence. Retrain on recent transcripts.}
      - record: turnstream:label_share:1h
        expr: >-
          sum by (job, task, label) (increase(turnstream_labels_total[1h]))
          / ignoring (label) group_left () (sum by (job, task) (increase(turnstream_labels_total[1h])) > 500)
      - alert: TurnstreamDrift
        # The share of labels that would have to change to give yesterday's mix.
        expr: >-
          sum by (job, task) (clamp_min(turnstream:label_share:1h
          - (turnstream:label_share:1h offset 1d or turnstream:label_share:1h * 0), 0)) > 0.25
          and on (job, task) turnstream:label_share:1h offset 1d
        for: 1h
        labels: {severity: warning}
        annotations: {summary: The mix of labels differs from this time yesterday.}
