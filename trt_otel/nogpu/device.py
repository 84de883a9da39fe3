"""Answers the device queries that Torch-TensorRT makes, from its import onwards."""

import sys
from collections.abc import Callable
from importlib import metadata
from types import SimpleNamespace

import torch

_MEMORY = 80 << 30


def install(capability: Callable[[], tuple[int, int]]) -> None:
    # `is_available` stays as it is, so that the user's code and torch itself keep to the CPU.
    torch.cuda.current_device = lambda: 0
    torch.cuda.get_device_capability = lambda device=None: capability()
    torch.cuda.get_device_properties = lambda device=None: _properties(*capability())
    torch.cuda.mem_get_info = lambda device=None: (_MEMORY, _MEMORY)
    _hide_the_plugin_module_from_2_11()


def _properties(major: int, minor: int) -> SimpleNamespace:
    return SimpleNamespace(name="none", major=major, minor=minor, total_memory=_MEMORY)


def _hide_the_plugin_module_from_2_11() -> None:
    """Release 2.11 probes `tensorrt.plugin`, which TensorRT-RTX cannot import under that name."""
    try:
        version = metadata.version("torch-tensorrt-rtx")
    except metadata.PackageNotFoundError:
        return
    if version.startswith("2.11."):
        sys.modules.setdefault("tensorrt.plugin", None)  # type: ignore[arg-type]
