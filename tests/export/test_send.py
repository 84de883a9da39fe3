import gzip
import signal
import sys

import pytest

import trt_otel
from tests.export.jobs import compile_once, finish, program, start, until
from trt_otel.cli.main import main
from trt_otel.export import messages, resend
from trt_otel.export.configure import shutdown

SEND = [sys.executable, "-m", "trt_otel", "send"]


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(resend, "_PAUSES", (0, 0))


@pytest.fixture(params=["recorded", "spooled"])
def waiting(request, backend, monkeypatch):
    """Three compilations on disk, and the variables that name a working backend."""
    backend.answer = (401, {}, b"")
    if request.param == "recorded":
        trt_otel.configure()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    monkeypatch.setenv("TRT_OTEL_PUSHGATEWAY", backend.url)
    if request.param == "spooled":
        trt_otel.configure(delivery_timeout=30)
    for _ in range(3):
        compile_once()
    shutdown()
    backend.answer = (200, {}, b"")
    backend.attempts.clear()
    return request.param


def arrived(backend):
    return len(backend.spans()), backend.total(), backend.pushed_total()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.jsonl")}


def test_everything_is_sent_once_however_often_it_is_asked(waiting, backend, data):
    before = contents(data)
    assert main(["send"]) == 0
    attempts = len(backend.attempts)
    assert main(["send", str(data)]) == 0
    assert (arrived(backend), len(backend.attempts)) == ((3, 3, 3), attempts)
    assert contents(data) == (before if waiting == "recorded" else {})


def test_two_senders_at_once_and_one_that_is_killed(waiting, backend):
    backend.delay = 600
    killed = start(SEND)
    until(lambda: backend.attempts)
    others = [start(SEND), start(SEND)]
    backend.delay = 0.02
    killed.kill()
    assert [finish(sender).returncode for sender in (killed, *others)] == [-signal.SIGKILL, 0, 0]
    assert arrived(backend) == (3, 3, 3)


@pytest.mark.parametrize(
    ("answer", "said"),
    [((400, {}, b"too old sample"), "turned down as too old"), ((503, {}, b""), "unavailable")],
)
def test_what_is_not_taken_is_named_and_kept(waiting, backend, data, capsys, answer, said):
    backend.answer, before = answer, contents(data)
    assert main(["send"]) == 1
    assert said in capsys.readouterr().err and contents(data) == before
    backend.answer = (200, {}, b"")
    assert (main(["send"]), arrived(backend)) == (0, (3, 3, 3))


def test_a_partial_success_is_reported_kept_and_not_sent_again(waiting, backend, data, capsys):
    reply = messages.response_to(messages.empty("traces"))
    reply.partial_success.rejected_spans, reply.partial_success.error_message = 1, "too old"
    backend.answer = (200, {}, reply.SerializeToString())
    assert main(["send"]) == 1
    assert "partly turned down as too old" in capsys.readouterr().err
    assert (main(["send"]), arrived(backend)) == (0, (3, 3, 3))
    assert list(data.rglob("traces-*"))


@pytest.mark.parametrize(("words", "code"), [("please upgrade", 0), ("timestamp too old", 1)])
def test_a_warning_is_shown_and_its_request_kept(waiting, backend, data, capsys, words, code):
    reply = messages.response_to(messages.empty("metrics"))
    reply.partial_success.error_message = words
    backend.answer = (200, {}, reply.SerializeToString())
    assert main(["send"]) == code
    assert words in capsys.readouterr().err and list(data.rglob("metrics-*"))
    assert (main(["send"]), arrived(backend)) == (0, (3, 3, 3))


def test_an_old_recording_is_not_pushed_if_its_process_was_counted(backend, monkeypatch):
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "file")
    monkeypatch.setenv("TRT_OTEL_PUSHGATEWAY", backend.url)
    trt_otel.configure(delivery_timeout=30)
    compile_once()
    shutdown()
    backend.groups.clear()
    monkeypatch.setattr(resend, "PROCESS_MEMORY", 0)
    assert (main(["send"]), backend.pushed_total()) == (0, 0)


