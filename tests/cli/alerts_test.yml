# For `promtool test rules`. Each alert is quiet at first and then fires, and never for a series "fine".
rule_files: [../../packaging/alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'up{job="tarn",instance="a"}', values: '1 0 1 0 0 0'}
      - {series: 'up{job="fine"}', values: '0x6'}
    alert_rule_test:
      - {alertname: TarnDown, eval_time: 10m}
      - alertname: TarnDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: tarn, instance: a}
            exp_annotations:
              summary: "The mount at a does not answer."

  - interval: 5m
    input_series:
      - {series: 'tarn_unsent_files{instance="a"}', values: '0 2 2 2'}
      - {series: 'tarn_unsent_files{instance="fine"}', values: '0 1 0 0'}
    alert_rule_test:
      - {alertname: TarnUnsentFiles, eval_time: 5m}
      - alertname: TarnUnsentFiles
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "2 closed files on a are not in the store; see tarn unsent."

  - interval: 5m
    input_series:
      - {series: 'tarn_store_failures_total{instance="a"}', values: '0+1x8'}
      - {series: 'tarn_store_failures_total{instance="fine"}', values: '0 1x8'}
    alert_rule_test:
      - {alertname: TarnStoreFailing, eval_time: 10m}
      - alertname: TarnStoreFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "Requests from a to the store keep failing."

  - interval: 5m
    input_series:
      - {series: 'tarn_cache_disk_errors_total{instance="a"}', values: '0x4'}
      - {series: 'tarn_cache_corrupt_blocks_total{instance="a"}', values: '0 0 0 1 1'}
    alert_rule_test:
      - {alertname: TarnCacheDiskFailing, eval_time: 10m}
      - alertname: TarnCacheDiskFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "The cache disk of a gives errors or wrong bytes; those reads go to the store."

  - interval: 5m
    input_series:
      - {series: 'tarn_reaper_failed_deletes_total{instance="a"}', values: '0 0 0 4'}
      - {series: 'tarn_reaper_failed_deletes_total{instance="fine"}', values: '7x4'}
    alert_rule_test:
      - {alertname: TarnDeletesFailing, eval_time: 10m}
      - alertname: TarnDeletesFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "The reaper on a could not delete some files; see tarn audit."

  - interval: 5m
    input_series:
      - {series: 'tarn_table_refused{table="t"}', values: '1x20'}
      - {series: 'tarn_table_refused{table="fine"}', values: '1x6 0x14'}
    alert_rule_test:
      - {alertname: TarnTableRefused, eval_time: 30m}
      - alertname: TarnTableRefused
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, table: t}
            exp_annotations:
              summary: "The table t is refused, so its garbage stays; tarn du says why."

  - interval: 5m
    input_series:
      - {series: 'tarn_table_last_pass_timestamp_seconds{table="t"}', values: '60x90'}
      - {series: 'tarn_table_last_pass_timestamp_seconds{table="fine"}', values: '0+300x90'}
    alert_rule_test:
      - {alertname: TarnTableNotPassed, eval_time: 6h}
      - alertname: TarnTableNotPassed
        eval_time: 7h
        exp_alerts:
          - exp_labels: {severity: warning, table: t}
            exp_annotations:
              summary: "No pass over the table t has succeeded for 6 hours; see the mount's log."

  - interval: 5m
    input_series:
      - {series: 'tarn_table_reclaimable_bytes{table="t"}', values: '21474836480x300'}
      - {series: 'tarn_table_real_bytes{table="t"}', values: '42949672960x300'}
      - {series: 'tarn_table_reclaimable_bytes{table="fine"}', values: '21474836480x300'}
      - {series: 'tarn_table_real_bytes{table="fine"}', values: '429496729600x300'}
      - {series: 'tarn_table_reclaimable_bytes{table="fine, and small"}', values: '900x300'}
      - {series: 'tarn_table_real_bytes{table="fine, and small"}', values: '1000x300'}
    alert_rule_test:
      - {alertname: TarnTableGarbage, eval_time: 23h}
      - alertname: TarnTableGarbage
        eval_time: 25h
        exp_alerts:
          - exp_labels: {severity: info, table: t}
            exp_annotations:
              summary: "A vacuum of the table t would free 20GiB."
