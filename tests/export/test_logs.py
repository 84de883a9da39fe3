import time

import pytest

import trt_otel
from tests.export.backends import GrpcBackend, HttpBackend, Received, values
from tests.export.jobs import compile_once, job, lines_in
from trt_otel.cli.main import main
from trt_otel.export.configure import shutdown
from trt_otel.records import Failure, Hazard, UntracedSite
from trt_otel.runtime import events

NAMES = ["torchtrt.fallback", "torchtrt.untraced", "torchtrt.failure"]


def one_of_each():
    compile_once()
    site = {"reason": "graph_break", "cause": "print", "file": "net.py", "line": 7}
    events.publish(UntracedSite(model_name="net", time_ns=time.time_ns(), **site))
    failure = Failure(error_type="RuntimeError", category="converter", message="no\nway")
    compile_once(outcome="failed", failure=failure, fallbacks=())


def names(received):
    return [values(record.attributes)["event.name"] for record in received.logs()]


@pytest.mark.parametrize(
    ("kind", "protocol"), [(HttpBackend, "http"), (HttpBackend, "http/json"), (GrpcBackend, "grpc")]
)
def test_each_fallback_site_and_failure_is_one_record_in_its_trace(
    make, monkeypatch, kind, protocol
):
    backend = make(kind).start()
    monkeypatch.setenv("OTEL_LOGS_EXPORTER", "otlp")
    trt_otel.configure(endpoint=backend.url, protocol=protocol, delivery_timeout=30)
    one_of_each()

    assert names(backend) == NAMES
    fallback, site, failure = records = backend.logs()
    spans = [backend.spans()[0], *backend.spans("torchtrt.untraced"), backend.spans()[1]]
    for record, span, name in zip(records, spans, NAMES, strict=True):
        assert (record.trace_id, record.span_id) == (span.trace_id, span.span_id)
        assert getattr(record, "event_name", "") in (name, "")  # Older releases lack the field.
        assert values(record.attributes)["torchtrt.model.name"] == "net"
    assert [record.severity_text for record in records] == ["WARN", "WARN", "ERROR"]
    assert fallback.body.string_value == "net: aten.lgamma x2 runs in PyTorch (no_converter)"
    assert values(fallback.attributes)["torchtrt.fallback.reason"] == "no_converter"
    assert "at net.py:7 (graph_break.print)" in site.body.string_value
    assert values(failure.attributes)["error.type"] == "RuntimeError"


def test_a_hazard_is_a_record_too(backend, monkeypatch):
    monkeypatch.setenv("OTEL_LOGS_EXPORTER", "otlp")
    trt_otel.configure(endpoint=backend.url, delivery_timeout=30)
    compile_once(fallbacks=(), hazards=(Hazard(cause="value_frozen", file="net.py", line=3),))
    (record,) = backend.logs()
    assert (names(backend), record.severity_text) == (["torchtrt.hazard"], "WARN")
    assert record.body.string_value.endswith("changed the answer at net.py:3 (value_frozen)")


def test_they_are_off_unless_asked_for(backend, monkeypatch, data):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    trt_otel.configure(delivery_timeout=30)
    one_of_each()
    assert backend.spans() and not backend.logs() and not data.exists()


@pytest.mark.parametrize("exporter", ["otlp", "file"])
def test_send_delivers_them_from_the_spool_and_from_files(backend, monkeypatch, data, exporter):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    monkeypatch.setenv("OTEL_LOGS_EXPORTER", exporter)
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    backend.answer = (401, {}, b"")
    trt_otel.configure(delivery_timeout=30)
    one_of_each()
    shutdown()
    assert names(Received.from_lines(lines_in(data, "**/logs-*"))) == NAMES
    monkeypatch.delenv("OTEL_LOGS_EXPORTER")
    backend.answer = (200, {}, b"")
    assert (main(["send"]), main(["send"]), names(backend)) == (0, 0, NAMES)


def test_under_instrument_they_go_to_the_applications_provider(backend):
    result = job(
        """
        from trt_otel.telemetry.logs import module
        trt_otel.instrument()
        provider = module("opentelemetry.sdk.{}logs").LoggerProvider()
        exporter = module("opentelemetry.exporter.otlp.proto.http.{}log_exporter").OTLPLogExporter
        batches = module("opentelemetry.sdk.{}logs.export").BatchLogRecordProcessor
        provider.add_log_record_processor(batches(exporter()))
        module("opentelemetry.{}logs").set_logger_provider(provider)
        compile_once()
        trt_otel.flush()
        os._exit(0)
        """,
        OTEL_LOGS_EXPORTER="otlp",
        OTEL_EXPORTER_OTLP_ENDPOINT=backend.url,
        TRT_OTEL_DELIVERY_TIMEOUT="30",
    )
    assert (result.stderr, names(backend)) == ("", NAMES[:1])
