# For a scrape job named jobledger. docs/operations.md says what to do about each alert.
groups:
  - name: jobledger
    rules:
      - alert: JobledgerDown
        expr: up{job="jobledger"} == 0 or absent(up{job="jobledger"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "jobledger {{ $labels.instance }} does not answer"
      - alert: JobledgerServerDown
        expr: jobledger_server_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use {{ $labels.server }}"
      - alert: JobledgerStreamDown
        expr: >-
          jobledger_stream_up == 0
          or time() - jobledger_stream_progress_timestamp_seconds > 1800
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.source }} ({{ $labels.stream }}) is not being read"
      - alert: JobledgerSourceStale
        expr: time() - max by (source) (jobledger_source_covered_timestamp_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "the ledger is more than 10 minutes behind {{ $labels.source }}"
      - alert: JobledgerLag
        expr: sum(jobledger_kafka_lag_messages) > 1000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "the workers are not keeping up"
      - alert: JobledgerGap
        expr: max by (source) (jobledger_gaps) > max by (source) (min_over_time(jobledger_gaps[6h]))
        labels: {severity: critical}
        annotations:
          summary: "input of {{ $labels.source }} was lost"
      - alert: JobledgerRejects
        expr: max by (source) (jobledger_rejects) > max by (source) (min_over_time(jobledger_rejects[6h]))
        labels: {severity: warning}
        annotations:
          summary: "records of {{ $labels.source }} were not understood"
