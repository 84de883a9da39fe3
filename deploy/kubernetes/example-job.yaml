# A pattern for your own jobs. Set the image, the command and the team, and apply it in any
# namespace.
apiVersion: batch/v1
kind: Job
metadata:
  name: trt-otel-example
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: compile
          image: registry.example.com/your-image-with-trt-otel:1.0
          command: [trt-otel, run, --, python, compile.py]
          env:
            - name: OTEL_EXPORTER_OTLP_ENDPOINT
              value: http://trt-otel-collector.monitoring.svc:4318
            - name: TRT_OTEL_MODEL
              value: detector
            - name: TRT_OTEL_MODEL_VERSION
              value: "3"
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            # Leave service.instance.id out: the counts need a new one for every process.
            - name: OTEL_RESOURCE_ATTRIBUTES
              value: team=vision,deployment.environment.name=production,k8s.pod.name=$(POD),k8s.node.name=$(NODE)
          resources:
            limits: {nvidia.com/gpu: 1}
