"""Answers `torch.cuda` and `torch.accelerator` as one idle GPU would.

Most stand-ins replace what the public functions call, because Dynamo knows those by identity.
"""

import sys
from collections import Counter
from collections.abc import Callable
from importlib import metadata
from types import SimpleNamespace
from typing import Any

import torch

from trt_otel.nogpu import placing, streams, unseen
from trt_otel.runtime import stack
from trt_otel.runtime.patching import Patches

_MEMORY = 80 << 30
_ASKS_FOR_OTHERS = (__name__, "torch.cuda", "torch.accelerator")
_WITH_NO_EFFECT = (
    *("_cuda_setDevice", "_cuda_ipc_collect", "_cuda_setMemoryFraction", "_host_emptyCache"),
    *("_cuda_resetPeakMemoryStats", "_cuda_resetAccumulatedMemoryStats"),
    *("_accelerator_setDeviceIndex", "_accelerator_resetPeakStats"),
    *("_accelerator_resetAccumulatedStats", "_cuda_record_memory_history"),
)
_ZERO = (
    *("_cuda_getDevice", "_cuda_isCurrentStreamCapturing", "_accelerator_getDeviceIndex"),
    *("_accelerator_exchangeDevice", "_accelerator_maybeExchangeDevice"),
)
_SENSORS = ("utilization", "memory_usage", "device_memory_used", "temperature", "power_draw")


def install(capability: Callable[[], tuple[int, int]]) -> None:
    cuda, patches = torch.cuda, Patches()
    natives = dict.fromkeys(_WITH_NO_EFFECT, _answering(None)) | dict.fromkeys(_ZERO, _answering(0))
    natives["_cuda_getDeviceCount"] = _device_count
    natives["_accelerator_getMemoryInfo"] = _answering((_MEMORY, _MEMORY))
    for name, stand_in in natives.items():
        patches.replace(torch._C, name, stand_in)
    functions: dict[str, Callable[..., Any]] = {
        "_lazy_init": _answering(None),
        "_device_count_nvml": _answering(-1),  # With which it asks `_cuda_getDeviceCount`.
        "_get_device_index": _device_index,
        "_exchange_device": _answering(0),
        "_maybe_exchange_device": _answering(0),
        "get_device_properties": unseen.by_dynamo(lambda device=None: _Properties(*capability())),
        "mem_get_info": _answering((_MEMORY, _MEMORY)),
        "memory_stats": lambda device=None: Counter(),
        "memory_summary": _answering("No-GPU mode allocates no GPU memory."),
        **{name: _answering(0) for name in (*_SENSORS, "clock_rate")},
    }
    for name, stand_in in functions.items():
        patches.replace(cuda, name, stand_in, copies=True)
    patches.replace(cuda, "default_generators", (torch.Generator(),))
    patches.wrap(torch.nn.DataParallel, "__init__", _data_parallel)
    for name in ("start", "stop"):
        patches.replace(cuda.profiler, name, _answering(None))
    patches.wrap(torch.profiler.profile, "__init__", _profile)
    streams.install(patches)
    patches.spread()
    _hide_the_plugin_module_from_2_11()


def _answering(answer: Any) -> Callable[..., Any]:
    return unseen.by_dynamo(lambda *_, **__: answer)


@unseen.by_dynamo
def _device_count() -> int:
    """One for the script and its libraries, and none for torch, which would call the driver."""
    asker = next(f for f in stack.frames() if not stack.module_of(f).startswith(_ASKS_FOR_OTHERS))
    if stack.module_of(asker) == "torch._dynamo.variables.torch":
        asker = asker.f_locals.get("tx", asker)  # Dynamo asks for the code that it is tracing.
    return int(not stack.is_framework(asker.f_code.co_filename))


@unseen.by_dynamo
def _device_index(device: Any, optional: bool = False, allow_cpu: bool = False) -> int:
    """A script may pass a tensor's device, which is the CPU here."""
    placing.on_the_cpu(device)
    return 0


class _Properties(SimpleNamespace):
    def __init__(self, major: int, minor: int) -> None:
        super().__init__(name="none", major=major, minor=minor, total_memory=_MEMORY)
        vars(self).update(multi_processor_count=128, max_threads_per_multi_processor=2048)
        vars(self).update(warp_size=32, is_integrated=0, is_multi_gpu_board=0, uuid="none")
        vars(self).update(L2_cache_size=48 << 20, shared_memory_per_block=48 << 10)


def _data_parallel(initialize: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    placing.note_several_gpus("the script uses `DataParallel`")
    initialize(*args, **kwargs)


def _profile(initialize: Callable[..., None], profiler: Any, **options: Any) -> None:
    """A profile of the GPU alone would have nothing to record, which is an error."""
    kinds = torch.profiler.ProfilerActivity
    if kinds.CUDA in (options.get("activities") or ()):
        streams.say_that_times_mean_nothing()
        options["activities"] = [kinds.CPU]
    initialize(profiler, **options)


def _hide_the_plugin_module_from_2_11() -> None:
    """Release 2.11 probes `tensorrt.plugin`, which TensorRT-RTX cannot import under that name."""
    try:
        version = metadata.version("torch-tensorrt-rtx")
    except metadata.PackageNotFoundError:
        return
    if version.startswith("2.11."):
        sys.modules.setdefault("tensorrt.plugin", None)  # type: ignore[arg-type]
