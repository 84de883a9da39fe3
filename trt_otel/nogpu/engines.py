"""Stands in for loading and running engines. With TensorRT-RTX they are still really built."""

import base64
import copy
import logging
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch
import torch_tensorrt
from torch_tensorrt.dynamo import _compiler, _refit, runtime
from torch_tensorrt.dynamo.conversion import _conversion, _TRTInterpreter

from trt_otel.analysis.hazards import writes
from trt_otel.nogpu import saving
from trt_otel.runtime.patching import Patches
from trt_otel.runtime.text import without_driver_noise

_SOURCE = "_no_gpu_source"
# A refit knows only the engine. The module that it belongs to is set up again straight afterwards.
_refitted_source: ContextVar[Any] = ContextVar("trt_otel_refitted_source", default=None)

# The standard builder cannot even be created without a driver.
builder_needs_a_gpu = not torch_tensorrt.ENABLED_FEATURES.tensorrt_rtx
_wants_builds: Callable[[], bool]


class _Engine:
    """What the compiler asks of a loaded engine."""

    def __init__(self, serialized: Any = b"") -> None:
        self._serialized = bytes(serialized)

    def __getstate__(self) -> tuple[list[bytes]]:
        """As the real one's does, it has the encoded engine at `ENGINE_IDX`."""
        return ([base64.b64encode(self._serialized)] * (_refit.ENGINE_IDX + 1),)

    def __reduce_ex__(self, protocol: Any) -> Any:
        saving.hand_over()
        return super().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: object) -> "_Engine":
        return self

    def __setstate__(self, state: tuple[list[bytes]]) -> None:
        self._serialized = base64.b64decode(state[0][-1])

    def serialize(self) -> bytes:
        return self._serialized

    def create_serialization_config(self) -> "_Engine":
        return self

    def serialize_with_config(self, config: object) -> bytes:
        return self._serialized

    def _ignore(self, *_: object) -> None:
        return None

    set_flag = clear_flag = get_aliased_input_tensor = set_output_tensors_as_unowned = _ignore


class _Runtime:
    def __init__(self, logger: object) -> None:
        pass

    def deserialize_cuda_engine(self, serialized: Any) -> _Engine | None:
        return None if serialized is None else _Engine(serialized)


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
    patches.replace(torch_tensorrt.Device, "to", lambda self, kind: torch.device("cpu"))
    for name in ("TorchTensorRTModule", "PythonTorchTensorRTModule"):
        if module_class := vars(runtime).get(name):
            patches.replace(module_class, "setup_engine", _setup_engine)
            patches.replace(module_class, "forward", _forward)
    for owner, name, stand_in in (
        (_conversion, "convert_module", _convert_module),
        (_conversion, "interpret_module_to_result", _interpret),
        (_refit, "_refit_single_trt_engine_with_gm", _refit_engine),
        (_TRTInterpreter.TRTInterpreter, "_populate_trt_builder_config", _builder_config),
    ):
        patches.wrap(owner, name, stand_in)
    if hasattr(_compiler, "assert_predicted_kv_aliased"):  # From 2.14.
        patches.wrap(_compiler, "assert_predicted_kv_aliased", _only_if_built)
    patches.spread()
    logging.getLogger("torch_tensorrt [TensorRT Conversion Context]").addFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    """TensorRT reports the missing driver at every build, and then builds all the same."""
    return record.levelno < logging.WARNING or bool(without_driver_noise(record.getMessage()))


def _setup_engine(self: Any) -> None:
    self.engine = _Engine(self.serialized_engine)
    if (source := _refitted_source.get()) is not None:
        vars(self)[_SOURCE] = source
        _refitted_source.set(None)


def _copy(module: Any) -> Any:
    """Conversion deletes a module's frozen parameters. The copy shares its tensors."""
    return torch.fx.GraphModule(module, copy.deepcopy(module.graph))


def _refit_engine(original: Callable[..., Any], new_gm: Any, *args: Any, **kwargs: Any) -> None:
    source = _copy(new_gm)
    if _builds():
        original(new_gm, *args, **kwargs)
    _refitted_source.set(source)


def _forward(self: Any, *inputs: Any) -> Any:
    if _SOURCE not in vars(self):
        raise RuntimeError("No-GPU mode can run only the modules that it compiled itself")
    return vars(self)[_SOURCE](*inputs)


def _convert_module(original: Callable[..., Any], module: Any, *args: Any, **kwargs: Any) -> Any:
    source = _copy(module)
    converted = original(module, *args, **kwargs)
    _update_caches(source, getattr(converted, "settings", None))
    vars(converted)[_SOURCE] = source  # Not a submodule: the compiler walks those.
    if converted.engine is None and not converted.serialized_engine:
        converted.setup_engine()
    return converted


def _update_caches(source: Any, settings: Any) -> None:
    """A real engine writes a key-value cache in place, where its graph only returns the new one."""
    if caches := writes.cache_writes(source, settings):
        with source.graph.inserting_before(source.graph.output_node()):
            for cache, value in caches.items():
                source.graph.call_function(torch.ops.aten.copy_.default, (cache, value))
        source.recompile()


def _builds() -> bool:
    return _wants_builds() and not builder_needs_a_gpu


def _only_if_built(original: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
    if _builds():
        original(*args, **kwargs)


def _interpret(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if _builds():
        try:
            return original(*args, **kwargs)
        finally:
            _refitted_source.set(None)  # A cache hit refits, but for no module.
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
