"""An endpoint is sent the phases of a running compile as they finish, and never twice."""

import os
import signal

import pytest

import trt_otel
from tests.export.backends import Received
from tests.export.jobs import Compiling, finish, job, lines_in, program, start, until
from trt_otel.export.configure import shutdown
from trt_otel.storage.reading import read

EARLY = ["torchtrt.export", "torchtrt.lower.repair_input_as_output"]
LATE = ["torchtrt.compile", "torchtrt.lower", "torchtrt.lower.constant_fold"]


@pytest.fixture(autouse=True)
def _often(monkeypatch):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "20")
    monkeypatch.setenv("TRT_OTEL_DELIVERY_TIMEOUT", "20")


def names(received):
    return sorted(span.name for span in received.spans(None))


def tree(received):
    by_id = {span.span_id: span for span in received.spans(None)}
    assert len({span.trace_id for span in by_id.values()}) == 1
    return {s.name: by_id[s.parent_span_id].name for s in by_id.values() if s.parent_span_id}


WHOLE = {
    "torchtrt.export": "torchtrt.compile",
    "torchtrt.lower": "torchtrt.compile",
    "torchtrt.lower.repair_input_as_output": "torchtrt.lower",
    "torchtrt.lower.constant_fold": "torchtrt.lower",
}


def ticks(backend, count):
    before = len(backend.points("torchtrt.compile.elapsed"))
    until(lambda: len(backend.points("torchtrt.compile.elapsed")) > before + count)


def test_the_trace_grows_and_is_whole_at_the_end(backend, data, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "otlp,file")
    trt_otel.configure(endpoint=backend.url)
    compiling = Compiling()
    until(lambda: names(backend) == EARLY)
    ticks(backend, 3)
    assert (names(backend), lines_in(data)) == (EARLY, [])
    compiling.end()
    shutdown()
    assert (names(backend), tree(backend)) == (sorted(EARLY + LATE), WHOLE)
    in_the_file = Received.from_lines(lines_in(data, "traces-*")).spans(None)
    assert sorted(map(str, in_the_file)) == sorted(map(str, backend.spans(None)))


def test_what_is_sent_after_a_kill_completes_what_was_sent_before(backend):
    endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": backend.url}
    stuck = start(program("trt_otel.configure(); Compiling(); input()"), **endpoint)
    until(lambda: names(backend) == EARLY)
    os.kill(stuck.pid, signal.SIGKILL)
    finish(stuck)
    job("trt_otel.configure()", **endpoint)
    assert (names(backend), tree(backend)) == (sorted(EARLY + LATE), WHOLE)
    processes = {each["service.instance.id"] for each in backend.resources()}
    assert len(processes) == 2  # The dead one, and the one that counted its failure.


def test_spooled_phases_are_no_loss_while_it_runs_or_afterwards(make, data, spool):
    trt_otel.configure(endpoint=make().url, delivery_timeout=0.1)
    compiling = Compiling()
    until(lambda: list(spool.glob("traces-*.jsonl")))
    recording = read(data)
    assert (recording.losses, recording.latest[0].outcome) == ([], "running")
    compiling.end()
    recording = read(data)
    assert (recording.losses, len(recording.compilations[0].phases)) == ([], 2)


@pytest.mark.parametrize(
    "variable",
    [("OTEL_TRACES_SAMPLER", "always_off"), ("TRACEPARENT", f"00-{'1' * 32}-{'2' * 16}-00")],
)
def test_nothing_is_sent_of_a_trace_that_is_not_sampled(variable, backend, monkeypatch):
    monkeypatch.setenv(*variable)
    trt_otel.configure(endpoint=backend.url)
    compiling = Compiling()
    ticks(backend, 3)
    compiling.end()
    shutdown()
    assert names(backend) == []
