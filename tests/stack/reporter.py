"""Stand-ins for compile processes, which report chosen numbers under the schema's names."""

import uuid

import prometheus_client
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader, MetricExportResult
from opentelemetry.sdk.resources import Resource

from trt_otel.telemetry import schema


def _padded(metric, labels):
    """Production has no trial label, which is the last."""
    return (*labels, "") if len(labels) == len(metric.attributes) - 1 else labels


class OtlpReporter:
    def __init__(self, stack, instance=None, **resource):
        self._exporter = OTLPMetricExporter(f"{stack.collector.url}/v1/metrics")
        self._reader = InMemoryMetricReader()
        names = {"service.name": "trt-otel", "service.instance.id": instance or str(uuid.uuid4())}
        names |= resource
        provider = MeterProvider([self._reader], Resource(names), shutdown_on_exit=False)
        self._meter = provider.get_meter(schema.SCOPE)
        self._recorders = {}

    def record(self, metric, value, *labels):
        """`labels` are the values of the metric's attributes, in order. "" leaves one out."""
        labels = _padded(metric, labels)
        if metric not in self._recorders:
            self._recorders[metric] = self._create(metric)
        pairs = zip(metric.attributes, labels, strict=True)
        self._recorders[metric](value, {name: label for name, label in pairs if label})

    def _create(self, metric):
        if metric.type == "counter":
            return self._meter.create_counter(metric.name, metric.unit).add
        if metric.type == "gauge":
            return self._meter.create_gauge(metric.name, metric.unit).set
        return self._meter.create_histogram(
            metric.name, metric.unit, explicit_bucket_boundaries_advisory=schema.DURATION_BUCKETS
        ).record

    def flush(self, seconds_ago=0):
        data = self._reader.get_metrics_data()
        for metric in data.resource_metrics[0].scope_metrics[0].metrics:
            for point in metric.data.data_points:
                for field in ("start_time_unix_nano", "time_unix_nano"):
                    if getattr(point, field):  # The points are frozen.
                        vars(point)[field] -= seconds_ago * 10**9
        assert self._exporter.export(data) is MetricExportResult.SUCCESS


class PushgatewayReporter:
    def __init__(self, stack, instance):
        self._url, self._instance = stack.pushgateway.url, instance
        self._registry = prometheus_client.CollectorRegistry()
        self._families = {}
        self._identity = {}

    def record(self, metric, value, *labels):
        kind, method, options = {
            "counter": (prometheus_client.Counter, "inc", {}),
            "gauge": (prometheus_client.Gauge, "set", {}),
            "histogram": (
                prometheus_client.Histogram,
                "observe",
                {"buckets": schema.DURATION_BUCKETS},
            ),
        }[metric.type]
        if metric not in self._families:
            names = [*map(schema.prometheus_label, metric.attributes), *self._identity]
            self._families[metric] = kind(
                metric.prometheus_name, "", names, registry=self._registry, **options
            )
        values = (*_padded(metric, labels), *self._identity.values())
        getattr(self._families[metric].labels(*values), method)(value)

    def flush(self):
        key = {"instance": self._instance}
        prometheus_client.push_to_gateway(self._url, "trt-otel", self._registry, key)


class ScrapedReporter(PushgatewayReporter):
    """Serves its numbers from flush() until close()."""

    def __init__(self, stack, instance):
        super().__init__(stack, instance)
        self._identity = {"job": "trt-otel", "instance": instance}
        self._prometheus = stack.prometheus

    def flush(self):
        self._server, _ = prometheus_client.start_http_server(0, "127.0.0.1", self._registry)
        self._prometheus.scrape(self._server.server_port)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
