# Helm values for the kube-prometheus-stack chart. With the Prometheus Operator alone, or with
# kube-prometheus, put the first four fields in the `spec` of your Prometheus resource.
prometheus:
  prometheusSpec:
    enableOTLPReceiver: true
    tsdb:
      outOfOrderTimeWindow: 3h # LATENESS in generate/settings.py
    enableFeatures: [exemplar-storage] # A list replaces yours, so add your own features to it.
    # At least MEMORY in generate/settings.py. With the Operator's default of 24h, learning never
    # ends.
    retention: 30d

    # Without a volume, all that has been learned is lost with the pod.
    storageSpec:
      volumeClaimTemplate:
        spec:
          accessModes: [ReadWriteOnce]
          resources:
            requests: {storage: 50Gi}
    # Otherwise Prometheus reads only the rules and monitors that have the chart's `release` label.
    ruleSelectorNilUsesHelmValues: false
    podMonitorSelectorNilUsesHelmValues: false

grafana:
  env:
    GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
