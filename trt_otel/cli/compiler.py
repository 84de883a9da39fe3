"""Loads Torch-TensorRT for the commands that compile in their own process."""

import logging
import warnings
from importlib.util import find_spec
from typing import Any

from trt_otel.cli.errors import UsageError
from trt_otel.nogpu import mode

INSTALL_HINT = (
    "Torch-TensorRT is not installed. Install trt-otel with one of its extras: `[rtx]` for "
    'TensorRT-RTX or `[tensorrt]` for standard TensorRT. In a clone: pip install ".[rtx]"'
)


def is_installed() -> bool:
    return find_spec("torch_tensorrt") is not None and find_spec("torch") is not None


def require() -> None:
    if not is_installed():
        raise UsageError(INSTALL_HINT)


def has_gpu() -> bool:
    import torch

    return mode.current is None and bool(torch.cuda.is_available())


def load() -> Any:
    """Imports it without the warnings about optional packages, which would bury our output."""
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            import torch_tensorrt
    except Exception as error:
        raise UsageError(
            f"Torch-TensorRT is installed but cannot be imported: {type(error).__name__}: {error}"
        ) from error
    finally:
        logging.disable(disabled)
    return torch_tensorrt