@pytest.mark.parametrize("waiting", ["spooled"], indirect=True)
def test_spooled_metrics_keep_to_their_route(waiting, backend, monkeypatch, capsys):
    monkeypatch.delenv("TRT_OTEL_PUSHGATEWAY")
    assert (main(["send"]), arrived(backend)) == (1, (3, 3, 0))
    assert "set TRT_OTEL_PUSHGATEWAY" in capsys.readouterr().err


@pytest.mark.parametrize("waiting", ["spooled"], indirect=True)
def test_old_snapshots(waiting, backend, monkeypatch, spool, capsys):
    monkeypatch.setattr(resend, "PROCESS_MEMORY", 0)
    monkeypatch.setattr(resend, "LATENESS", 0)
    assert (main(["send"]), arrived(backend)) == (1, (3, 3, 0))
    said = capsys.readouterr()
    assert "may drop" in said.out and "counted again" in said.err
    assert list(spool.glob("metrics-*.unconfirmed")), "it can still go straight to Prometheus"


@pytest.mark.parametrize("waiting", ["recorded"], indirect=True)
def test_bad_lines_are_named_and_a_copy_is_not_sent_twice(waiting, backend, data, capsys):
    (traces,) = data.glob("traces-*")
    whole = traces.read_bytes()
    (data / "copy.jsonl.gz").write_bytes(gzip.compress(whole.replace(b"\n", b"\r\n")))
    traces.write_bytes(b'{"resourceSpans":[7]}\n' + whole + whole[:50])
    assert (main(["send"]), arrived(backend)) == (1, (3, 3, 3))
    errors = capsys.readouterr().err
    assert f"{traces}:1: it is not valid OTLP" in errors and f"{traces}:5: torn" in errors


def test_a_running_process_keeps_its_files_until_it_ends(backend, monkeypatch, spool, capsys):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    backend.answer = (401, {}, b"")
    code = "trt_otel.configure(delivery_timeout=30); compile_once(); print(flush=True); input()"
    with start(program(code)) as process:
        process.stdout.readline()
        backend.answer = (200, {}, b"")
        assert (main(["send"]), arrived(backend)) == (0, (0, 0, 0))
        assert "running process" in capsys.readouterr().out
        process.kill()
    assert (main(["send"]), arrived(backend)) == (0, (1, 1, 0))
    assert [path.name for path in spool.iterdir()] == [".trt-otel-sent"]


@pytest.mark.parametrize("waiting", ["recorded"], indirect=True)
@pytest.mark.parametrize(
    "start", [b"HTTP/1.1 200 OK\r\nx-slow: ", b"HTTP/1.0 200 OK\r\ncontent-length: 9999\r\n\r\n"]
)
def test_a_server_that_drips_bytes_is_given_up_on(waiting, backend, monkeypatch, capsys, start):
    monkeypatch.delenv("TRT_OTEL_PUSHGATEWAY")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.1")
    backend.drips = start
    assert main(["send"]) == 1
    assert "no answer in time" in capsys.readouterr().err


def test_bad_usage(backend, monkeypatch, tmp_path, capsys):
    assert main(["send"]) == 2
    assert "OTEL_EXPORTER_OTLP_ENDPOINT" in capsys.readouterr().err
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    assert main(["send", "missing"]) == 2
    assert "missing does not exist" in capsys.readouterr().err
    (tmp_path / "notes.txt").write_text("hello\n")
    assert main(["send", "notes.txt"]) == 2
    (tmp_path / "big.json").write_bytes(b'{"resourceSpans":[' + b"{}," * 1_100_000 + b"{}]}")
    assert (main(["send", "big.json"]), backend.attempts) == (2, [])
    assert main(["send"]) == 0
    assert "nothing to send" in capsys.readouterr().out
