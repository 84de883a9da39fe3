# Lets ../kubernetes use the same file as compose does.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: trt-otel-collector
    files: [config.yaml]
