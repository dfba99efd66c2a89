# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: each problem fires its alert
    interval: 1m
    input_series:
      - {series: 'millrace_stalled_seconds{job="m", connector="stuck"}', values: 0+60x30}
      - {series: 'millrace_connector_state{job="m", connector="broken", state="FAILED"}', values: 1x30}
      - {series: 'millrace_waiting{job="m", connector="unplanned", cause="unassigned"}', values: 1x30}
      - {series: 'millrace_batches_in_doubt{job="m", connector="unsure"}', values: 1x30}
      - {series: 'millrace_lag_seconds{job="m", connector="slow"}', values: 100+30x30}
      - {series: 'millrace_lag_records{job="m", connector="slow"}', values: 1000+500x30}
      - {series: 'millrace_dead_letters_total{job="m", instance="a", connector="dirty"}', values: 0+15x30}
      - {series: 'millrace_dead_letters_total{job="m", instance="b", connector="dirty"}', values: 0+15x30}
      - {series: 'millrace_ready{job="m", instance="a"}', values: 0x30}
      - {series: 'millrace_leader{job="m", instance="a"}', values: 1 1 stale}
    promql_expr_test:
      - expr: count by (alertname, connector) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="MillraceStalled", connector="stuck"}', value: 1}
          - {labels: '{alertname="MillraceConnectorDown", connector="broken"}', value: 1}
          - {labels: '{alertname="MillraceConnectorDown", connector="unplanned"}', value: 1}
          - {labels: '{alertname="MillraceBlockInDoubt", connector="unsure"}', value: 1}
          - {labels: '{alertname="MillraceLagGrowing", connector="slow"}', value: 1}
          - {labels: '{alertname="MillraceDeadLetterBurst", connector="dirty"}', value: 1}
          - {labels: '{alertname="MillraceWorkerNotReady"}', value: 1}
          - {labels: '{alertname="MillraceNoLeader"}', value: 1}

  - name: a backfill, a pause, a restart and a new leader fire none
    interval: 1m
    input_series:
      - {series: 'millrace_lag_seconds{job="m", connector="backfill"}', values: 90000-600x30}
      - {series: 'millrace_lag_records{job="m", connector="backfill"}', values: 9000000-100000x30}
      - {series: 'millrace_connector_state{job="m", connector="paused", state="PAUSED"}', values: 1x30}
      - {series: 'millrace_lag_records{job="m", connector="paused"}', values: 0+1000x30}
      - {series: 'millrace_dead_letters_total{job="m", instance="a", connector="old"}', values: 5000x10 0+1x19}
      - {series: 'millrace_ready{job="m", instance="a"}', values: 1x10 0 1x18}
      - {series: 'millrace_leader{job="m", instance="a"}', values: 1x10 0x19}
      - {series: 'millrace_leader{job="m", instance="b"}', values: 0x11 1x18}
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []

  - name: only a silent topic and a pause with waiting records fire after an hour
    interval: 1m
    input_series:
      - {series: 'millrace_connector_state{job="m", connector="silent", state="RUNNING"}', values: 1x70}
      - {series: 'millrace_last_insert_seconds{job="m", connector="silent"}', values: 0+60x70}
      - {series: 'millrace_waiting{job="m", connector="silent", cause="error"}', values: 0x70}
      - {series: 'millrace_connector_state{job="m", connector="silent-since-restart", state="RUNNING"}', values: 1x70}
      - {series: 'millrace_connector_state{job="m", connector="sparse", state="RUNNING"}', values: 1x70}
      - {series: 'millrace_last_insert_seconds{job="m", connector="sparse"}', values: 0+60x40 0+60x29}
      - {series: 'millrace_connector_state{job="m", connector="hung", state="RUNNING"}', values: 1x70}
      - {series: 'millrace_last_insert_seconds{job="m", connector="hung"}', values: 0+60x70}
      - {series: 'millrace_waiting{job="m", connector="hung", cause="clickhouse"}', values: 1x70}
      - {series: 'millrace_connector_state{job="m", connector="forgotten", state="PAUSED"}', values: 1x70}
      - {series: 'millrace_connector_state{job="m", connector="forgotten", state="RUNNING"}', values: 0x70}
      - {series: 'millrace_lag_records{job="m", connector="forgotten"}', values: 5x30 stale 5x38}
      - {series: 'millrace_connector_state{job="m", connector="retired", state="STOPPED"}', values: 1x70}
      - {series: 'millrace_lag_records{job="m", connector="retired"}', values: 0x70}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 50m
        exp_samples: []
      - expr: count by (alertname, connector) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="MillraceTopicSilent", connector="silent"}', value: 1}
          - {labels: '{alertname="MillraceTopicSilent", connector="silent-since-restart"}', value: 1}
          - {labels: '{alertname="MillracePauseForgotten", connector="forgotten"}', value: 1}
