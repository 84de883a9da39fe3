"""Exporters, samplers and configuration files that the SDK brings."""

from importlib.util import find_spec

import pytest
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import trt_otel
from tests.export.backends import GrpcBackend, Received
from tests.export.jobs import compile_once, job, lines_in


def never(argument):
    assert argument == "endpoint=somewhere"
    return ALWAYS_OFF


@pytest.fixture
def installed(tmp_path, monkeypatch):
    (package := tmp_path / "site" / "platform-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Name: platform\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        f"[opentelemetry_traces_sampler]\nxray = {__name__}:never\n"
        "[opentelemetry_traces_exporter]\nbroken = no_such_module:Exporter\n"
    )
    monkeypatch.syspath_prepend(package.parent)


def test_a_sampler_from_an_entry_point(installed, monkeypatch, data, warnings):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "xray")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "endpoint=somewhere")
    trt_otel.configure()
    compile_once()
    recorded = Received.from_lines(lines_in(data))
    assert (recorded.spans(), recorded.total(), warnings()) == ([], 1, [])


def test_an_exporter_that_cannot_be_loaded_leaves_files(installed, monkeypatch, data, warnings):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "broken")
    trt_otel.configure()
    compile_once()
    (warning,) = warnings()
    assert "no_such_module" in warning and len(Received.from_lines(lines_in(data)).spans()) == 1


def test_exporters_from_entry_points(make, monkeypatch, data, warnings):
    backend = make(GrpcBackend).start()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f'"{backend.url}"')
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "60000")
    for signal in ("TRACES", "METRICS", "LOGS"):
        monkeypatch.setenv(f"OTEL_{signal}_EXPORTER", "otlp_proto_grpc")
    telemetry = trt_otel.configure(service_name="builds", delivery_timeout=30)
    compile_once()
    assert (len(backend.spans()), backend.total(), len(backend.logs())) == (1, 1, 1)
    assert {resource["service.name"] for resource in backend.resources()} == {"builds"}
    assert "otlp_proto_grpc" in telemetry.destinations[0] and not data.exists()
    assert warnings() == []


def test_a_forked_child_does_not_export_its_parents_totals(backend):
    result = job(
        """
        trt_otel.configure()
        compile_once()
        if os.fork() == 0:
            trt_otel.runtime.session.session.inherited[0].meter_provider.force_flush()  # Its timer.
            compile_once()
            os._exit(0)
        os.wait()
        os._exit(0)
        """,
        OTEL_EXPORTER_OTLP_ENDPOINT=backend.url,
        OTEL_METRICS_EXPORTER="otlp_proto_http",
        TRT_OTEL_DELIVERY_TIMEOUT="30",
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )
    assert (result.stderr, len(backend.points()), len(backend.by_process())) == ("", 2, 2)


CONFIGURATION = """
file_format: "1.0"
resource:
  attributes: [{name: service.name, value: from-the-file}]
tracer_provider:
  processors:
    - batch:
        exporter:
          otlp_http: {endpoint: "%s/v1/traces"}
"""


@pytest.mark.skipif(not find_spec("opentelemetry.configuration"), reason="this SDK reads no file")
def test_a_configuration_file_takes_the_place_of_the_variables(make, backend, tmp_path):
    (tmp_path / "otel.yaml").write_text(CONFIGURATION % backend.url)
    ignored = make().start()
    result = job(
        "trt_otel.configure(); print(trt_otel.configure()); compile_once(); os._exit(0)",
        OTEL_CONFIG_FILE="otel.yaml",
        OTEL_EXPORTER_OTLP_ENDPOINT=ignored.url,
        TRT_OTEL_DELIVERY_TIMEOUT="30",
        PYTHONUNBUFFERED="1",
    )
    assert (result.stderr, len(backend.spans()), ignored.attempts) == ("", 1, [])
    assert backend.resources()[0]["service.name"] == "from-the-file"
    assert "as otel.yaml says" in result.stdout


def test_a_configuration_file_that_cannot_be_used_is_a_warning(monkeypatch, data, warnings):
    monkeypatch.setenv("OTEL_CONFIG_FILE", "missing.yaml")
    trt_otel.configure()
    compile_once()
    assert "OTEL_CONFIG_FILE" in warnings()[-1] and Received.from_lines(lines_in(data)).total() == 1
