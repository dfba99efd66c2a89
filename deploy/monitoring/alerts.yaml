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
        expr: |
          max by (job, connector) (millrace_connector_state{state=~"FAILED|UNASSIGNED"}) == 1
          or max by (job, connector) (millrace_waiting{cause="unassigned"}) == 1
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

      # The age is absent until a worker has inserted, so the rule looks for a recent insert and not for an old one.
      - alert: MillraceTopicSilent
        expr: |
          max by (job, connector) (millrace_connector_state{state="RUNNING"}) == 1
          unless min by (job, connector) (millrace_last_insert_seconds) < 300
          unless max by (job, connector) (millrace_waiting) == 1
        for: 55m
        labels: {severity: warning}
        annotations:
          summary: Connector {{ $labels.connector }} is running, but has had nothing to insert for an hour.
          runbook: docs/runbook.md#millracetopicsilent

      # The lag is absent whenever Kafka is slow to answer, which must not restart the hour.
      - alert: MillracePauseForgotten
        expr: |
          max by (job, connector) (millrace_connector_state{state=~"PAUSED|STOPPED"}) == 1
          and max by (job, connector) (max_over_time(millrace_lag_records[10m])) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Records have waited for an hour because connector {{ $labels.connector }} is paused or stopped.
          runbook: docs/runbook.md#millracepauseforgotten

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

      # Only the leader reports on connectors, so without it the rules about their state and lag are blind.
      - alert: MillraceNoLeader
        expr: max by (job) (max_over_time(millrace_leader[1d])) unless max by (job) (millrace_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No leader of {{ $labels.job }} is being scraped.
          runbook: docs/runbook.md#millracenoleader
