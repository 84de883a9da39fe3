"""A folder that lacks some of a process's traces never passes for a whole recording."""

import errno
from dataclasses import replace

import pytest

import trt_otel
from tests.export.jobs import compile_once
from trt_otel.cli.main import main
from trt_otel.export import disk, resend
from trt_otel.export.configure import shutdown
from trt_otel.settings import routes
from trt_otel.storage.reading import read

TAKES, REFUSES = (200, {}, b""), (401, {}, b"")


@pytest.fixture(autouse=True)
def _refusing(backend, monkeypatch):
    backend.answer = REFUSES
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "none")
    monkeypatch.setenv("TRT_OTEL_DELIVERY_TIMEOUT", "30")
    monkeypatch.setattr(resend, "_PAUSES", (0, 0))


def good():
    compile_once("good", outcome="full", fallbacks=())


def overflow(monkeypatch):
    """One process's only trace is dropped by the next process."""
    load = routes.load
    monkeypatch.setattr(routes, "load", lambda *a, **k: replace(load(*a, **k), spool_bytes=20_000))
    trt_otel.configure()
    compile_once("regressed")
    shutdown()
    trt_otel.configure()
    for _ in range(20):
        good()
    shutdown()


def test_a_whole_spool_is_judged(data):
    trt_otel.configure()
    good()
    shutdown()
    assert main(["check", str(data)]) == 0


def test_a_spool_that_dropped_traces_is_refused_until_it_is_sent(
    backend, monkeypatch, data, spool, capsys
):
    overflow(monkeypatch)
    assert {graph.model_name for graph in read(data).compilations} == {"good"}
    assert main(["send"]) == 1
    assert (main(["check", str(data)]), main(["diff", str(spool), str(spool)])) == (2, 2)
    assert main(["report", str(data)]) == 0
    assert "may be incomplete" in " ".join(capsys.readouterr().out.split())
    backend.answer = TAKES
    assert (main(["send"]), read(data).losses) == (0, [])


def test_a_drop_is_no_loss_where_files_have_every_trace(monkeypatch, data, spool):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "otlp,file")
    overflow(monkeypatch)
    assert read(spool).losses and not read(data).losses


@pytest.mark.parametrize("answers", [(TAKES, REFUSES), (REFUSES, TAKES)])
def test_a_spool_lacks_what_was_delivered(backend, data, answers):
    trt_otel.configure()
    for backend.answer in answers:
        good()
    assert main(["check", str(data)]) == 2


def test_the_mark_goes_with_the_last_trace_of_a_process_that_recovers(backend, data):
    trt_otel.configure()
    for backend.answer in (TAKES, (503, {}, b"")):
        good()
    assert read(data).losses
    backend.answer = TAKES
    trt_otel.flush()
    assert not read(data).losses


def test_a_spool_lacks_what_send_took_from_it(backend, data, spool):
    trt_otel.configure()
    compile_once("regressed")
    good()
    shutdown()
    backend.answer = TAKES
    assert main(["send", str(min(spool.glob("*.jsonl")))]) == 0
    assert main(["check", str(data)]) == 2


def test_a_spool_lacks_what_a_full_disk_refused(monkeypatch, data):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    trt_otel.configure()
    good()
    monkeypatch.setattr(disk, "replace", full)
    compile_once("regressed")
    shutdown()
    assert main(["check", str(data)]) == 2


@pytest.mark.parametrize("exporter", ["file", "otlp"])
def test_files_lack_what_was_not_sampled(monkeypatch, data, exporter):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", exporter)
    trt_otel.configure()
    good()
    monkeypatch.setenv("TRACEPARENT", f"00-{'a' * 32}-{'b' * 16}-00")
    compile_once("regressed")
    assert main(["check", str(data)]) == 2
