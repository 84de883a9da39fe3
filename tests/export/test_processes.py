import signal

import pytest

from tests.export.backends import GrpcBackend, HttpBackend, Received
from tests.export.jobs import job, lines_in


@pytest.mark.parametrize(
    ("ending", "code", "delay"),
    [("os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL, 0), ("os._exit(3)", 3, 600)],
)
def test_a_returned_compilation_survives_a_sudden_end(backend, spool, ending, code, delay):
    backend.delay = delay
    result = job(
        f"trt_otel.configure(); compile_once(); compile_once(); {ending}",
        OTEL_EXPORTER_OTLP_ENDPOINT=backend.url,
        TRT_OTEL_DELIVERY_TIMEOUT="0.1" if delay else "30",
    )
    where = Received.from_lines(lines_in(spool)) if delay else backend
    assert (result.returncode, len(where.spans()), where.total()) == (code, 2, 2)


@pytest.mark.parametrize(("kind", "protocol"), [(HttpBackend, "http"), (GrpcBackend, "grpc")])
def test_forked_children_start_from_zero(make, kind, protocol):
    backend = make(kind).start()
    result = job(
        """
        import multiprocessing
        trt_otel.configure()
        for _ in range(3):
            compile_once()
        for work in (compile_once, compile_once, int):
            child = multiprocessing.get_context("fork").Process(target=work)
            child.start()
            child.join()
            assert child.exitcode == 0
        if os.fork() == 0:
            sys.exit()  # It runs the exit handlers that it inherited.
        assert os.wait()[1] == 0
        compile_once()
        assert "grpc" in os.environ["OTEL_EXPORTER_OTLP_PROTOCOL"] or "grpc" not in sys.modules
        """,
        OTEL_EXPORTER_OTLP_ENDPOINT=backend.url,
        OTEL_EXPORTER_OTLP_PROTOCOL=protocol,
        TRT_OTEL_DELIVERY_TIMEOUT="30",
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )
    assert (result.returncode, result.stderr) == (0, "")
    for metric in ("torchtrt.compilations", "torchtrt.compile.duration"):
        assert sorted(backend.by_process(metric).values()) == [1, 1, 4]
    assert len({span.trace_id for span in backend.spans()}) == len(backend.spans()) == 6


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_workers_deliver_their_last_count_to_a_distant_backend(backend, spool, method, monkeypatch):
    monkeypatch.delenv("TMPDIR")  # The test's own folder can be too long a path for a socket.
    backend.delay = 0.08
    result = job(
        f"""
        import multiprocessing
        from tests.export.jobs import work
        context = multiprocessing.get_context({method!r})
        (worker := context.Process(target=work, args=())).start()
        worker.join()
        with context.Pool(1) as pool:  # It ends its worker with SIGTERM.
            pool.apply(work)
        """,
        OTEL_EXPORTER_OTLP_ENDPOINT=backend.url,
    )
    assert (result.returncode, result.stderr, lines_in(spool)) == (0, "", [])
    assert (len(backend.spans()), backend.total()) == (32, 32)


APPLICATION = """
from opentelemetry import metrics, trace
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

def set_providers():
    tracers = TracerProvider()
    tracers.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    meters = MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter())])
    trace.set_tracer_provider(tracers)
    metrics.set_meter_provider(meters)
    assert (trace.get_tracer_provider(), metrics.get_meter_provider()) == (tracers, meters)
"""


@pytest.mark.parametrize(
    ("start", "services"),
    [
        ("set_providers(); telemetry = trt_otel.configure(); compile_once()", 1),
        ("telemetry = trt_otel.configure(); compile_once(); set_providers()", 2),
    ],
)
def test_the_applications_providers_are_used_and_nothing_is_doubled(backend, start, services):
    result = job(
        f"""{APPLICATION}
{start}
with trace.get_tracer("app").start_as_current_span("deploy") as span:
    compile_once()
    print(span.get_span_context().span_id, telemetry.destinations, flush=True)
    os._exit(0)
""",
        OTEL_EXPORTER_OTLP_ENDPOINT=backend.url,
        TRT_OTEL_PUSHGATEWAY=backend.url,
        TRT_OTEL_DELIVERY_TIMEOUT="30",
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert (len(backend.spans()), backend.total(), backend.pushed_total()) == (2, 2, 2)
    assert len({resource["service.name"] for resource in backend.resources()}) == services
    assert int.from_bytes(backend.spans()[1].parent_span_id, "big") == int(result.stdout.split()[0])
    assert "traces and metrics to the application's own provider" in result.stdout
