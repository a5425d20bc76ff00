rule_files: [../../service/prometheus-alerts.yml]
tests:
  - name: a healthy daemon, which is restarted once, raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="mailfilter"}', values: 1x20 0 0 1x40}
      - {series: mailfilter_store_up, values: 1x60}
      - series: 'mailfilter_account_last_success_timestamp_seconds{account="home"}'
        values: 0+60x20 0 0 1380+60x40
      - {series: 'mailfilter_health_warnings{kind="junk_jump"}', values: 0x60}
      - {series: 'mailfilter_health_warnings{kind="no_ham"}', values: 0x60}
      - {series: 'mailfilter_corrections_total{kind="wrongly_junked"}', values: 0x10 2x10 0x40}
      - {series: 'mailfilter_corrections_total{kind="missed"}', values: 0+1x60}
      - {series: 'mailfilter_verdict_seconds_bucket{via="proxy",le="1.0"}', values: 0+10x60}
      - {series: 'mailfilter_verdict_seconds_bucket{via="proxy",le="+Inf"}', values: 0+10x60}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: 'up{job="mailfilter"}', values: 1x9 0x50}
      - {series: 'up{job="another"}', values: 0x60}
      - {series: mailfilter_store_up, values: 1x9 0x50}
      - series: 'mailfilter_account_last_success_timestamp_seconds{account="home"}'
        values: 0+60x9 600x50
      - series: 'mailfilter_account_last_success_timestamp_seconds{account="work"}'
        values: 0+60x60
      - {series: 'mailfilter_health_warnings{kind="junk_jump"}', values: 0x9 1x50}
      - {series: 'mailfilter_health_warnings{kind="no_ham"}', values: 0x9 2x50}
      - {series: 'mailfilter_corrections_total{kind="wrongly_junked"}', values: 0x9 9x50}
      - {series: 'mailfilter_verdict_seconds_bucket{via="proxy",le="1.0"}', values: 0+5x60}
      - {series: 'mailfilter_verdict_seconds_bucket{via="proxy",le="5.0"}', values: 0+10x60}
      - {series: 'mailfilter_verdict_seconds_bucket{via="proxy",le="+Inf"}', values: 0+10x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="MailfilterDown"}', value: 1}
          - {labels: '{alertname="MailfilterStoreUnreadable"}', value: 1}
          - {labels: '{alertname="MailfilterAccountFailing"}', value: 1}
          - {labels: '{alertname="MailfilterJunksMuchMore"}', value: 1}
          - {labels: '{alertname="MailfilterLearnsNoHam"}', value: 1}
          - {labels: '{alertname="MailfilterJunksWantedMail"}', value: 1}
          - {labels: '{alertname="MailfilterSlow"}', value: 1}
    alert_rule_test:
      - {alertname: MailfilterAccountFailing, eval_time: 24m, exp_alerts: []}
      - alertname: MailfilterAccountFailing
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: critical, account: home}
            exp_annotations: {summary: home does not work. Run mailfilter status for the cause.}
