# For `promtool test rules`: one healthy pipeline, and one with every fault.
rule_files: [../../deploy/prometheus/rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="driftband", instance="good"}', values: 1x90}
      - {series: 'driftband_ready{pipeline="good"}', values: 1x90}
      - {series: 'driftband_lag_messages{pipeline="good"}', values: 900000-5000x90}
      - {series: 'driftband_unreadable_total{pipeline="good"}', values: 0+1x90}
      - {series: 'driftband_records_total{pipeline="good", side="labels"}', values: 0+1000x90}
      - {series: 'driftband_records_settled_total{pipeline="good", side="labels", fate="rejected"}', values: 0x90}
      - {series: 'driftband_records_settled_total{pipeline="good", side="labels", fate="expired"}', values: 0+5x90}
      - {series: 'driftband_deliveries_total{pipeline="good", result="failed"}', values: 3x90}
      - {series: 'driftband_deliveries_total{pipeline="good", result="sent"}', values: 1x90}
      - {series: 'driftband_open_alerts{pipeline="good", severity="page"}', values: 2x90}
      - {series: 'up{job="driftband", instance="bad"}', values: 0x90}
      - {series: 'driftband_ready{pipeline="bad"}', values: 0x90}
      - {series: 'driftband_lag_messages{pipeline="bad"}', values: 0+5000x90}
      - {series: 'driftband_unreadable_total{pipeline="bad"}', values: 0+50x90}
      - {series: 'driftband_records_total{pipeline="bad", side="labels"}', values: 0+1000x90}
      - {series: 'driftband_records_settled_total{pipeline="bad", side="labels", fate="rejected"}', values: 0x90}
      - {series: 'driftband_records_settled_total{pipeline="bad", side="labels", fate="expired"}', values: 0+500x90}
      - {series: 'driftband_deliveries_total{pipeline="bad", result="failed"}', values: 0+1x90}
      - {series: 'driftband_deliveries_total{pipeline="bad", result="sent"}', values: 0x90}
      - {series: 'driftband_open_alerts{pipeline="bad", severity="page"}', values: 2x90}
    promql_expr_test:
      - expr: count by (pipeline, instance) (ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples:
          - {labels: '{pipeline="bad"}', value: 6}
          - {labels: '{instance="bad"}', value: 1}
