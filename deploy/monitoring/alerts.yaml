# Prometheus alert rules. docs/runbook.md has a section for each.
# They take one job to be one Millrace cluster.
groups:
  - name: millrace
    rules:
      - alert: MillraceStalled
        expr: max by (job, connector) (millrace_stalled_seconds) > 300
        labels: {severity: critical}
        annotations:
          summary: A partition of {{ $labels.connector }} has not advanced for {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#millracestalled

      - alert: MillraceConnectorDown
        expr: max by (job, connector) (millrace_connector_state{state=~"FAILED|UNASSIGNED"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Connector {{ $labels.connector }} has failed or has no worker.
          runbook: docs/runbook.md#millraceconnectordown

      - alert: MillraceBlockInDoubt
        expr: max by (job, connector) (millrace_batches_in_doubt) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Connector {{ $labels.connector }} waits for a decision on a block that may have landed.
          runbook: docs/runbook.md#millraceblockindoubt

      # A backfill has old records too, but its lag shrinks.
      - alert: MillraceLagGrowing
        expr: |
          max by (job, connector) (millrace_lag_seconds) > 120
          and max by (job, connector) (millrace_lag_records) > max by (job, connector) (millrace_lag_records offset 10m)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Connector {{ $labels.connector }} is {{ $value | humanizeDuration }} behind, and falling further.
          runbook: docs/runbook.md#millracelaggrowing

      - alert: MillraceDeadLetterBurst
        expr: sum by (job, connector) (increase(millrace_dead_letters_total[5m])) > 100
        labels: {severity: warning}
        annotations:
          summary: Connector {{ $labels.connector }} made over 100 dead letters in five minutes.
          runbook: docs/runbook.md#millracedeadletterburst

      - alert: MillraceWorkerNotReady
        expr: millrace_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Worker {{ $labels.instance }} is cut off from etcd, and loads nothing.
          runbook: docs/runbook.md#millraceworkernotready

      # Only the leader reports on connectors, so without it the first four rules are blind.
      - alert: MillraceNoLeader
        expr: max by (job) (max_over_time(millrace_leader[1d])) unless max by (job) (millrace_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No leader of {{ $labels.job }} is being scraped.
          runbook: docs/runbook.md#millracenoleader
