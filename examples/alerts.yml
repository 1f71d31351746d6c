# Prometheus alert rules for a job named seamwitness. See docs/operations.md.
groups:
  - name: seamwitness
    rules:
      - alert: SeamwitnessUnreachable
        expr: up{job="seamwitness"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The API does not answer, so no other alert here can fire."}

      - alert: SeamwitnessNotRecording
        expr: seamwitness_sink_up == 0 or seamwitness_workers == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Agents get 503. GET /readyz says why."}

      - alert: SeamwitnessMisfit
        expr: seamwitness_misfit == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The roles run releases that do not fit each other."}

      - alert: SeamwitnessDiscrepancy
        expr: increase(seamwitness_reports_total{verdict="discrepant"}[10m]) > 0
        labels: {severity: warning}
        annotations: {summary: "An agent's ledger disagrees with the wire."}

      - alert: SeamwitnessDiskFilling
        expr: seamwitness_disk_warning == 1
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Nothing passes once the log's disk is full."}

      - alert: SeamwitnessQuotaNear
        expr: seamwitness_quota_used_rows / seamwitness_quota_limit_rows > 0.8
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.agent }} has used {{ $value | humanizePercentage }} of its quota."}

      - alert: SeamwitnessSlowCommits
        expr: histogram_quantile(0.99, rate(seamwitness_commit_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Each exchange waits twice for a commit, and fails at --commit-seconds."}

      - alert: SeamwitnessNotReporting
        expr: seamwitness_diff_job_up == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "No ledger is being judged. GET /readyz says why."}

      - alert: SeamwitnessWitnessAlarm
        expr: seamwitness_witness_alarm == 1
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.witness }} holds another history of this log."}

      - alert: SeamwitnessWitnessBehind
        expr: seamwitness_witness_up == 0 and seamwitness_witness_lag_rows > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.witness }} is not cosigning."}

      - alert: SeamwitnessCaEnding
        expr: seamwitness_certificate_expiry_timestamp_seconds{use=~"ca|issuer"} - time() < 60 * 86400
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.subject }} ends within 60 days; rotate the CA."}

      - alert: SeamwitnessCertificateEnding
        expr: seamwitness_certificate_expiry_timestamp_seconds{use=~".*_tls"} - time() < 14 * 86400
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.subject }} ends within 14 days; renew it."}

      - alert: SeamwitnessClockBehind
        expr: seamwitness_clock_lead_seconds > 300
        labels: {severity: warning}
        annotations: {summary: "The machine's clock is behind the log's time."}
