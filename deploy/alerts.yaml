# Prometheus rules. Scrape /metrics of every server and watcher, as the job `labcue`.
groups:
  - name: labcue
    rules:
      - alert: LabcueDown
        expr: up{job="labcue"} == 0 or absent(up{job="labcue"})
        for: 2m
        labels: { severity: critical }
        annotations: { summary: labcue cannot be reached. }
      # Remove this one if you do not watch the feed.
      - alert: LabcueFeedFailing
        expr: max(labcue_feed_ok) == 0 or absent(labcue_feed_ok)
        for: 2m
        labels: { severity: critical }
        annotations: { summary: The lab feed is not being assessed. An empty worklist means nothing. }
      - alert: LabcueDatabaseDown
        expr: labcue_database_up == 0 or increase(labcue_unrecorded_calls_total[10m]) > 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: The database is down or full. Alerts wait and cards go unrecorded. }
      - alert: LabcueModelFailed
        expr: min by (service) (labcue_model_ok) == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "The promoted {{ $labels.service }} model cannot be loaded. Only the rules run." }
      - alert: LabcueCallsFailing
        expr: >-
          sum(rate(labcue_request_seconds_count{status!="200"}[10m])) / sum(rate(labcue_request_seconds_count[10m])) > 0.05
          and sum(increase(labcue_request_seconds_count{status!="200"}[10m])) >= 10
        for: 5m
        labels: { severity: critical }
        annotations: { summary: Over 5% of hook calls fail. }
      - alert: LabcueServiceFailing
        expr: sum by (service) (increase(labcue_assessments_total{status="failed"}[10m])) >= 10
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "In calls to `all`, the service {{ $labels.service }} cannot answer." }
      - alert: LabcueCallsSlow
        expr: histogram_quantile(0.95, sum by (le) (rate(labcue_request_seconds_bucket[10m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: Over 5% of hook calls take more than a second. }
      - alert: LabcueNotificationsStuck
        expr: max(labcue_outbox_waiting) > 0
        for: 10m
        labels: { severity: critical }
        annotations: { summary: Notifications have not been delivered. }
      - alert: LabcueAlertsUnanswered
        expr: max(labcue_alerts_ended_unanswered) > 0
        labels: { severity: warning }
        annotations: { summary: Alerts have ended without anyone answering them. }
      - alert: LabcueChartsUnreadable
        expr: max(labcue_charts_unreadable) > 0
        for: 30m
        labels: { severity: warning }
        annotations: { summary: Some patients with new results are not being assessed. }
      - alert: LabcueInputDrift
        expr: max by (analyte) (labcue_input_drift) == 1
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.analyte }} has drifted. Check its unit." }
      - alert: LabcueBlindSpot
        expr: max by (analyte, kind) (labcue_blind_spot) == 1
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.analyte }} has stopped, or comes under an unknown code. See the worklist." }
