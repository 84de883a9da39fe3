# An example that sends each team the alerts of its own jobs. Put in your teams and addresses, and
# copy it over alertmanager.yml. A job names its team in OTEL_RESOURCE_ATTRIBUTES=team=vision.
route:
  # Gets the alerts about the whole fleet, and those of jobs whose team has no route.
  receiver: on-call
  group_by: [torchtrt_topic, team, deployment_environment_name]
  group_wait: 4m # long enough for every rule group to have run
  group_interval: 15m # must stay well under the hour for which an alert fires
  repeat_interval: 12h
  routes:
    - matchers: [team="vision"]
      receiver: vision
    - matchers: [team="speech"]
      receiver: speech

receivers:
  - name: on-call
    webhook_configs:
      - {url: "https://hooks.example.com/on-call", send_resolved: false}
  - name: vision
    webhook_configs:
      - {url: "https://hooks.example.com/vision", send_resolved: false}
  - name: speech
    webhook_configs:
      - {url: "https://hooks.example.com/speech", send_resolved: false}
