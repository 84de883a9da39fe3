"""What the instrumentation adds to a real compile: `python -m benchmarks.overhead [MODEL...]`.

Wall time is too noisy to show half a percent, so our share is measured directly as well: by
function calls, and by the time inside the hooks. The SDK records everything and exports nothing;
`benchmarks.delivery` measures the rest. With `alternatives` for MODEL, it measures those instead.
"""

import contextlib
import cProfile
import io
import logging
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from benchmarks.workloads import MODELS, HookClock, instrumented
from trt_otel import Compilation, on_compilation

PAIRS = 3
Compile = Callable[..., Any]


def seconds(compile: Compile) -> float:
    start = time.perf_counter()
    compile()
    return time.perf_counter() - start


def calls(compile: Compile) -> int:
    with cProfile.Profile() as profile:
        compile()
    return sum(entry.callcount for entry in profile.getstats())


def measure(name: str, compile: Compile) -> None:
    records: list[Compilation] = []
    with instrumented():
        compile()  # Fills torch's caches.
    plain_calls = calls(compile)
    with instrumented():
        our_calls = calls(compile)
    with instrumented(sdk=False):
        hook_calls = calls(compile)
    plain_calls = min(plain_calls, calls(compile))
    ratios, shares = [], []
    for _ in range(PAIRS):
        plain = seconds(compile)
        with HookClock() as clock, instrumented(), on_compilation(records.append):
            ours = seconds(compile)
        ratios.append(ours / plain)
        shares.append(clock.seconds / ours)
    attributed = min(1 - each.unattributed_seconds / each.seconds for each in records)
    print(
        f"| {name} | {records[0].node_count:,} | {len(records[0].engines)} | {plain:.1f} s "
        f"| {statistics.median(shares):.2%} | {our_calls / plain_calls - 1:+.2%} "
        f"| {hook_calls / plain_calls - 1:+.2%} "
        f"| {min(ratios):.2f} to {max(ratios):.2f} | {attributed:.1%} |",
        flush=True,
    )


@contextlib.contextmanager
def debug_logging(folder: str) -> Iterator[None]:
    logger, handler = logging.getLogger("torch_tensorrt"), logging.FileHandler(f"{folder}/log")
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    yield
    logger.removeHandler(handler)
    logger.setLevel(logging.ERROR)


@contextlib.contextmanager
def debugger(folder: str) -> Iterator[None]:
    import torch_tensorrt

    with (
        open(f"{folder}/screen", "w") as screen,
        contextlib.redirect_stdout(screen),
        contextlib.redirect_stderr(screen),
        torch_tensorrt.dynamo.Debugger(logging_dir=folder),
    ):
        yield


@contextlib.contextmanager
def torch_trace(folder: str) -> Iterator[None]:
    os.environ["TORCH_TRACE"] = folder
    torch._logging._init_logs()
    yield
    del os.environ["TORCH_TRACE"]
    torch._logging._init_logs()


def compare_with_what_people_do_today(compile: Compile) -> None:
    def under(context: Callable[[str], Any]) -> Compile:
        def run() -> None:
            with tempfile.TemporaryDirectory() as folder, context(folder):
                compile()

        return run

    def with_a_dry_run() -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            compile(dryrun=True)
        compile()

    ways = {
        "An extra dry run": with_a_dry_run,
        "`TORCH_TRACE`": under(torch_trace),
        "DEBUG logging to a file": under(debug_logging),
        "`Debugger`": under(debugger),
    }
    compile()
    plain_calls = calls(compile)
    print("\n| Instead, on the deformable ResNet-18 | Calls | Wall time |\n|---|--:|--:|")
    for name, way in ways.items():
        ratio = statistics.median(seconds(way) / seconds(compile) for _ in range(PAIRS))
        print(f"| {name} | {calls(way) / plain_calls - 1:+.1%} | {ratio:.2f} |", flush=True)


def main() -> None:
    names = [name for name in MODELS if any(word in name for word in sys.argv[1:] or [""])]
    if sys.argv[1:] == ["alternatives"]:
        compare_with_what_people_do_today(MODELS["Deformable ResNet-18"]())
        return
    columns = "Nodes | Engines | Compile | In hooks | Calls | Without SDK | Wall time | Attributed"
    print(f"| Model | {columns} |\n|---{'|--:' * 8}|")
    for name in names:
        measure(name, MODELS[name]())


if __name__ == "__main__":
    main()
