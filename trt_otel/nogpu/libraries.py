"""Stands in where a library reaches the GPU by a way other than torch's."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from trt_otel.nogpu import guesses, placing
from trt_otel.runtime import importing, stack
from trt_otel.runtime.patching import wrap_for_good


def install() -> None:
    importing.after("safetensors", partial(_wrap, "safetensors", "safe_open", _open))
    importing.after("kernels", partial(_wrap, "kernels", "kernelize", _kernelize))


def _wrap(module: str, name: str, stand_in: Callable[..., Any]) -> None:
    if hasattr(sys.modules[module], name):  # A script may have a `kernels.py` of its own.
        wrap_for_good((sys.modules[module], name, stand_in))


def _open(
    original: Callable[..., Any], filename: Any, framework: str, device: Any = "cpu", **options: Any
) -> Any:
    is_gpu = placing.on_the_cpu(device) is placing.CPU
    return original(filename, framework, "cpu" if is_gpu else device, **options)


def _kernelize(original: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
    """With a `device_map`, transformers would download CUDA kernels and then call them."""
    if placing.on_the_cpu(kwargs.get("device")) is not placing.CPU:
        return original(model, *args, **kwargs)
    marks = ("kernel_layer_name", "_kernel_funcs")
    if any(hasattr(layer, mark) for layer in model.modules() for mark in marks):
        guesses.note_at(
            stack.users_frame(reversed(list(stack.places()))),
            f"layers of {type(model).__name__} may be replaced by CUDA kernels from the Hugging "
            "Face Hub. No-GPU mode kept the PyTorch layers, so a GPU may give another graph. "
            "`use_kernels=False` keeps them there too.",
            lasting=True,
        )
    return model
