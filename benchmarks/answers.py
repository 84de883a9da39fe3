"""Which stock models give another answer, and what comparing costs.

`python -m benchmarks.answers models` or `python -m benchmarks.answers cost`.
"""

import contextlib
import dataclasses
import functools
import itertools
import logging
import os
import statistics
import sys
import time
from collections.abc import Iterator

import trt_otel
from benchmarks.workloads import MODELS, instrumented
from tests.answers import stock_models
from trt_otel.nogpu import mode

WRONG = 1e-3


def models() -> None:
    """The error is measured apart from trt_otel, and hazards are listed as they were recorded."""
    assert mode.current
    mode.current = dataclasses.replace(mode.current, build=False)
    print(
        "| Model | Front end | Padding | Error | Hazards | Comparison |\n|---|---|---|--:|---|---|"
    )
    for name, frontend in itertools.product(stock_models.NAMES, ("torch.compile", "export")):
        for padding in ("right", "left") if name in stock_models.TAKES_TEXT else ("",):
            graphs: list[trt_otel.Compilation] = []
            with trt_otel.on_compilation(graphs.append):
                error = stock_models.largest_error(name, frontend, padding)
            run = trt_otel.ModelRun.of(graphs)
            found = ", ".join(h.key + " (confirmed)" * h.confirmed for h in run.hazards)
            missed = "MISSED" * (not error <= WRONG and not found)
            result = run.verification.result if run.verification else ""
            cells = (name, frontend, padding, f"{error:.2g}", found or missed, result)
            print(f"| {' | '.join(cells)} |", flush=True)


def cost() -> None:
    """The median of three compiles, and of the time that they spent on the comparison."""
    from trt_otel.hooks import answers

    real_tensors, spent = answers.real_tensors, []

    @contextlib.contextmanager
    def timed() -> Iterator[None]:
        start = time.perf_counter()
        with real_tensors():
            yield
        spent[-1] += time.perf_counter() - start

    answers.real_tensors = timed  # Every part of the comparison runs inside it.
    workloads = {name: make for name, make in MODELS.items() if "nodes" not in name}
    workloads["The small BERT, which is wrong"] = lambda: functools.partial(
        stock_models.largest_error, "BERT", "torch.compile", "right"
    )
    print("| Model | Compile | Of that, comparing | Result |\n|---|--:|--:|---|")
    for name, make in workloads.items():
        compile_it, graphs = make(), []
        spent.clear()
        with trt_otel.on_compilation(graphs.append):
            for _ in range(3):
                spent.append(0.0)
                compile_it()
        whole, ours = statistics.median(g.seconds for g in graphs), statistics.median(spent)
        print(f"| {name} | {whole:.1f} s | {ours:.2f} s | {graphs[0].verification.result} |")


if __name__ == "__main__":
    os.environ["TRT_OTEL_VERIFY"] = "1"
    logging.getLogger("trt_otel").setLevel(logging.ERROR)
    with instrumented():
        {"models": models, "cost": cost}[sys.argv[1]]()
