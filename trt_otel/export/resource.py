"""What a process says about itself."""

import os
import socket
import uuid
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.resource.v1.resource_pb2 import Resource as EncodedResource
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext

from trt_otel import environment
from trt_otel.nogpu import mode
from trt_otel.telemetry import limits, schema

SERVICE = "service.name"
NAMESPACE = "service.namespace"
INSTANCE = "service.instance.id"
DEFAULT_SERVICE = "trt-otel"

# Each is taken from the first variable that is set: torchrun's, then Slurm's, then Open MPI's.
RANKS = {
    "torchtrt.rank": ("RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK"),
    "torchtrt.local_rank": ("LOCAL_RANK", "SLURM_LOCALID", "OMPI_COMM_WORLD_LOCAL_RANK"),
}
VISIBLE_GPUS = "torchtrt.gpu.visible_devices"
DRIVER_FOLDER = Path("/proc/driver/nvidia/gpus")


def configured_attributes(service_name: str | None = None) -> dict[str, Any]:
    """What the SDK detects and the user chose. Forked children share these."""
    chosen = OTELResourceDetector().detect().attributes
    name = service_name or str(chosen.get(SERVICE, "")).strip() or DEFAULT_SERVICE
    return {**Resource.create().attributes, SERVICE: name, INSTANCE: chosen.get(INSTANCE)}


class Identity:
    """One writer of series. A forked child, or a new configuration, gets a new one."""

    def __init__(self, configured: Mapping[str, Any]) -> None:
        self.id = str(uuid.uuid4())
        self._configured = configured

    @cached_property
    def resource(self) -> EncodedResource:
        """Read at the first export: workers set their rank, and no-GPU mode, after start-up."""
        # A chosen id is inherited by every child, and writers that share one lose counts.
        instance = "-".join(filter(None, (self._configured.get(INSTANCE), self.id)))
        own = {INSTANCE: instance, "process.pid": os.getpid()}
        attributes = {
            name: limits.text(value) if isinstance(value, str) else value
            for name, value in {**_detect(), **self._configured, **own}.items()
            if value not in (None, "")
        }
        return _encode(attributes)


def _detect() -> dict[str, Any]:
    attributes: dict[str, Any] = {
        "host.name": socket.gethostname(),
        schema.GPU: mode.current.gpu_name if mode.current else _gpu_models(),
        VISIBLE_GPUS: _first("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES"),
        schema.NO_GPU: True if mode.current else None,
    }
    for name, variables in RANKS.items():
        rank = _first(*variables)
        attributes[name] = int(rank) if rank.isdecimal() and len(rank) < 10 else None
    return attributes


def _first(*variables: str) -> str:
    return next(filter(None, map(environment.text, variables)), "")


def _gpu_models() -> str:
    """Asks the driver's files, because asking CUDA would initialise it and break `fork`."""
    try:
        texts = [path.read_text(errors="replace") for path in DRIVER_FOLDER.glob("*/information")]
    except OSError:
        return ""
    fields = (line.partition(":") for text in texts for line in text.splitlines())
    return ", ".join(sorted({value.strip() for name, _, value in fields if name == "Model"}))


def _encode(attributes: Mapping[str, Any]) -> EncodedResource:
    # The official encoder has no public way in for a resource alone.
    context = SpanContext(1, 1, is_remote=False)
    carrier = ReadableSpan("", context, resource=Resource(attributes))
    encoded: EncodedResource = encode_spans([carrier]).resource_spans[0].resource
    return encoded
