"""What a graph costs as the model names add up, by every route: `python -m benchmarks.model_names`.

Each route has a process of its own, which publishes the record of one real compile under 500 names.
Its CPU time counts every thread, so delivery is in it, and the backend is not. With `real`, it
compiles 500 functions with `torch.compile` instead, with and without trt_otel.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import trt_otel
from trt_otel.records import UntracedSite
from trt_otel.runtime import events

# The graphs between which time is averaged. Metrics keep 100 names unless that cap is raised.
MARKS = (1, 25, 100, 300, 500)


def timed(step):
    """Prints the CPU milliseconds for a graph in each stretch, the last with a flush."""
    step(0)
    for start, end in pairwise(MARKS):
        cpu = time.process_time()
        for number in range(start, end):
            step(number)
        if end == MARKS[-1]:
            trt_otel.flush()
        print(f"{1000 * (time.process_time() - cpu) / (end - start):9.1f}", end="", flush=True)


def replay():
    record = pickle.loads(Path(os.environ["RECORD"]).read_bytes())
    if folder := os.environ.get("_TRT_OTEL_RECORDING"):
        from trt_otel.launch import instrumenting

        instrumenting.start(folder)  # As importing the compiler would.
    trt_otel.configure()
    timed(lambda number: events.publish(replace(record, model_name=f"model{number}")))


def sites():
    trt_otel.configure()
    site = {"model_name": "net", "reason": "graph_break", "file": "net.py"}
    timed(lambda line: events.publish(UntracedSite(line=line, time_ns=time.time_ns(), **site)))


def compile_functions():
    trt_otel.enable_no_gpu()
    import torch
    import torch_tensorrt  # noqa: F401

    if "WITHOUT" not in os.environ:
        trt_otel.configure()

    def step(number):
        scope = {"torch": torch, "__name__": "functions"}
        exec(f"def f{number}(x): return torch.lgamma(x.relu() + {number}) * 2", scope)
        torch.compile(scope[f"f{number}"], backend="tensorrt")(torch.rand(2, 8))

    timed(step)


def measure(label, job, folder, backend, launcher=(), **variables):
    data = Path(tempfile.mkdtemp(dir=folder))
    variables = os.environ | {"TRT_OTEL_DIR": str(data), "TMPDIR": str(data)} | variables
    command = [*launcher, sys.executable, "-m", __spec__.name, job.__name__]
    result = subprocess.run(command, env=variables, capture_output=True, text=True, check=True)
    size = backend.bytes + sum(path.stat().st_size for path in data.rglob("*") if path.is_file())
    print(f"{label:32}{result.stdout}{size / 1e6:9.1f}", flush=True)
    backend.bytes = 0
    backend.requests.clear()


def main(real):
    from benchmarks.delivery import COMPILE
    from tests.export.backends import HttpBackend
    from tests.stack.servers import free_port

    backend, down = HttpBackend().start(), HttpBackend()
    stretches = "".join(f"{f'{start + 1}-{end}':>9}" for start, end in pairwise(MARKS))
    print(f"{'CPU ms for each of the graphs':32}{stretches}{'MB':>9}")
    with tempfile.TemporaryDirectory() as folder:
        if real:
            os.environ["TRT_OTEL_NO_GPU_BUILD"] = "0"
            measure("torch.compile alone", compile_functions, folder, backend, WITHOUT="1")
            measure("with trt_otel, to files", compile_functions, folder, backend)
            return
        compiled = subprocess.run([sys.executable, "-c", COMPILE], capture_output=True, check=True)
        os.environ["RECORD"] = os.path.join(folder, "record")
        Path(os.environ["RECORD"]).write_bytes(compiled.stdout)
        otlp = {"OTEL_EXPORTER_OTLP_ENDPOINT": backend.url}
        for label, variables in {
            "files": {},
            "files, with room for 500 names": {"TRT_OTEL_MAX_MODELS": "500"},
            "OTLP": otlp,
            "OTLP, as deltas": otlp
            | {"OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": "delta"},
            "the spool": {"OTEL_EXPORTER_OTLP_ENDPOINT": down.url},
            "Pushgateway": {"TRT_OTEL_PUSHGATEWAY": backend.url},
            "scrape": {
                "OTEL_METRICS_EXPORTER": "prometheus",
                "OTEL_EXPORTER_PROMETHEUS_PORT": str(free_port()),
            },
        }.items():
            measure(label, replay, folder, backend, **variables)
        run = (sys.executable, "-m", "trt_otel", "run", "--")
        measure("files, under `trt-otel run`", replay, folder, backend, run)
        measure("untraced sites, to files", sites, folder, backend)
        measure("untraced sites, by OTLP", sites, folder, backend, **otlp)
    backend.stop()


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (replay, sites, compile_functions)}
    asked = "".join(sys.argv[1:])
    jobs[asked]() if asked in jobs else main(real=asked == "real")
