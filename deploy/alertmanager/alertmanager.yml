# Sends every alert to one receiver. by-team.yml shows how to send each team its own.
route:
  receiver: on-call
  # By topic, not by model or alert name: one upgrade raises several alerts on each of many models.
  group_by: [torchtrt_topic]
  group_wait: 4m # long enough for every rule group to have run
  group_interval: 15m # must stay well under the hour for which an alert fires
  repeat_interval: 12h

receivers:
  # Alerts show in Alertmanager's own page and go nowhere else until a destination is added:
  #
  #   webhook_configs:
  #     - url: https://hooks.example.com/trt-otel
  #       send_resolved: false
  - name: on-call
