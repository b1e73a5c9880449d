# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="jobledger",instance="a"}', values: 1x20 0x40}
      - {series: 'jobledger_server_up{instance="b",server="kafka"}', values: 1x20 0x40}
      - {series: 'jobledger_stream_up{source="ap1",stream="log"}', values: 1x20 0x40}
      - {series: 'jobledger_stream_progress_timestamp_seconds{source="ap2",stream="log"}', values: 0x60}
      - {series: 'jobledger_source_covered_timestamp_seconds{source="ap1"}', values: 0+60x20 1200x40}
      - {series: 'jobledger_kafka_lag_messages{partition="0"}', values: 0x20 5000x40}
      - {series: 'jobledger_gaps{source="ap1"}', values: 2x20 3x40}
      - {series: 'jobledger_rejects{source="ap1"}', values: 0x20 1x40}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 19m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="JobledgerDown"}', value: 1}
          - {labels: '{alertname="JobledgerServerDown"}', value: 1}
          - {labels: '{alertname="JobledgerStreamDown"}', value: 2}
          - {labels: '{alertname="JobledgerSourceStale"}', value: 1}
          - {labels: '{alertname="JobledgerLag"}', value: 1}
          - {labels: '{alertname="JobledgerGap"}', value: 1}
          - {labels: '{alertname="JobledgerRejects"}', value: 1}
