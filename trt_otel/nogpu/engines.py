"""Stands in for loading engines. With TensorRT-RTX they are still really built."""

import base64
import copy
import logging
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch_tensorrt
from torch_tensorrt.dynamo import _compiler, _refit, utils
from torch_tensorrt.dynamo.conversion import _conversion, _TRTInterpreter

from trt_otel.nogpu import placing, saving
from trt_otel.runtime.patching import Patches
from trt_otel.runtime.text import without_driver_noise

# The standard builder cannot even be created without a driver.
builder_needs_a_gpu = not torch_tensorrt.ENABLED_FEATURES.tensorrt_rtx
_wants_builds: Callable[[], bool]


class Engine:
    """What the compiler and its runtime settings ask of a loaded engine."""

    device_memory_budget = automatic_device_memory_budget = 0
    num_optimization_profiles = sys.maxsize  # The module takes the shapes of all its profiles.

    def __init__(self, serialized: Any = b"") -> None:
        self._serialized = bytes(serialized)

    def __getstate__(self) -> tuple[list[bytes]]:
        """As the real one's does, it has the encoded engine at `ENGINE_IDX`."""
        return ([base64.b64encode(self._serialized)] * (_refit.ENGINE_IDX + 1),)

    def __reduce_ex__(self, protocol: Any) -> Any:
        saving.hand_over()
        return super().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: object) -> "Engine":
        return self

    def __setstate__(self, state: tuple[list[bytes]]) -> None:
        self._serialized = base64.b64decode(state[0][-1])

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"No-GPU mode loads no engine, so it cannot give an engine's `{name}`")

    @property
    def streamable_device_memory_budget(self) -> int:
        return len(self._serialized) or 1

    def get_engine_layer_info(self) -> str:
        return '{"Layers": []}'

    def serialize(self) -> bytes:
        return self._serialized

    def create_serialization_config(self) -> "Engine":
        return self

    def serialize_with_config(self, config: object) -> bytes:
        return self._serialized

    def _ignore(self, *_: object) -> None:
        return None

    set_flag = clear_flag = get_aliased_input_tensor = set_output_tensors_as_unowned = _ignore
    are_output_tensors_unowned = use_dynamically_allocated_resources = _ignore
    update_runtime_settings = reset_captured_graph = set_active_profile = _ignore
    enable_profiling = disable_profiling = set_profile_format = dump_engine_layer_info = _ignore


class _Runtime:
    def __init__(self, logger: object) -> None:
        pass

    def deserialize_cuda_engine(self, serialized: Any) -> Engine | None:
        return None if serialized is None else Engine(serialized)


class _Refitter:
    """Has no weights to set: the module runs its source graph, which holds the right ones."""

    def __init__(self, engine: object, logger: object) -> None:
        pass

    def get_all_weights(self) -> list[str]:
        return []

    get_missing_weights = get_all_weights

    def refit_cuda_engine(self) -> bool:
        return True


def install(wants_builds: Callable[[], bool]) -> None:
    global _wants_builds
    _wants_builds = wants_builds
    patches = Patches()
    tensorrt = sys.modules["tensorrt"]
    patches.replace(tensorrt, "Runtime", _Runtime)
    patches.replace(tensorrt, "Refitter", _Refitter)
    patches.replace(torch_tensorrt.Device, "to", _torch_device)
    patches.wrap(utils, "to_torch_tensorrt_device", _target_device)
    patches.wrap(_conversion, "interpret_module_to_result", _interpret)
    patches.wrap(_TRTInterpreter.TRTInterpreter, "_populate_trt_builder_config", _builder_config)
    if hasattr(_compiler, "assert_predicted_kv_aliased"):  # From 2.14.
        patches.wrap(_compiler, "assert_predicted_kv_aliased", _only_if_built)
    patches.spread()
    logging.getLogger("torch_tensorrt [TensorRT Conversion Context]").addFilter(_is_news)


def _torch_device(device: Any, kind: object) -> Any:
    return placing.on_the_cpu(device.gpu_id) if (device.gpu_id or 0) > 0 else placing.CPU


def _target_device(original: Callable[..., Any], device: Any) -> Any:
    """A script may pass a tensor's device, which is the CPU here."""
    return original(None if device == placing.CPU else device)


def _is_news(record: logging.LogRecord) -> bool:
    """TensorRT reports the missing driver at every build, and then builds all the same."""
    return record.levelno < logging.WARNING or bool(without_driver_noise(record.getMessage()))


def builds() -> bool:
    return _wants_builds() and not builder_needs_a_gpu


def _only_if_built(original: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    if builds():
        original(*args, **kwargs)


def _interpret(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if builds():
        return original(*args, **kwargs)
    result = _conversion.SerializedInterpreterResult
    nothing = {"serialized_engine": b"", "input_names": [], "output_names": []}
    return result(**dict.fromkeys(result._fields) | result._field_defaults | nothing)


def _builder_config(original: Callable[..., Any], self: Any, *args: Any, **kwargs: Any) -> Any:
    settings = self.compilation_settings
    # From 2.15 the builder targets the GPU that is present, unless it is given another.
    untargeted = not getattr(settings, "target_compute_capabilities", True)
    if untargeted and torch_tensorrt.ENABLED_FEATURES.tensorrt_rtx:
        self.compilation_settings = copy.copy(settings)
        self.compilation_settings.target_compute_capabilities = [torch.cuda.get_device_capability()]
    try:
        config = original(self, *args, **kwargs)
    finally:
        self.compilation_settings = settings
    flags = sys.modules["tensorrt"].BuilderFlag
    if not settings.strip_engine_weights:
        for flag in (flags.REFIT, flags.REFIT_IDENTICAL):  # A refittable build needs the driver.
            config.clear_flag(flag)
    return config
