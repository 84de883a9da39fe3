"""Answers the device queries that Torch-TensorRT makes, from its import onwards."""

import sys
from importlib import metadata
from types import SimpleNamespace

import torch

from trt_otel.nogpu import mode

_MEMORY = 80 << 30


def install() -> None:
    # `is_available` stays as it is, so that the user's code and torch itself keep to the CPU.
    torch.cuda.current_device = lambda: 0
    torch.cuda.get_device_capability = lambda device=None: capability()
    torch.cuda.get_device_properties = _properties
    torch.cuda.mem_get_info = lambda device=None: (_MEMORY, _MEMORY)
    _hide_the_plugin_module_from_2_11()


def capability() -> tuple[int, int]:
    assert mode.current is not None
    return mode.current.capability


def _properties(device: object = None) -> SimpleNamespace:
    major, minor = capability()
    return SimpleNamespace(name="none", major=major, minor=minor, total_memory=_MEMORY)


def _hide_the_plugin_module_from_2_11() -> None:
    """Release 2.11 probes `tensorrt.plugin`, which TensorRT-RTX cannot import under that name."""
    try:
        version = metadata.version("torch-tensorrt-rtx")
    except metadata.PackageNotFoundError:
        return
    if version.startswith("2.11."):
        sys.modules.setdefault("tensorrt.plugin", None)  # type: ignore[arg-type]
