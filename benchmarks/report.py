"""Times `trt-otel report` on large recordings, in each format.

    python benchmarks/report.py [COMPILATIONS ...]

The target is 10,000 compilations in under 10 s and 300 MB, growing linearly. Writing the
recording through the real exporter takes much longer than any report of it.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from tests.recordings import write_compilations
from trt_otel.records import Compilation, Engine, Fallback, Partition, Phase, Section

FORMATS = ("text", "json", "markdown", "html")
SIZES = (2_500, 5_000, 10_000)
PER_PROCESS = 10
MODELS = 100
LOWERING_PASSES = 24
BUILDER_PHASES = 8


def compilation(index: int) -> Compilation:
    """One to four engines and 44 to 83 spans. No two have the same times, sizes or costs."""
    chance = random.Random(index)
    model = index // PER_PROCESS % MODELS
    file = f"/srv/models/model_{model}/modeling.py"
    now = start = (1_790_000_000 + 600 * index) * 10**9

    def phase(name: str, *children: Phase, **fields: Any) -> Phase:
        nonlocal now
        begin = children[0].start_ns if children else now
        now += chance.randrange(10**5, 10**9)
        return Phase(name=name, start_ns=begin, end_ns=now, children=children, **fields)

    def operators(count: int) -> tuple[str, ...]:
        return tuple(f"torch.ops.aten.op_{n}.default" for n in chance.sample(range(40), count))

    def locations(count: int) -> tuple[str, ...]:
        return tuple(f"{file}:{line}" for line in chance.sample(range(1, 200), count))

    engines = tuple(
        Engine(
            id=id,
            name=f"_run_on_acc_{2 * id}",
            node_count=chance.randrange(5, 500),
            size_bytes=chance.randrange(10**5, 10**9),
            input_shapes=(f"({chance.randrange(1, 64)}, 64, 56, 56)",),
            operators=operators(8),
            locations=locations(3),
        )
        for id in range(chance.randint(1, 4))
    )
    fallbacks = tuple(
        Fallback(
            operator=operator,
            reason=chance.choice(("no_converter", "converter_rejected", "block_too_small")),
            count=chance.randint(1, 9),
            input_dtypes=("float32", "float32"),
            input_shapes=(f"({chance.randrange(1, 64)}, 64, 56, 56)", "(64,)"),
            module_path=f"encoder.layers.{chance.randrange(24)}",
            file=file,
            line=chance.randrange(1, 200),
            locations=locations(2),
            boundaries=chance.randrange(8),
            boundary_bytes=chance.randrange(10**8),
        )
        for operator in operators(2 * len(engines) - 2)
    )
    nodes = sum(e.node_count for e in engines) + sum(f.count for f in fallbacks)
    partition = Partition(
        partitioner="fast", node_count=nodes, engine_count=len(engines), fallbacks=fallbacks
    )
    phases = (
        *map(phase, ("export", "decompose", "unlift")),
        phase("lower", *(phase("lower", step=f"pass_{n}") for n in range(LOWERING_PASSES))),
        phase("support"),
        phase("partition", partition=partition),
        *(
            phase(
                "engine",
                phase("prepare"),
                phase(
                    "convert", slowest_converters=tuple((o, chance.random()) for o in operators(5))
                ),
                phase("build", *(phase("build", step=f"Step {n}") for n in range(BUILDER_PHASES))),
                phase("cleanup"),
                engine=engine,
            )
            for engine in engines
        ),
    )
    cuts = [
        Section(placement="pytorch", node_count=f.count, operator=f.operator) for f in fallbacks
    ]
    return Compilation(
        model_name=f"model-{model}",
        frontend="export",
        outcome="partial" if fallbacks else "full",
        start_ns=start,
        end_ns=now + 10**8,
        node_count=nodes,
        fallbacks=fallbacks,
        engines=engines,
        sections=(
            *(
                Section(placement="tensorrt", node_count=e.node_count, engine_id=e.id)
                for e in engines
            ),
            *cuts,
        ),
        flops_coverage=chance.random(),
        phases=phases,
        peak_memory_bytes=chance.randrange(10**9, 10**10),
        file=file,
        line=300,
        gpu="NVIDIA H100 80GB HBM3",
        versions={"torch": "2.14.1", "torch_tensorrt": "2.14.0", "tensorrt": "10.16.1"},
        settings={"min_block_size": "3", "enabled_precisions": "{f16, f32}"},
    )


def measure(folder: Path, format: str) -> tuple[float, float, float]:
    """The wall seconds, CPU seconds and peak megabytes of a fresh process."""
    command = [sys.executable, "-m", "trt_otel", "report", str(folder), "--format", format]
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak


def main() -> None:
    print("| Compilations | Spans | Input | Format | Wall | CPU | Peak memory |")
    print("|--:|--:|--:|---|--:|--:|--:|")
    written = spans = 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size in sorted(map(int, sys.argv[1:])) or SIZES:
            for first in range(written, size, PER_PROCESS):
                batch = [compilation(n) for n in range(first, min(first + PER_PROCESS, size))]
                spans += sum(1 + sum(len(list(p.walk())) for p in c.phases) for c in batch)
                write_compilations(batch, folder)
            written = size
            megabytes = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
            for format in FORMATS:
                wall, cpu, peak = measure(folder, format)
                print(
                    f"| {size:,} | {spans:,} | {megabytes:.0f} MB | {format} "
                    f"| {wall:.1f} s | {cpu:.1f} s | {peak:.0f} MB |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
