apiVersion: 1
providers:
  - name: trt-otel
    folder: Torch-TensorRT
    type: file
    options:
      path: /etc/grafana/dashboards
