"""What delivery costs: `python -m benchmarks.delivery`, after `tests/stack/provision.sh`.

It replays the record of one real compile, so the compiler's own time is left out.
"""

import gc
import os
import pickle
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import trt_otel
from tests.stack.servers import Stack
from trt_otel.export.configure import shutdown
from trt_otel.launch.process import BOOTSTRAP
from trt_otel.runtime import events

COMPILE = """
import pickle, sys, trt_otel
trt_otel.enable_no_gpu()
trt_otel.instrument()
trt_otel.on_compilation(lambda record: sys.stdout.buffer.write(pickle.dumps(record)))
from tests.export.real_compile import build
build()
"""


def per_compilation(label, record, **destination):
    trt_otel.configure(**destination)
    walls, cpu = [], time.process_time()
    for _ in range(100):
        started = time.perf_counter()
        events.publish(record)
        walls.append(1000 * (time.perf_counter() - started))
        time.sleep(0.05)  # Lets the Collector forward it, as the next compile would.
    cpu = 1000 * (time.process_time() - cpu) / len(walls)
    shutdown()
    print(
        f"  {label:28} median {statistics.median(walls):5.1f} ms, least {min(walls):5.1f} ms, "
        f"first {walls[0]:5.1f} ms; CPU {cpu:4.1f} ms"
    )


def delivery(record, folder):
    print("Recording and delivering one compilation (target: 20 ms to a Collector)")
    with Stack(folder / "stack") as stack:
        stack.start(stack.collector, stack.prometheus, stack.jaeger)
        collector = stack.collector
        per_compilation("Collector, HTTP", record, endpoint=collector.url)
        per_compilation("Collector, gRPC", record, endpoint=collector.grpc_url, protocol="grpc")
    per_compilation("files", record)


def silent_endpoint(record):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        trt_otel.configure(endpoint=url, pushgateway=url)
        started, cpu = time.perf_counter(), time.process_time()
        for _ in range(100):
            events.publish(record)
        shutdown()
        wall, cpu = time.perf_counter() - started, time.process_time() - cpu
    print(
        f"Silent endpoint, 100 compilations: {wall - cpu:.2f} s idle (target: 2), {cpu:.2f} s CPU"
    )


def child_start():
    times = {"": [], BOOTSTRAP: []}
    for _ in range(30):
        for path, samples in times.items():
            started = time.perf_counter()
            subprocess.run([sys.executable, "-c", ""], env=os.environ | {"PYTHONPATH": path})
            samples.append(1000 * (time.perf_counter() - started))
    plain, launched = map(min, times.values())
    print(f"A child of `run` starts {launched - plain:.1f} ms later (target: 20), least of 30")


def memory(record, folder):
    with Stack(folder / "memory") as stack:
        stack.start(stack.collector)
        trt_otel.configure(endpoint=stack.collector.url)
        resident = []
        for count in (1, 10_000):
            for _ in range(count):
                events.publish(record)
            gc.collect()
            resident.append(psutil.Process().memory_info().rss / 1e6)
        shutdown()
    print(f"Resident memory grows {resident[1] - resident[0]:.1f} MB in 10,000 records (target: 5)")


def main():
    compiled = subprocess.run([sys.executable, "-c", COMPILE], capture_output=True, check=True)
    record = pickle.loads(compiled.stdout)
    print(f"The record has {1 + sum(1 for p in record.phases for _ in p.walk())} spans")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TRT_OTEL_DIR"] = os.path.join(folder, "data")
        memory(record, Path(folder))  # First, before other runs leave freed memory to reuse.
        delivery(record, Path(folder))
        silent_endpoint(record)
    child_start()


if __name__ == "__main__":
    main()
