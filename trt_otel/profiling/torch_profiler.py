"""Runs calls under `torch.profiler`, and reads the trace as `trt-otel profile` would."""

import gc
import os
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch

from trt_otel.profiling import timeline, timing
from trt_otel.profiling import trace as trace_file

_running = threading.Lock()


@contextmanager
def the_only_profiler() -> Iterator[None]:
    """Refuses to start beside another: each would end the other's recording, or skew its times."""
    if other := _other_profiler():
        raise RuntimeError(f"{other} is already running. Stop it before `trt_otel.profile()`.")
    if not _running.acquire(blocking=False):
        raise RuntimeError("Another `trt_otel.profile()` is already running. Wait for it to end.")
    try:
        yield
    finally:
        _running.release()


def _other_profiler() -> str:
    # The first is this thread's state, and the second any thread's.
    if torch.autograd._profiler_enabled() or torch.autograd.profiler._is_profiler_enabled:
        return "A PyTorch profiler"
    if _one_is_warming_up():
        return "A PyTorch profiler, which is in its warm-up,"
    monitoring = getattr(sys, "monitoring", None)  # cProfile uses it from Python 3.12.
    if sys.getprofile() is not None or (monitoring and monitoring.get_tool(monitoring.PROFILER_ID)):
        return "A Python profiler, such as cProfile,"
    return ""


def _one_is_warming_up() -> bool:
    """torch has no flag for that, and starting ours would cancel it."""
    kind = torch.autograd.profiler.profile
    states = [vars(each) for each in gc.get_referrers(kind) if type(each) is kind]
    return any(state.get("entered") and state.get("kineto_results") is None for state in states)


def trace(call: timing.Call, calls: int, gpus: Sequence[int]) -> timeline.Timeline:
    """Stacks name each engine's module and each function, so nothing has to be patched."""
    kinds = torch.profiler.ProfilerActivity
    activities = [kinds.CPU, kinds.CUDA] if gpus else [kinds.CPU]
    # A schedule would advance the step count that all of the process's profilers share.
    profiler = torch.profiler.profile(activities=activities, record_shapes=True, with_stack=True)
    with ExitStack() as running:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Profiler clears events")  # It is about schedules.
            running.enter_context(profiler)
        if gpus:
            call()  # The first launches under CUPTI are slow. Outside a step, they do not count.
            timing.wait_for(gpus)
        for step in range(calls):
            with torch.profiler.record_function(f"ProfilerStep#{step}"):
                call()
                timing.wait_for(gpus)
    with tempfile.TemporaryDirectory(prefix="trt-otel-") as folder:
        path = os.path.join(folder, "trace.json")
        profiler.export_chrome_trace(path)
        try:
            return timeline.of(trace_file.read(path, inputs=True))
        except trace_file.TraceError as error:
            raise RuntimeError(f"The profiler's trace is of no use: {error}") from None
