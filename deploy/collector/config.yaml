# Takes OTLP from compile jobs, puts it on disk before it answers, and forwards it.
#
# Nothing is batched. The batch processor answers before the data is safe, and Prometheus turns
# down a whole request for one sample that is too old, so one late job would cost others theirs.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 0.0.0.0:4317
      http:
        endpoint: 0.0.0.0:4318

processors:
  # For a container of 512 MiB. A job that is turned away keeps its data and sends it later.
  memory_limiter:
    check_interval: 1s
    limit_mib: 400
    spike_limit_mib: 100

exporters:
  otlp_http/metrics:
    endpoint: ${env:METRICS_ENDPOINT:-http://prometheus:9090/api/v1/otlp}
    sending_queue: &queue
      storage: file_storage
      queue_size: 50000 # requests
      num_consumers: 4
    retry_on_failure: &retry
      initial_interval: 1s
      max_interval: 10s
      max_elapsed_time: 0s # never give up
  otlp_http/traces:
    endpoint: ${env:TRACES_ENDPOINT:-http://jaeger:4318}
    sending_queue: *queue
    retry_on_failure: *retry
  # Jobs send log records only if they set OTEL_LOGS_EXPORTER=otlp. This stack has no log store, so
  # they go to a file. For Loki or another, set LOGS_EXPORTER=otlp_http/logs and LOGS_ENDPOINT.
  file/logs:
    path: /var/lib/otelcol/logs.jsonl
    rotation: {max_megabytes: 100, max_backups: 2}
  otlp_http/logs:
    endpoint: ${env:LOGS_ENDPOINT:-http://loki:3100/otlp}
    sending_queue: *queue
    retry_on_failure: *retry

extensions:
  file_storage:
    directory: /var/lib/otelcol
    fsync: true
    compaction:
      directory: /var/lib/otelcol
      on_rebound: true
  health_check:
    endpoint: 0.0.0.0:13133

service:
  extensions: [file_storage, health_check]
  pipelines:
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/metrics]
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/traces]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: ["${env:LOGS_EXPORTER:-file/logs}"]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus: {host: 0.0.0.0, port: 8888}
