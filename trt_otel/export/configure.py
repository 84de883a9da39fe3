"""Builds the SDK from the settings, and instruments."""

import os
from dataclasses import dataclass
from pathlib import Path

from opentelemetry.sdk.trace.sampling import DEFAULT_ON

from trt_otel import environment, instrumentor
from trt_otel.export import files
from trt_otel.export.resource import Identity, configured_attributes
from trt_otel.export.sources import MetricSource, SpanSource


@dataclass(frozen=True)
class Telemetry:
    destinations: list[str]


def configure(*, directory: str | os.PathLike[str] | None = None) -> Telemetry:
    folder = Path(directory or environment.text("TRT_OTEL_DIR") or "trt-otel-data").absolute()
    identity = Identity(configured_attributes())
    spans, metrics = SpanSource(identity, DEFAULT_ON), MetricSource(identity)

    def deliver() -> None:
        for request in filter(None, (spans.take(), metrics.take())):
            files.append(folder, identity, request)

    instrumentor.activate(spans.provider, metrics.provider, deliver)
    return Telemetry([f"traces and metrics to files in {folder}"])
