"""OTLP metrics as Prometheus text, named as Prometheus's own OTLP receiver names them."""

import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

from prometheus_client.exposition import generate_latest
from prometheus_client.metrics_core import Metric

from trt_otel.export import messages, resource
from trt_otel.telemetry import schema

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_IDENTIFYING = (resource.SERVICE, resource.NAMESPACE, resource.INSTANCE)


def target(request: Any) -> dict[str, str]:
    """The `job` and `instance` labels of a process's snapshot."""
    values = _values(request.resource_metrics[0].resource.attributes)
    job = "/".join(filter(None, (values.get(resource.NAMESPACE), values.get(resource.SERVICE))))
    return {"job": job, "instance": values.get(resource.INSTANCE, "")}


def snapshots_in(request: Any) -> Iterator[Any]:
    """One for each process that has our metrics as totals."""
    for snapshot in messages.by_resource(request):
        ours = any(metric.name in schema.METRICS for metric in messages.metrics_of(snapshot))
        if ours and not messages.has_deltas(snapshot) and all(target(snapshot).values()):
            yield snapshot


def render(snapshots: Iterable[Any]) -> bytes:
    """Takes one snapshot from each process."""
    families = _Families()
    for snapshot in snapshots:
        families.add(snapshot)
    return generate_latest(families)


class _Families:
    def __init__(self) -> None:
        self._target_info = Metric("target_info", "Target metadata", "gauge")
        self._families: dict[str, Metric] = {}

    def collect(self) -> list[Metric]:
        return [*self._families.values(), self._target_info]

    def add(self, snapshot: Any) -> None:
        identity = target(snapshot)
        attributes = snapshot.resource_metrics[0].resource.attributes
        described = _labels(pair for pair in attributes if pair.key not in _IDENTIFYING)
        self._target_info.add_sample("target_info", described | identity, 1)
        for metric in messages.metrics_of(snapshot):
            if known := schema.METRICS.get(metric.name):
                self._add_metric(known, metric, identity)

    def _add_metric(self, known: schema.Metric, metric: Any, identity: dict[str, str]) -> None:
        name = known.prometheus_name
        if name not in self._families:
            self._families[name] = Metric(
                name.removesuffix("_total"), known.description, known.type
            )
        family = self._families[name]
        for point in (*metric.sum.data_points, *metric.gauge.data_points):
            labels = _labels(point.attributes) | identity
            family.add_sample(name, labels, point.as_int or point.as_double)
        for point in metric.histogram.data_points:
            labels = _labels(point.attributes) | identity
            bounds = [*map(_number, point.explicit_bounds), "+Inf"]
            for bound, count in zip(bounds, accumulate(point.bucket_counts), strict=False):
                family.add_sample(f"{name}_bucket", labels | {"le": bound}, count)
            family.add_sample(f"{name}_count", labels, point.count)
            family.add_sample(f"{name}_sum", labels, point.sum)


def _labels(attributes: Iterable[Any]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for key, value in sorted(_values(attributes).items()):
        name = re.sub(r"[^a-zA-Z0-9_]", "_", key)
        if not name[:1].isalpha():
            name = ("key" if name.startswith("_") else "key_") + name
        labels[name] = f"{labels[name]};{value}" if name in labels else value
    return labels


def _values(attributes: Iterable[Any]) -> dict[str, str]:
    """Lists are left out. Only a resource detector that the user added can bring one."""
    values = {}
    for pair in attributes:
        match pair.value.WhichOneof("value"):
            case "string_value":
                values[pair.key] = pair.value.string_value
            case "bool_value":
                values[pair.key] = "true" if pair.value.bool_value else "false"
            case "int_value" | "double_value":
                values[pair.key] = _number(pair.value.int_value or pair.value.double_value)
    return values


def _number(value: float) -> str:
    return repr(value).removesuffix(".0")
