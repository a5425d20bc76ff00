# Alert rules for Prometheus. Name this file under rule_files, and call the scrape job "mailfilter".
groups:
  - name: mailfilter
    rules:
      - alert: MailfilterDown
        expr: up{job="mailfilter"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The daemon does not answer. Mail is not filtered, and may be waiting for it.

      - alert: MailfilterStoreUnreadable
        expr: mailfilter_store_up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The store cannot be read. Run mailfilter doctor.

      - alert: MailfilterAccountFailing
        expr: time() - mailfilter_account_last_success_timestamp_seconds > 600
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.account }} does not work. Run mailfilter status for the cause."

      - alert: MailfilterJunksMuchMore
        expr: mailfilter_health_warnings{kind="junk_jump"} > 0
        labels:
          severity: warning
        annotations:
          summary: The share of a user's mail that is junked has jumped. Run mailfilter status.

      - alert: MailfilterLearnsNoHam
        expr: mailfilter_health_warnings{kind="no_ham"} > 0
        labels:
          severity: warning
        annotations:
          summary: A model has learned no wanted mail for a month. Run mailfilter status.

      - alert: MailfilterJunksWantedMail
        expr: increase(mailfilter_corrections_total{kind="wrongly_junked"}[1d]) > 5
        labels:
          severity: warning
        annotations:
          summary: Users have rescued more than five junked messages in a day.

      # An account's mail is judged in batches, and no delivery waits for that.
      - alert: MailfilterSlow
        expr: >
          histogram_quantile(0.9, rate(mailfilter_verdict_seconds_bucket{via!="imap"}[15m])) > 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "One verdict in ten by {{ $labels.via }} takes over a second."
