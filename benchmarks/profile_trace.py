"""Times `trt-otel profile` on large traces, and measures its peak memory.

    python benchmarks/profile_trace.py [--megabytes 500]

Each trace is a real one from an H200, repeated in time until it has the size. The targets are 30 s
and 2 GB for 500 MB.
"""

import argparse
import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRACES = Path(__file__).parent.parent / "tests" / "profile" / "traces"
SOURCES = {"kernels": "resnet18_add_excluded", "Python stacks": "eager_backbone-torch_compile"}
STEPS = 5  # In each source.
PERIOD_US = 1_000_000  # Longer than any source, and more than its correlations.


def write_trace(source, path, megabytes):
    """Returns the number of calls in it. The text stays as the profiler laid it out."""
    text = gzip.decompress((TRACES / f"{source}.json.gz").read_bytes()).decode()
    head, _, rest = text.partition('"traceEvents": [')
    pieces = re.split(r'(?:(?<="ts": )|(?<="correlation": ))(\d+)', rest[: rest.rindex("]")])
    numbers = [int(number) for number in pieces[1::2]]
    copies = 0
    with path.open("w") as file:
        file.write(head + '"traceEvents": [')
        while file.tell() < megabytes * 1e6:
            pieces[1::2] = [str(number + copies * PERIOD_US) for number in numbers]
            file.write("," * bool(copies) + "".join(pieces))
            copies += 1
        file.write("]}")
    return copies * STEPS


def measure(source, path):
    recording = TRACES / f"{source}.jsonl.gz"
    command = ["-m", "trt_otel", "profile", path, "--recording", recording, "--format", "json"]
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    return json.loads(output), seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=500)
    megabytes = parser.parse_args().megabytes
    expected = json.loads((TRACES / "measured.json").read_text())
    print("| Mostly | Size | Calls | Time | CPU time | Peak memory |\n|---|--:|--:|--:|--:|--:|")
    for label, source in SOURCES.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "trace.json")
            calls = write_trace(source, path, megabytes)
            profile, seconds, cpu_seconds, peak = measure(source, path)
            size = path.stat().st_size
        assert profile["calls"] == calls
        assert abs(profile["gpu_ms"] / expected[source]["gpu_ms"] - 1) < 0.05
        print(
            f"| {label} | {size / 1e6:.0f} MB | {calls:,} | {seconds:.1f} s | {cpu_seconds:.1f} s "
            f"| {peak / 1e6:,.0f} MB |"
        )


if __name__ == "__main__":
    main()
