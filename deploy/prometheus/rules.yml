# The runbook in docs/operations.md covers each alert. The scrape job must be named driftband.
groups:
  - name: driftband
    rules:
      - alert: DriftbandDown
        expr: up{job="driftband"} == 0 or absent(up{job="driftband"})
        for: 5m
        labels: {severity: page}
        annotations: {summary: "driftband does not answer, so it raises no alerts of its own."}

      - alert: DriftbandNotReady
        expr: min by (pipeline) (driftband_ready) == 0
        for: 10m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.pipeline }} is stalled, or waits for Kafka or the registry."}

      - alert: DriftbandFallingBehind
        expr: >-
          sum by (pipeline) (driftband_lag_messages) > 10000
          and sum by (pipeline) (deriv(driftband_lag_messages[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pipeline }} reads more slowly than its input arrives."}

      - alert: DriftbandRejecting
        expr: >-
          (
            sum by (pipeline) (rate(driftband_unreadable_total[10m]))
            + sum by (pipeline) (rate(driftband_records_settled_total{fate="rejected"}[10m]))
          ) / sum by (pipeline) (rate(driftband_records_total[10m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.pipeline }} rejects more than 1% of its input."}

      - alert: DriftbandLosingLabels
        expr: >-
          sum by (pipeline) (rate(driftband_records_settled_total{side="labels", fate="expired"}[30m]))
          / sum by (pipeline) (rate(driftband_records_total{side="labels"}[30m])) > 0.05
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "More than 5% of the labels of {{ $labels.pipeline }} expire unmatched."}

      - alert: DriftbandCannotDeliver
        expr: sum by (pipeline) (increase(driftband_deliveries_total{result="failed"}[5m])) > 0
        for: 10m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.pipeline }} has an incident that it cannot deliver."}

      # For pipelines without [notify]. One that delivers its own incidents is left to do so.
      - alert: DriftbandStreamsNeedAttention
        expr: >-
          sum by (pipeline) (driftband_open_alerts{severity="page"}) > 0
          unless sum by (pipeline) (driftband_deliveries_total{result="sent"}) > 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "{{ $labels.pipeline }} has {{ $value }} open alerts of page severity."}
