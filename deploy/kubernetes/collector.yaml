# A StatefulSet, so that each replica's queue outlives its pod. Replicas share nothing, and any of
# them may take any request.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: trt-otel-collector
spec:
  serviceName: trt-otel-collector-pods
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: trt-otel-collector
  template:
    metadata:
      labels:
        app.kubernetes.io/name: trt-otel-collector
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: collector
          image: otel/opentelemetry-collector-contrib:0.159.0
          args: [--config=/etc/otelcol/config.yaml]
          envFrom:
            - configMapRef: {name: trt-otel-backends}
          ports:
            - {name: otlp-grpc, containerPort: 4317}
            - {name: otlp-http, containerPort: 4318}
            - {name: metrics, containerPort: 8888}
            - {name: health, containerPort: 13133}
          readinessProbe:
            httpGet: {port: health}
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/otelcol, readOnly: true}
            - {name: queue, mountPath: /var/lib/otelcol}
      volumes:
        - name: config
          configMap: {name: trt-otel-collector}
  volumeClaimTemplates:
    - metadata:
        name: queue
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: trt-otel-collector
spec:
  selector:
    app.kubernetes.io/name: trt-otel-collector
  ports:
    - {name: otlp-grpc, port: 4317, appProtocol: grpc}
    - {name: otlp-http, port: 4318, appProtocol: http}
---
apiVersion: v1
kind: Service
metadata:
  name: trt-otel-collector-pods
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: trt-otel-collector
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: trt-otel-collector
spec:
  jobLabel: app.kubernetes.io/name # TorchTRTPipelineDown looks for this job
  selector:
    matchLabels:
      app.kubernetes.io/name: trt-otel-collector
  podMetricsEndpoints:
    - port: metrics
