"""Stands for compile jobs: it publishes records, so it needs no torch."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import trt_otel
from trt_otel.records import Compilation, Engine, Fallback, Phase
from trt_otel.runtime import events

ROOT = Path(__file__).parents[2]
PRELUDE = """\
import os, signal, sys, time
import trt_otel
from tests.export.jobs import compile_once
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
