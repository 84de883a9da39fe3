"""What tests in several folders share."""

import os
import subprocess
import sys
from pathlib import Path

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import trt_otel

ROOT = Path(__file__).parent.parent


class Telemetry:
    def __init__(self):
        self.exporter = InMemorySpanExporter()
        self.reader = InMemoryMetricReader()
        self.tracer_provider = TracerProvider(shutdown_on_exit=False)
        self.tracer_provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.meter_provider = MeterProvider([self.reader], shutdown_on_exit=False)
        self.compilations = []
        trt_otel.on_compilation(self.compilations.append)
        self.sites = []
        trt_otel.on_untraced(self.sites.append)
        trt_otel.instrument(self.tracer_provider, self.meter_provider)

    @property
    def only(self):
        (compilation,) = self.compilations
        return compilation

    def spans(self, name=None):
        spans = sorted(self.exporter.get_finished_spans(), key=lambda span: span.start_time)
        return [span for span in spans if name in (None, span.name)]

    def span(self, name="torchtrt.compile"):
        (span,) = self.spans(name)
        return span

    def children(self, parent):
        return [s for s in self.spans() if s.parent and s.parent.span_id == parent.context.span_id]

    def points(self, name):
        data = self.reader.get_metrics_data()
        return [
            point
            for resource in (data.resource_metrics if data else ())
            for scope in resource.scope_metrics
            for metric in scope.metrics
            if metric.name == name
            for point in metric.data.data_points
        ]

    def counts(self, name, *labels):
        """The counter's totals, by these labels' values joined with dots."""
        totals = {}
        for point in self.points(name):
            key = ".".join(str(point.attributes.get(label)) for label in labels)
            totals[key] = totals.get(key, 0) + point.value
        return totals

    def fallback_counts(self):
        labels = ("torchtrt.fallback.reason", "torchtrt.operator.name")
        return self.counts("torchtrt.fallback.nodes", *labels)


def pairs(span):
    """A span's attribute for each reason and operator, without their prefix."""
    prefix = "torchtrt.fallback.nodes."
    return {k.removeprefix(prefix): v for k, v in span.attributes.items() if k.startswith(prefix)}


def counts(compilation):
    return {fallback.key: fallback.count for fallback in compilation.fallbacks}


def run(*command, cwd, timeout=300, **variables):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        env=os.environ | {"PATH": path} | variables,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def python(code, cwd, **variables):
    return run(sys.executable, "-c", code, cwd=cwd, **variables)


def cli(*arguments, cwd, **variables):
    return run(sys.executable, "-m", "trt_otel", *arguments, cwd=cwd, **variables)
