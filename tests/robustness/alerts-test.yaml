rule_files: [../../deploy/alerts.yaml]
tests:
  - name: a feed that fails, and one that is not reported, are no quiet night
    interval: 1m
    input_series:
      - { series: labcue_feed_ok, values: 1x4 0x4 1x4 stale }
    alert_rule_test:
      - { eval_time: 4m, alertname: LabcueFeedFailing }
      - eval_time: 8m
        alertname: LabcueFeedFailing
        exp_alerts: &failing
          - exp_labels: { severity: critical }
            exp_annotations: { summary: The lab feed is not being assessed. An empty worklist means nothing. }
      - { eval_time: 13m, alertname: LabcueFeedFailing }
      - { eval_time: 25m, alertname: LabcueFeedFailing, exp_alerts: *failing }
  - name: one call in ten fails
    interval: 1m
    input_series:
      - { series: 'labcue_request_seconds_count{status="200"}', values: 0+90x20 }
      - { series: 'labcue_request_seconds_count{status="412"}', values: 0+10x20 }
    alert_rule_test:
      - eval_time: 15m
        alertname: LabcueCallsFailing
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: Over 5% of hook calls fail. }
