global:
  scrape_interval: 15s

storage:
  tsdb:
    # Queued and spooled samples arrive late. Equal to LATENESS in generate/settings.py, so that
    # the rules count whatever Prometheus accepts.
    out_of_order_time_window: 3h

rule_files:
  - rules/*.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

# honor_labels keeps each process's own `job` and `instance`; the counts depend on them.
scrape_configs:
  - job_name: trt-otel-pushgateway
    honor_labels: true
    # Prometheus 3 stores a scraped le="1" as "1.0", and leaves OTLP's as it is.
    metric_relabel_configs: &one_spelling
      - {source_labels: [le], regex: '(\d+)\.0', target_label: le}
    static_configs:
      - targets: [pushgateway:9091]
  - job_name: trt-otel-hosts
    honor_labels: true
    metric_relabel_configs: *one_spelling
    file_sd_configs:
      - files: [targets/*.yml]
  - job_name: trt-otel-collector
    static_configs:
      - targets: [collector:8888]
