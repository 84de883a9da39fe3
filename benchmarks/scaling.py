"""How our own time and memory grow with the graph: `python -m benchmarks.scaling`."""

import contextlib
import gc
import io
import tracemalloc
from typing import Any
from unittest import mock

import torch

from benchmarks.workloads import HookClock, Long, instrumented
from trt_otel.hooks import lifecycle


def compile_graph(module: Any) -> None:
    """A dry run of a graph that is already lowered: the part in which our work is per node."""
    # Only now, with no-GPU mode on.
    from torch_tensorrt.dynamo._compiler import compile_module
    from torch_tensorrt.dynamo._settings import CompilationSettings

    with contextlib.redirect_stdout(io.StringIO()):
        compile_module(module, [], settings=CompilationSettings(dryrun=True))


def our_seconds(module: Any) -> float:
    gc.disable()  # A collection of torch's garbage could start inside a hook.
    with HookClock() as clock, instrumented():
        compile_graph(module)
    gc.enable()
    return clock.seconds


def our_bytes(module: Any) -> int:
    """What our code holds when it holds the most: as the compilation is published."""
    held = []
    publish = lifecycle.events.publish

    def measure_and_publish(compilation: Any) -> None:
        ours = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/trt_otel/*")])
        held.append(sum(statistic.size for statistic in ours.statistics("filename")))
        tracemalloc.stop()
        publish(compilation)

    with instrumented(), mock.patch.object(lifecycle.events, "publish", measure_and_publish):
        tracemalloc.start()
        compile_graph(module)
    return held[0]


def main() -> None:
    rows = []
    print("| Nodes | Time in hooks | Memory held |\n|--:|--:|--:|")
    for nodes in (1000, 10_000):
        module = torch.export.export(Long(nodes), (torch.randn(4, 8),)).module(check_guards=False)
        rows.append((min(our_seconds(module) for _ in range(3)), our_bytes(module)))
        print(
            f"| {nodes:,} | {rows[-1][0] * 1000:.0f} ms | {rows[-1][1] / 1e6:.2f} MB |", flush=True
        )
    time, memory = (large / small for small, large in zip(*rows, strict=True))
    print(f"| Growth | {time:.1f} times | {memory:.1f} times |")


if __name__ == "__main__":
    main()
