# kube-prometheus ships a NetworkPolicy that keeps the Collector from Prometheus. This lets it in.
#
# Apply it only where Prometheus already has a policy. Anywhere else it would be the only one, and
# would shut out everything but the Collector. That is why the kustomization leaves it out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: trt-otel-collector-to-prometheus
  namespace: monitoring
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: prometheus
      app.kubernetes.io/part-of: kube-prometheus
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: trt-otel-collector
      ports:
        - {port: 9090, protocol: TCP}
