"""Tests against the real compiler. Importing this package loads it, in no-GPU mode."""

import contextlib
import functools
import gc
import importlib
import os
from unittest import mock

import trt_otel

trt_otel.enable_no_gpu()

# Torch-TensorRT reads its flavour from its distribution's name.
_as_rtx = mock.patch(
    "importlib.metadata.packages_distributions", lambda: {"torch_tensorrt": ["torch-tensorrt-rtx"]}
)
with _as_rtx if os.environ.get("TEST_AS_RTX") else contextlib.nullcontext():
    import torch_tensorrt

RELEASE = tuple(map(int, torch_tensorrt.__version__.split(".")[:2]))
RTX = torch_tensorrt.ENABLED_FEATURES.tensorrt_rtx


def _build_with_tensorrt_rtx():
    """Under the standard wheel, `tensorrt` is TensorRT-RTX, which has no timing cache."""
    import tensorrt
    from torch_tensorrt.dynamo.conversion._TRTInterpreter import TRTInterpreter

    from trt_otel.nogpu import engines

    def build(builder, network, config):
        serialized = builder.build_serialized_network(network, config)
        return tensorrt.Runtime(None).deserialize_cuda_engine(serialized)

    engines.builder_needs_a_gpu = False
    tensorrt.Builder.build_engine_with_config = build
    TRTInterpreter._create_timing_cache = TRTInterpreter._save_timing_cache = lambda *_: None


if not RTX:
    _build_with_tensorrt_rtx()

# torch lists all its operators again at each export, which is a quarter of a small compile.
_export = importlib.import_module("torch._export.utils")
LIST_OPERATORS = _export._materialize_cpp_cia_ops
_export._materialize_cpp_cia_ops = functools.cache(LIST_OPERATORS)

# The compiler collects garbage after every engine, which is slow with all of torch in memory.
gc.freeze()
