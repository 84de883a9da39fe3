"""The recorded traces, and a way to sketch one for a case that they lack."""

import gzip
import json
from contextlib import contextmanager
from pathlib import Path

from trt_otel.profiling import summary, timeline, trace
from trt_otel.records import Compilation, Engine, Fallback
from trt_otel.records.model import ModelRun
from trt_otel.storage.reading import read

TRACES = Path(__file__).parent / "traces"
MEASURED = json.loads((TRACES / "measured.json").read_text())


def trace_of(name):
    return TRACES / f"{name}.json.gz"


def recording_of(name):
    return TRACES / f"{name}.jsonl.gz"


def text_of(name):
    return gzip.decompress(trace_of(name).read_bytes())


def analysed(name, **known):
    (model,) = read(recording_of(name)).latest
    return summary.analyse(timeline.of(trace.read(trace_of(name))), model, **known)


def row(profile, fragment):
    (found,) = (each for each in profile.pytorch if fragment in each.operator)
    return found


def fallback(name, reason="no_converter", **fields):
    return Fallback(operator=f"torch.ops.aten.{name}", reason=reason, count=1, **fields)


def model(*fallbacks, sites=(), engines=2, name="net"):
    compilation = Compilation(
        model_name=name,
        frontend="export",
        outcome="partial",
        start_ns=1,
        end_ns=2,
        node_count=20,
        fallbacks=fallbacks,
        engines=(Engine(),) * engines,
    )
    return ModelRun.of([compilation, *sites])


class Sketch:
    """One thread and one stream, in microseconds. A launch takes the host 10."""

    def __init__(self, folder):
        self.path = folder / "sketch.json"
        self.events = []
        self.thread = 1
        self.now = self.gpu_free = 0

    def _add(self, category, name, start, end, process=1, **args):
        thread = self.thread if process else 7
        event = {"ph": "X", "cat": category, "name": name, "pid": process, "tid": thread}
        self.events.append(event | {"ts": start, "dur": end - start, "args": args})

    @contextmanager
    def span(self, name, category="cpu_op", **args):
        start = self.now
        yield
        self._add(category, name, start, self.now, **args)

    def step(self):
        return self.span("ProfilerStep#1", "user_annotation")

    def frame(self, name):
        return self.span(name, "python_function")

    def launch(self, gpu, kernel="kernel", api="cudaLaunchKernel"):
        correlation = len(self.events) + 1
        with self.span(api, "cuda_runtime", correlation=correlation):
            self.now += 10
        start = max(self.now, self.gpu_free)
        self.gpu_free = start + gpu
        self._add("kernel", kernel, start, self.gpu_free, process=0, correlation=correlation)

    def synchronize(self):
        with self.span("cudaStreamSynchronize", "cuda_runtime"):
            self.now = max(self.now, self.gpu_free) + 1

    def operator(self, name, gpu=5, waits=False):
        with self.span(f"aten::{name}"):
            self.launch(gpu)
            if waits:
                self.synchronize()

    def engine(self, gpu=5):
        """A hand-over is 100: 60 before the next engine's launch, and 40 after this one's."""
        with self.span("tensorrt::execute_engine"):
            self.now += 60
            self.launch(gpu)
            self.now += 40

    def write(self):
        self.path.write_text(json.dumps({"traceEvents": self.events}))
        return self.path

    def profile(self, model=None, **known):
        return summary.analyse(timeline.of(trace.read(self.write())), model, **known)
