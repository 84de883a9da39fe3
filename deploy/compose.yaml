# The whole stack on one host; see docs/fleet.md. Nothing here asks for a password, which is why
# every published port is on loopback.
name: trt-otel

services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.159.0
    command: [--config=/etc/otelcol/config.yaml]
    volumes:
      - ./collector:/etc/otelcol:ro
      - collector:/var/lib/otelcol
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    mem_limit: 512m
    depends_on:
      volume-owner: {condition: service_completed_successfully}
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.14.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --web.listen-address=0.0.0.0:9090
      - --web.external-url=http://localhost:9090
      - --web.enable-otlp-receiver
      - --enable-feature=exemplar-storage
      - --storage.tsdb.path=/prometheus/data
      - --storage.tsdb.retention.time=30d
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:9090:9090
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.34.0
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --web.listen-address=0.0.0.0:9093
      - --web.external-url=http://localhost:9093
      - --cluster.listen-address= # one replica: no gossip
      - --storage.path=/alertmanager
    volumes:
      - ./alertmanager:/etc/alertmanager:ro
      - alertmanager:/alertmanager
    ports:
      - 127.0.0.1:9093:9093
    restart: unless-stopped

  pushgateway:
    image: prom/pushgateway:v1.11.1
    command:
      - --web.listen-address=0.0.0.0:9091
      - --persistence.file=/pushgateway/groups
      - --persistence.interval=5s
      # The check gathers every group on every push, so a push slows as the fleet grows.
      - --push.disable-consistency-check
    volumes:
      - pushgateway:/pushgateway
    ports:
      - 127.0.0.1:9091:9091
    restart: unless-stopped

  pushgateway-expiry:
    image: &python python:3.13.7-slim
    command:
      - python
      - /opt/trt-otel/expire.py
      - --pushgateway=http://pushgateway:9091
      - --prometheus=http://prometheus:9090
      - --every=60
    user: nobody
    init: true
    volumes:
      - ./pushgateway:/opt/trt-otel:ro
    depends_on: [pushgateway, prometheus]
    restart: unless-stopped

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    command: [--config=/etc/jaeger/config.yaml]
    volumes:
      - ./jaeger:/etc/jaeger:ro
      - jaeger:/var/lib/jaeger
    ports:
      - 127.0.0.1:16686:16686
    depends_on:
      volume-owner: {condition: service_completed_successfully}
    restart: unless-stopped

  grafana:
    image: grafana/grafana:13.2.3
    environment:
      # No account exists. Visitors can look and explore, and cannot save.
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_USERS_VIEWERS_CAN_EDIT: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      # Or Grafana replaces its Prometheus plugin as it starts, and the panels may have no data.
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
    volumes:
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports:
      - 127.0.0.1:3000:3000
    restart: unless-stopped

  # A new volume belongs to root, and the Collector and Jaeger run as user 10001.
  volume-owner:
    image: *python
    command: [chown, "10001:10001", /volumes/collector, /volumes/jaeger]
    network_mode: none
    volumes:
      - collector:/volumes/collector
      - jaeger:/volumes/jaeger

volumes:
  alertmanager:
  collector:
  grafana:
  jaeger:
  prometheus:
  pushgateway:
