"""Stands for compile jobs: it publishes records, so it needs no torch."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import replace
from pathlib import Path

import trt_otel
from trt_otel.records import Compilation, Engine, Fallback, Phase, Progress
from trt_otel.runtime import events
from trt_otel.runtime.phase_timeline import PhaseTimeline

ROOT = Path(__file__).parents[2]
RUN = [sys.executable, "-m", "trt_otel", "run"]
IMPORT = "try:\n    import torch_tensorrt\nexcept ImportError:\n    pass\n"
PRELUDE = """\
import os, signal, sys, time
import trt_otel
from tests.export.jobs import Compiling, compile_once
"""


def record(model="net", **fields):
    end = time.time_ns()
    start = end - 300_000_000
    engine = Engine(id=0, node_count=8)
    defaults = {
        "frontend": "export",
        "outcome": "partial",
        "node_count": 10,
        "fallbacks": (Fallback(operator="aten.lgamma", reason="no_converter", count=2),),
        "engines": (engine,),
        "phases": (Phase(name="engine", start_ns=start, end_ns=end, engine=engine),),
    }
    return Compilation(model_name=model, start_ns=start, end_ns=end, **defaults | fields)


def compile_once(model="net", **fields):
    events.publish(record(model, **fields))


class Compiling:
    """A compilation that has started, and has finished its export and one pass."""

    dry_run, call_id = False, ""

    def __init__(self, model="net"):
        self.model, self.timeline = model, PhaseTimeline()
        events.start(self)
        self.timeline.on_open = lambda: events.advance(self)
        self.timeline.close(self.timeline.open("export"))
        self.timeline.open("lower")
        self.timeline.close(self.timeline.open("lower", "repair_input_as_output"))
        self.timeline.open("lower", "constant_fold")

    def progress(self):
        elapsed = (self.timeline.now() - self.timeline.start_ns) / 1e9
        return Progress(model_name=self.model, phase="lower", elapsed_seconds=elapsed)

    def outline(self):
        times = {"start_ns": self.timeline.start_ns, "end_ns": self.timeline.now()}
        known = {"frontend": "export", "outcome": "running", "file": "build.py", "line": 7}
        return Compilation(model_name=self.model, **known, **times)

    def end(self):
        self.timeline.close(self.timeline.phases[-1])
        phases = tuple(phase.freeze(0, "") for phase in self.timeline.phases)
        events.end(self, replace(self.outline(), outcome="empty", node_count=0, phases=phases))


def work():
    """A worker's task: enough graphs to use up the time that it may wait for a distant backend."""
    trt_otel.configure()
    for _ in range(16):
        compile_once()


def cache_bytecode(monkeypatch, folder):
    """Where writing it is turned off, compiling the SDK's source is most of a job's time."""
    if os.environ.get("PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE")
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(folder / "bytecode"))


def program(code):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]


def start(command, **variables):
    path = os.pathsep.join(filter(None, (variables.get("PYTHONPATH"), str(ROOT))))
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    variables = os.environ | variables | {"PYTHONPATH": path}
    return subprocess.Popen(list(map(str, command)), env=variables, text=True, **pipes)


def finish(process, timeout=120):
    with process:
        try:
            output = process.communicate(timeout=timeout)
        finally:
            process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, *output)


def job(code, **variables):
    return finish(start(program(code), **variables))


def until(condition, timeout=20):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        time.sleep(0.02)
    return result


def lines_in(folder, pattern="*"):
    paths = sorted(Path(folder).glob(f"{pattern}.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]
