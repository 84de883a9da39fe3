"""Times calls without the profiler, which would slow the host."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from trt_otel.nogpu import mode

Call = Callable[[], object]

# The two models take turns, so that a change in the clocks or the load falls on both alike.
_ROUNDS = 5
_ROUND_SECONDS = 0.2
_MOST_CALLS_A_ROUND = 50


class Latency(NamedTuple):
    """The time from the start of a call until the GPU has finished it."""

    median_ms: float
    spread_ms: float  # The range of the middle half.


def gpus_in_use() -> list[int]:
    """Those on which this process has a context. Touching another would make one there."""
    if mode.current is not None or not torch.cuda.is_initialized():
        return []
    # The statistics of memory would do, but a pluggable allocator raises when asked for them.
    return list(filter(torch._C._cuda_hasPrimaryContext, range(torch.cuda.device_count())))


def wait_for(gpus: Sequence[int]) -> None:
    """Returns when they have done all that is queued."""
    for gpu in gpus:
        torch.cuda.synchronize(gpu)


def latencies(
    call: Call, eager: Call | None, gpus: Sequence[int]
) -> tuple[Latency, Latency | None]:
    """Takes about a second for each, or twelve calls if those take longer."""
    calls = [call] if eager is None else [call, eager]
    for each in calls:
        _round(each, gpus)  # Warms up.
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(_ROUNDS):
        for each, own in zip(calls, times, strict=True):
            own += _round(each, gpus)
    return _latency(times[0]), None if eager is None else _latency(times[1])


def _round(call: Call, gpus: Sequence[int]) -> list[float]:
    seconds: list[float] = []
    wait_for(gpus)
    while len(seconds) < 2 or (
        len(seconds) < _MOST_CALLS_A_ROUND and sum(seconds) < _ROUND_SECONDS
    ):
        start = time.perf_counter()
        call()
        wait_for(gpus)
        seconds.append(time.perf_counter() - start)
    return seconds


def _latency(seconds: list[float]) -> Latency:
    low, median, high = statistics.quantiles(seconds, n=4, method="inclusive")
    return Latency(median * 1000, (high - low) * 1000)
