route:
  receiver: operators
  group_by: [alertname, job, source]
  group_wait: 10s
  repeat_interval: 4h

receivers:
  # As it stands, alerts show on Alertmanager's own page only. Add where they should go:
  - name: operators
    # webhook_configs:
    #   - url: http://pager.internal/alerts

inhibit_rules:
  # The alarm says the same, and with more certainty.
  - source_matchers: [alertname = OodgateShift]
    target_matchers: [alertname = OodgateHighFlagRate]
    equal: [job, source]
  - source_matchers: [alertname = OodgateDown]
    target_matchers: [alertname = OodgateSilent]
