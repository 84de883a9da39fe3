import base64
import time

import pytest

import trt_otel
from tests.export.backends import GrpcBackend, HttpBackend, values
from tests.export.jobs import compile_once, until
from trt_otel.export import health, messages, pipeline
from trt_otel.export.configure import shutdown
from trt_otel.records import Engine, Phase
from trt_otel.settings.standard_variables import SIGNALS

PROTOCOLS = {"http/protobuf": HttpBackend, "http/json": HttpBackend, "grpc": GrpcBackend}


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    monkeypatch.setenv("TRT_OTEL_DELIVERY_TIMEOUT", "30")


@pytest.mark.parametrize("compression", ["none", "GZIP", "deflate"])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_compilation_has_arrived_when_it_returns(make, monkeypatch, data, protocol, compression):
    backend = make(PROTOCOLS[protocol]).start()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", compression)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "X-Key = a%20b=, tenant=7")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "builds")
    trt_otel.configure(headers={"Tenant": "8"})
    compile_once()

    (span,) = backend.spans()
    assert values(span.attributes)["torchtrt.fallback.nodes.no_converter.aten.lgamma"] == 2
    assert backend.total("torchtrt.fallback.nodes") == 2
    assert [(sent["x-key"], sent["tenant"]) for _, sent in backend.attempts] == [("a b=", "8")] * 2
    assert {resource["service.name"] for resource in backend.resources()} == {"builds"}
    assert not data.exists()


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_mutual_tls(make, monkeypatch, tls, protocol):
    backend = make(PROTOCOLS[protocol], tls=tls).start()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", str(tls[0]))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CLIENT_KEY", str(tls[1]))
    untrusted = health.check()[0]
    assert not untrusted.ok and "certificate" in untrusted.detail.lower()

    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", str(tls[0]))
    trt_otel.configure()
    compile_once()
    assert (len(backend.spans()), backend.total()) == (1, 1)


@pytest.mark.parametrize("exempt", [False, True])
def test_the_proxy_variables_are_honoured(make, backend, monkeypatch, exempt):
    proxy = make().start()
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1" if exempt else "other.invalid")
    trt_otel.configure(endpoint=backend.url)
    compile_once()
    assert (len(backend.spans()), len(proxy.spans())) == ((1, 0) if exempt else (0, 1))


def test_configure_in_a_later_exit_handler_delivers_again(backend):
    trt_otel.configure(endpoint=backend.url)
    shutdown()
    trt_otel.configure(endpoint=backend.url)
    compile_once()
    assert (len(backend.spans()), backend.total()) == (1, 1)


def test_spans_join_traceparent(backend, monkeypatch):
    monkeypatch.setenv("TRACEPARENT", f" 00-{'AB' * 16}-{'cd' * 8}-01 ")
    trt_otel.configure(endpoint=backend.url)
    compile_once()
    (span,) = backend.spans()
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == ("ab" * 16, "cd" * 8)


def test_an_idle_process_repeats_its_totals(backend, monkeypatch):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "10")
    monkeypatch.setattr(pipeline, "_HEARTBEAT", 0)
    trt_otel.configure(endpoint=backend.url)
    compile_once()
    until(lambda: len(backend.requests) > 4)
    assert (len(backend.spans()), backend.total()) == (1, 1)


def test_credentials_are_sent_and_never_shown_or_stored(backend, monkeypatch, spool, warnings):
    basic = base64.b64encode(b"someone:pa/ssw0rd").decode()
    backend.answer = (401, {}, f"Basic {basic} pa/ssw0rd t0ken qu3ry\x1b[2J".encode())
    url = backend.url.replace("//", "//someone:pa%2Fssw0rd@") + "?key=qu3ry"
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=Bearer t0ken")
    monkeypatch.setenv("TRT_OTEL_PUSHGATEWAY", url.replace("qu3ry", "qu3ry&other=t0ken"))
    telemetry = trt_otel.configure()
    compile_once()

    assert all(headers["authorization"] == f"Basic {basic}" for _, headers in backend.attempts)
    assert all("?key=qu3ry" in path for path, _ in backend.attempts)
    stored = [path.read_text() for path in spool.glob("*.jsonl")]
    shown = repr((warnings(), telemetry.destinations, health.check(), stored))
    assert len(stored) == 3 and "HTTP 401" in shown
    for secret in (basic, "someone", "ssw0rd", "t0ken", "qu3ry", "x1b"):
        assert secret not in shown


@pytest.mark.parametrize(
    "answer",
    [
        (400, {}, b""),
        (500, {}, b""),
        (302, {"location": "/login"}, b""),
        (200, {"content-type": "text/html"}, b"<p>"),
    ],
)
def test_a_refusal_is_kept_and_not_retried(backend, spool, answer):
    backend.answer = answer
    trt_otel.configure(endpoint=backend.url)
    compile_once()
    shutdown()
    assert len(backend.attempts) == len(list(spool.iterdir())) == 2


