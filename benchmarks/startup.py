"""Start-up times: `python -m benchmarks.startup`. Each is the least of 20 fresh processes."""

import subprocess
import sys
import time
from pathlib import Path

RUNS = 20
TIMED_IMPORT = (
    "import time; t = time.perf_counter(); import trt_otel; print(time.perf_counter() - t)"
)


def wall_seconds(*command: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    imports = [subprocess.check_output([sys.executable, "-c", TIMED_IMPORT]) for _ in range(RUNS)]
    command = str(Path(sys.executable).with_name("trt-otel"))
    print(f"import trt_otel: {min(map(float, imports)) * 1000:.1f} ms")
    fastest = min(wall_seconds(command, "--help") for _ in range(RUNS))
    print(f"trt-otel --help: {fastest * 1000:.0f} ms")


if __name__ == "__main__":
    main()
