"""What a process says about itself."""

import os
import socket
import uuid
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from opentelemetry.sdk.resources import OTELResourceDetector, Resource

from trt_otel.nogpu import mode
from trt_otel.runtime import guards
from trt_otel.settings import environment, standard_variables
from trt_otel.settings.standard_variables import METRICS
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
    with standard_variables.tidied():
        chosen = detected = OTELResourceDetector().detect().attributes
        with guards.ignoring(Exception):  # Older releases raise if a detector is not installed.
            detected = Resource.create().attributes
    name = service_name or str(chosen.get(SERVICE, "")).strip() or DEFAULT_SERVICE
    return {**detected, SERVICE: name, INSTANCE: chosen.get(INSTANCE)}


class Identity:
    """One writer of series. A forked child, or a new configuration, gets a new one."""

    def __init__(self, configured: Mapping[str, Any]) -> None:
        self.id = str(uuid.uuid4())
        self._configured = configured

    @cached_property
    def attributes(self) -> dict[str, Any]:
        """Read at the first export: workers set their rank, and no-GPU mode, after start-up."""
        # A chosen id is inherited by every child, and writers that share one lose counts.
        instance = "-".join(filter(None, (self._configured.get(INSTANCE), self.id)))
        own = {INSTANCE: instance, "process.pid": os.getpid()}
        return {
            name: limits.text(value) if isinstance(value, str) else value
            for name, value in {**_detect(), **self._configured, **own}.items()
            if value not in (None, "")
        }

    def attributes_for(self, signal: str) -> dict[str, Any]:
        return self.attributes


class Heir(Identity):
    """Writes for a dead process. Its counts need an id of their own, or they would reset those."""

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return dict(self._configured)

    def attributes_for(self, signal: str) -> dict[str, Any]:
        return self.attributes | ({INSTANCE: self.id} if signal == METRICS else {})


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
    except OSError as error:
        guards.raise_if_from_a_signal_handler(error)
        return ""
    fields = (line.partition(":") for text in texts for line in text.splitlines())
    return ", ".join(sorted({value.strip() for name, _, value in fields if name == "Model"}))
