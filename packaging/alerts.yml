# Alerts on the metrics of `tarn mount --metrics-listen`. Name this file under `rule_files` in
# prometheus.yml. The rule TarnDown takes the scrape job to be called "tarn".
groups:
  - name: tarn
    rules:
      - alert: TarnDown
        expr: up{job="tarn"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The mount at {{ $labels.instance }} does not answer."

      - alert: TarnUnsentFiles
        expr: tarn_unsent_files > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} closed files on {{ $labels.instance }} are not in the store; see tarn unsent."

      - alert: TarnStoreFailing
        expr: increase(tarn_store_failures_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Requests from {{ $labels.instance }} to the store keep failing."

      - alert: TarnCacheDiskFailing
        expr: increase(tarn_cache_disk_errors_total[1h]) + increase(tarn_cache_corrupt_blocks_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The cache disk of {{ $labels.instance }} gives errors or wrong bytes; those reads go to the store."

      - alert: TarnDeletesFailing
        expr: increase(tarn_reaper_failed_deletes_total[2h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The reaper on {{ $labels.instance }} could not delete some files; see tarn audit."

      - alert: TarnTableRefused
        expr: tarn_table_refused == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The table {{ $labels.table }} is refused, so its garbage stays; tarn du says why."

      - alert: TarnTableNotPassed
        expr: time() - tarn_table_last_pass_timestamp_seconds > 6 * 3600
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "No pass over the table {{ $labels.table }} has succeeded for 6 hours; see the mount's log."

      - alert: TarnTableGarbage
        expr: >-
          tarn_table_reclaimable_bytes > 10 * 1024 ^ 3
          and tarn_table_reclaimable_bytes > 0.25 * tarn_table_real_bytes
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "A vacuum of the table {{ $labels.table }} would free {{ $value | humanize1024 }}B."
