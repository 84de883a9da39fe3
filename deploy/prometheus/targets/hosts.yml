# Hosts whose trt_otel scrape endpoint Prometheus should read. Changes apply without a restart.
#
# - targets: [build-1.example.com:9464, build-2.example.com:9464]
[]
