# For a cluster that has the Prometheus Operator, Grafana and a trace backend. See docs/fleet.md.
# example-job.yaml is left out: a Job's image cannot be changed once the Job exists.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: monitoring
labels:
  - pairs:
      app.kubernetes.io/part-of: trt-otel
resources:
  - ../collector
  - ../grafana
  - collector.yaml
  - rules.yaml
configMapGenerator:
  - name: trt-otel-backends
    literals:
      - METRICS_ENDPOINT=http://prometheus-operated:9090/api/v1/otlp
      - TRACES_ENDPOINT=http://jaeger:4318
      # To forward log records, which otherwise stay in a file on the Collector's volume:
      # - LOGS_EXPORTER=otlp_http/logs
      # - LOGS_ENDPOINT=http://loki:3100/otlp