@pytest.mark.parametrize("status", [429, 502, 503, 504])
def test_a_passing_failure_is_retried(backend, spool, status):
    backend.answer = (status, {}, b"")
    trt_otel.configure(endpoint=backend.url)
    compile_once()
    backend.answer = (200, {}, b"")
    shutdown()
    assert (len(backend.spans()), backend.total(), list(spool.iterdir())) == (1, 1, [])


@pytest.mark.parametrize("retry_after", ["600", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_retry_after_is_honoured_even_at_exit(backend, retry_after):
    backend.answer = (429, {"retry-after": retry_after}, b"")
    trt_otel.configure(endpoint=backend.url)
    compile_once()
    time.sleep(0.3)
    shutdown()
    assert len(backend.attempts) == 2


def test_a_partial_success_is_reported_and_not_sent_again(backend, monkeypatch, data, warnings):
    reply = messages.response_to(messages.empty("traces"))
    reply.partial_success.rejected_spans, reply.partial_success.error_message = 1, "too large"
    backend.answer = (200, {}, reply.SerializeToString())
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{backend.url}/v1/traces")
    trt_otel.configure()
    compile_once()
    shutdown()
    assert len(backend.attempts) == 1 and not (data / "undelivered").exists()
    assert "1 spans rejected: too large" in warnings()[0]


@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_warning_of_the_backend_is_shown_once(make, monkeypatch, warnings, protocol, signal):
    backend = make(PROTOCOLS[protocol]).start()
    for each in SIGNALS:
        monkeypatch.setenv(f"OTEL_{each.upper()}_EXPORTER", "otlp" if each == signal else "none")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    trt_otel.configure(protocol=protocol)
    reply = messages.response_to(messages.empty(signal))
    for words in ("upgrade", "too old: 1", "too old: 2"):
        backend.warning = reply.partial_success.error_message = words
        backend.answer = (200, {}, reply.SerializeToString())
        if protocol == "http/json":
            backend.answer = (200, {"content-type": "application/json"}, messages.to_line(reply))
        compile_once()
    said = [
        f"trt_otel: {backend.url} answered with a warning ({w})." for w in ("upgrade", "too old: 1")
    ]
    assert warnings() == said


@pytest.mark.parametrize(
    ("code", "retry_info", "retried"),
    [
        ("UNAVAILABLE", False, True),
        ("INVALID_ARGUMENT", False, False),
        ("RESOURCE_EXHAUSTED", False, False),
        ("RESOURCE_EXHAUSTED", True, True),
    ],
)
def test_grpc_retry_rules(make, code, retry_info, retried):
    import grpc
    from google.rpc import error_details_pb2, status_pb2

    status = status_pb2.Status()
    status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"nanos": 10**7}))
    trailers = (("grpc-status-details-bin", status.SerializeToString()),) if retry_info else ()
    backend = make(GrpcBackend).start()
    backend.refusal = (grpc.StatusCode[code], trailers)
    trt_otel.configure(endpoint=backend.url, protocol="grpc")
    compile_once()
    backend.refusal = None
    shutdown()
    assert (len(backend.spans()), backend.total()) == (retried, retried)


def test_a_trace_over_four_megabytes_goes_in_pieces(make, data):
    backend = make(GrpcBackend).start()
    trt_otel.configure(endpoint=backend.url, protocol="grpc")
    engine = Engine(id=0, operators=("x" * 2000,) * 100)
    compile_once(phases=(Phase(name="engine", start_ns=1, end_ns=2, engine=engine),) * 25)
    assert sum(request.ByteSize() for request in backend.requests) > 4 << 20
    assert (len(backend.spans()), len(backend.spans("torchtrt.engine"))) == (1, 25)
    assert not data.exists()


def test_health_tries_each_destination_and_sends_no_telemetry(backend, make, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "file,prometheus")
    monkeypatch.setenv("OTEL_EXPORTER_PROMETHEUS_PORT", str(backend.port))
    monkeypatch.setenv("TRT_OTEL_PUSHGATEWAY", make().url)
    assert [(result.ok, result.detail.partition(" (")[0]) for result in health.check()] == [
        (True, "it answers"),
        (False, "Address already in use"),
        (False, "Connection refused"),
        (True, "it can be written"),
        (True, "it can be written"),
    ]
    assert backend.resources() == []

    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "udp")
    result = health.check()[0]
    assert not result.ok and "OTEL_EXPORTER_OTLP_PROTOCOL" in result.detail
