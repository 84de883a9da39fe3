"""Keeps no-GPU mode out of the engine, timing and runtime caches that real builds use."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

from torch_tensorrt.dynamo import _engine_cache
from torch_tensorrt.dynamo.conversion import _conversion, _TRTInterpreter

from trt_otel.nogpu import diversion
from trt_otel.runtime.patching import Patches


def install() -> None:
    patches = Patches()
    patches.wrap(_engine_cache.DiskEngineCache, "__init__", _disk_cache)
    patches.wrap(_conversion, "interpret_module_to_result", _with_our_cache)
    for name in ("_create_timing_cache", "_save_timing_cache"):
        patches.wrap(_TRTInterpreter.TRTInterpreter, name, _timing_cache)
    if runtime_caches := sys.modules.get("torch_tensorrt.runtime._runtime_cache"):
        for name in ("load", "save"):
            patches.wrap(runtime_caches.RuntimeCache, name, _runtime_cache)
    patches.spread()


def _disk_cache(
    original: Callable[..., None], cache: Any, engine_cache_dir: str, *args: Any, **kwargs: Any
) -> None:
    original(cache, diversion.for_writing(engine_cache_dir, "the engine cache"), *args, **kwargs)


class _MemoryCache(_engine_cache.BaseEngineCache):  # type: ignore[misc]
    """Stands in for a cache of the user's own class, which may write anywhere."""

    def __init__(self) -> None:
        self._blobs: dict[str, bytes] = {}

    def save(self, hash: str, blob: bytes, *args: Any, **kwargs: Any) -> None:
        self._blobs[hash] = blob

    def load(self, hash: str, *args: Any, **kwargs: Any) -> bytes | None:
        return self._blobs.get(hash)


def _with_our_cache(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    bound = inspect.signature(original).bind(*args, **kwargs)
    cache = bound.arguments.get("engine_cache")
    on_disk = type(cache) is _engine_cache.DiskEngineCache
    if cache is not None and not (on_disk and diversion.is_ours(cache.engine_cache_dir)):
        diversion.say(f"engines are cached in memory, and {type(cache).__name__} is left as it is.")
        bound.arguments["engine_cache"] = vars(cache).setdefault("_no_gpu_cache", _MemoryCache())
    return original(*bound.args, **bound.kwargs)


def _timing_cache(
    original: Callable[..., None], interpreter: Any, config: Any, timing_cache_path: str = ""
) -> None:
    original(interpreter, config, timing_cache_path and diversion.for_writing(timing_cache_path))


def _runtime_cache(original: Callable[..., None], cache: Any, path: str | None = None) -> None:
    path = cache.path if path is None else path
    original(cache, path and diversion.for_writing(path))
