# Lets ../kubernetes use the same files as compose does.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
generatorOptions:
  disableNameSuffixHash: true
  labels:
    grafana_dashboard: "1" # what Grafana's dashboard sidecar looks for
configMapGenerator:
  - name: trt-otel-dashboard-fleet
    files: [trt-otel-fleet.json=dashboards/fleet.json]
  - name: trt-otel-dashboard-model
    files: [trt-otel-model.json=dashboards/model.json]
  - name: trt-otel-dashboard-compile-time
    files: [trt-otel-compile-time.json=dashboards/compile-time.json]
