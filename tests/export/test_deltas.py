import grpc
import pytest

import trt_otel
from tests.export.backends import GrpcBackend, Received, amount
from tests.export.jobs import compile_once, lines_in, until
from trt_otel.cli.main import main
from trt_otel.export import pipeline, resend
from trt_otel.export.configure import shutdown
from trt_otel.export.messages import CUMULATIVE, DELTA


@pytest.fixture(autouse=True)
def _deltas(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "Delta")
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    monkeypatch.setenv("TRT_OTEL_DELIVERY_TIMEOUT", "30")
    monkeypatch.setattr(resend, "_PAUSES", (0, 0))


def counted(backend):
    """What a backend that adds deltas up would have."""
    names = ("torchtrt.compilations", "torchtrt.compile.duration")
    assert {kind for name in names for kind, _ in backend.points(name)} <= {DELTA}
    (count,) = {sum(amount(point) for _, point in backend.points(name)) for name in names}
    return count


def test_otlp_gets_each_count_once_and_the_other_routes_get_totals(backend, monkeypatch, data):
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "otlp,file")
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "5")
    monkeypatch.setattr(pipeline, "_HEARTBEAT", 0)
    trt_otel.configure(endpoint=backend.url, pushgateway=backend.url)
    for _ in range(3):
        compile_once()
    until(lambda: len(backend.attempts) > 10)
    shutdown()

    assert (counted(backend), backend.pushed_total()) == (3, 3)
    first, second, _ = (point for _, point in backend.points())
    assert first.time_unix_nano <= second.start_time_unix_nano < second.time_unix_nano
    kind, last = Received.from_lines(lines_in(data)).points()[-1]
    assert (kind, last.as_int) == (CUMULATIVE, 3)


@pytest.mark.parametrize("trouble", ["refusing", 401, 503])
def test_what_surely_did_not_arrive_is_sent_later_once(make, monkeypatch, spool, trouble):
    backend = make() if trouble == "refusing" else make().start()
    backend.answer = (trouble, {}, b"")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    trt_otel.configure()
    for _ in range(3):
        compile_once()
    shutdown()
    assert main(["send"]) == 1 and len(lines_in(spool)) == 3
    backend.answer = (200, {}, b"")
    if trouble == "refusing":
        backend.start()
    assert (main(["send"]), main(["send"]), counted(backend)) == (0, 0, 3)


def test_what_may_have_arrived_is_kept_and_sent_only_by_name(backend, monkeypatch, spool, capsys):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    trt_otel.configure()
    backend.hangs_up = True
    compile_once()
    backend.hangs_up = False
    compile_once()
    shutdown()
    assert (main(["send"]), counted(backend)) == (0, 2)
    assert "may have been counted" in capsys.readouterr().out
    (kept,) = spool.glob("*.unconfirmed")
    assert (main(["send", str(kept)]), counted(backend), kept.exists()) == (0, 3, False)


@pytest.mark.parametrize(
    "answer",
    [
        (400, {}, b"one sample was invalid"),
        (500, {}, b""),
        (502, {}, b""),
        (503, {}, b"upstream disconnect/reset before headers"),
        (504, {}, b""),
        (524, {}, b""),
        (200, {"content-type": "text/html"}, b"OK"),
    ],
    ids=lambda answer: answer[0],
)
@pytest.mark.parametrize("source", ["live", "spooled", "recorded"])
def test_an_answer_that_leaves_a_doubt_is_the_last_attempt(backend, monkeypatch, source, answer):
    backend.answer = answer if source == "live" else (401, {}, b"")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "" if source == "recorded" else backend.url)
    trt_otel.configure()
    compile_once()
    shutdown()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    for backend.answer in (answer, (200, {}, b"")):
        main(["send"])
    assert len(backend.attempts) == 1 + (source == "spooled")


def test_a_proxy_that_hangs_up_may_have_passed_it_on(make, backend, monkeypatch, spool, warnings):
    proxy = make().start()
    proxy.hangs_up = True
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "other.invalid")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    trt_otel.configure()
    compile_once()
    shutdown()
    assert (counted(proxy), [path.suffix for path in spool.iterdir()]) == (1, [".unconfirmed"])
    assert "not sent again" in warnings()[-1]


@pytest.mark.parametrize(
    ("code", "excuse", "suffix"),
    [
        (None, "", ".jsonl"),
        ("UNAVAILABLE", "the queue is full", ".jsonl"),
        ("UNAUTHENTICATED", "", ".jsonl"),
        ("UNAVAILABLE", "Received http2 header with status: 502", ".unconfirmed"),
        ("UNAVAILABLE", "ping timeout", ".unconfirmed"),
        ("DEADLINE_EXCEEDED", "", ".unconfirmed"),
        ("DATA_LOSS", "", ".unconfirmed"),
        ("INTERNAL", "", ".unconfirmed"),
    ],
)
def test_over_grpc(make, monkeypatch, spool, code, excuse, suffix):
    backend = make(GrpcBackend)
    backend.excuse = excuse
    if code:
        backend.start().refusal = (grpc.StatusCode[code], ())
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    trt_otel.configure(protocol="grpc")
    compile_once()
    shutdown()
    assert [path.suffix for path in spool.iterdir()] == [suffix]


def test_a_request_that_is_under_way_at_exit_is_not_left_for_send(backend, spool):
    backend.delay = 600
    trt_otel.configure(endpoint=backend.url, delivery_timeout=0)
    compile_once()
    until(lambda: backend.attempts)
    compile_once()
    shutdown()
    assert sorted(path.suffix for path in spool.glob("metrics-*")) == [".jsonl", ".unconfirmed"]


@pytest.mark.parametrize("hangs_up", [False, True])
def test_send_turns_a_recording_into_deltas(backend, monkeypatch, hangs_up):
    trt_otel.configure()
    for model in ("a", "b", "a", "a"):
        compile_once(model)
    shutdown()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    backend.hangs_up = hangs_up
    assert main(["send"]) == int(hangs_up)
    backend.hangs_up = False
    assert (main(["send"]), counted(backend)) == (0, 4)


def test_send_does_not_repeat_what_the_job_delivered_itself(backend, monkeypatch, capsys):
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "otlp,file")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    trt_otel.configure()
    compile_once()
    shutdown()
    assert (main(["send"]), counted(backend)) == (0, 1)
    assert "exported its own metrics" in capsys.readouterr().out


@pytest.mark.parametrize("source", ["spooled", "recorded"])
def test_what_cannot_be_marked_as_sent_is_not_sent(backend, monkeypatch, data, capsys, source):
    backend.answer = (401, {}, b"")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "" if source == "recorded" else backend.url)
    trt_otel.configure()
    compile_once()
    shutdown()
    (file,) = data.rglob("*.jsonl")
    for in_the_way in (file.with_suffix(".unconfirmed"), file.with_name(".trt-otel-sent")):
        in_the_way.mkdir()
    backend.answer = (200, {}, b"")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    assert (main(["send"]), counted(backend)) == (1, 0)
    assert "cannot be written" in capsys.readouterr().err
