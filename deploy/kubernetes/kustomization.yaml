# For a cluster that has the Prometheus Operator, Grafana and a trace backend. See docs/fleet.md.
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
  - example-job.yaml
configMapGenerator:
  - name: trt-otel-backends
    literals:
      - METRICS_ENDPOINT=http://prometheus-operated:9090/api/v1/otlp
      - TRACES_ENDPOINT=http://jaeger:4318
