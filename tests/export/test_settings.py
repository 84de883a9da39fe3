import pytest

import trt_otel
from tests.export.backends import Received
from tests.export.jobs import compile_once, lines_in
from trt_otel.runtime.session import session
from trt_otel.settings import routes

OTLP = "OTEL_EXPORTER_OTLP_"


def described(monkeypatch, variables, **keywords):
    """Reads the settings and starts nothing, so these addresses are never contacted."""
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    chosen = routes.load(routes.Keywords(**keywords))
    return [f"{route.signal} {route.describe('DIR')}" for route in chosen.routes]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"ENDPOINT": " HTTP://c:4318/ "}, "http://c:4318/v1/traces by OTLP (http/protobuf)"),
        ({"ENDPOINT": '"http://c:4318"'}, "http://c:4318/v1/traces by OTLP (http/protobuf)"),
        ({"ENDPOINT": "http://c/v1/traces"}, "http://c/v1/traces by OTLP (http/protobuf)"),
        ({"ENDPOINT": "http://c/a/v1/metrics/"}, "http://c/a/v1/traces by OTLP (http/protobuf)"),
        ({"ENDPOINT": "c:4318"}, "http://c:4318/v1/traces by OTLP (http/protobuf)"),
        (
            {"ENDPOINT": "https://u:p@c/otlp?key=k"},
            "https://c/otlp/v1/traces by OTLP (http/protobuf)",
        ),
        (
            {"ENDPOINT": "http://c:1", "TRACES_ENDPOINT": "http://[::1]:2/in/"},
            "http://[::1]:2/in/ by OTLP (http/protobuf)",
        ),
        ({"ENDPOINT": "http://c:4317/"}, "http://c:4317 by OTLP (grpc)"),
        ({"ENDPOINT": "c:1", "PROTOCOL": " GRPC "}, "https://c:1 by OTLP (grpc)"),
        ({"ENDPOINT": "c:4317", "INSECURE": "Yes"}, "http://c:4317 by OTLP (grpc)"),
        (
            {"ENDPOINT": "http://c", "PROTOCOL": "grpc", "TRACES_PROTOCOL": "http/json"},
            "http://c/v1/traces by OTLP (http/json)",
        ),
    ],
)
def test_endpoints_as_people_type_them(monkeypatch, variables, expected):
    variables = {OTLP + name: value for name, value in variables.items()}
    assert described(monkeypatch, variables)[0] == f"traces to {expected}"


def test_a_signal_with_no_destination_goes_to_files(monkeypatch):
    assert described(monkeypatch, {"TRT_OTEL_PUSHGATEWAY": "gateway:9091/"}) == [
        "traces to files in DIR",
        "metrics to the Pushgateway at http://gateway:9091",
    ]


def test_exporter_lists(monkeypatch):
    variables = {"OTEL_TRACES_EXPORTER": "OTLP, file,", "OTEL_METRICS_EXPORTER": "Prometheus"}
    assert described(monkeypatch, variables) == [
        "traces to http://localhost:4318/v1/traces by OTLP (http/protobuf)",
        "traces to files in DIR",
        "metrics to be scraped at http://127.0.0.1:9464/metrics",
    ]


def test_keywords_override_variables(monkeypatch):
    variables = {OTLP + "TRACES_ENDPOINT": "bad url", OTLP + "PROTOCOL": "bad"}
    assert described(monkeypatch, variables, endpoint="http://b:1", protocol="grpc") == [
        "traces to http://b:1 by OTLP (grpc)",
        "metrics to http://b:1 by OTLP (grpc)",
    ]


@pytest.mark.parametrize(
    ("name", "value", "hint"),
    [
        (OTLP + "PROTOCOL", "thrift", "grpc, http/protobuf"),
        (OTLP + "ENDPOINT", "not a url", "http://host:port"),
        (OTLP + "ENDPOINT", "ftp://host", "http://host:port"),
        (OTLP + "METRICS_ENDPOINT", "http://host:99999", "http://host:port"),
        (OTLP + "ENDPOINT", "http://user:s3cret@host:port", "http://host:port"),
        (OTLP + "ENDPOINT", "http://user:12/s3cret@host", "percent-encode"),
        (OTLP + "HEADERS", "Authorization: Bearer s3cret", "name=value"),
        (OTLP + "HEADERS", "Authorization: Basic s3cret==", "name=value"),
        (OTLP + "HEADERS", "key=s3cret%0Aother: 1", "printable"),
        (OTLP + "TIMEOUT", "soon", "seconds"),
        (OTLP + "COMPRESSION", "zip", "gzip"),
        (OTLP + "CLIENT_KEY", "-----BEGIN s3cret", "PEM file"),
        ("OTEL_METRICS_EXPORTER", "statsd", "otlp, prometheus"),
        ("OTEL_EXPORTER_PROMETHEUS_PORT", "70000", "1 to 65535"),
        ("OTEL_EXPORTER_PROMETHEUS_HOST", "http://host", "address alone"),
        ("OTEL_TRACES_SAMPLER", "sometimes", "traceidratio"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "1m", "whole number"),
        ("OTEL_METRICS_EXEMPLAR_FILTER", "all", "trace_based"),
        ("OTEL_RESOURCE_ATTRIBUTES", "team", "name=value"),
        ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "long", "whole number"),
        ("OTEL_SDK_DISABLED", "maybe", "true"),
        ("OTEL_SPAN_EVENT_COUNT_LIMIT", "-1", "whole number"),
        (OTLP + "METRICS_TEMPORALITY_PREFERENCE", "rate", "no effect"),
        ("OTEL_PYTHON_TRACER_PROVIDER", "theirs", "no provider"),
        ("OTEL_BSP_SCHEDULE_DELAY", "100", "no effect"),
        ("OTEL_TRACES_SAMPLER_ARG", "0.5", "no effect"),
        (OTLP + "ENDPONT", "http://host", "no effect"),
        (OTLP + "HEADERS", "key=s3cret", "no effect"),
        (OTLP + "LOGS_ENDPOINT", "http://host", "OTEL_LOGS_EXPORTER"),
    ],
)
def test_a_standard_variable_is_a_warning_and_the_job_is_recorded(
    monkeypatch, warnings, data, name, value, hint
):
    monkeypatch.setenv(name, value)
    for _ in range(2):
        trt_otel.configure()
    compile_once()
    ours = [warning for warning in warnings() if warning.startswith("trt_otel")]
    assert sum(name in warning and hint in warning for warning in ours) == 1
    assert "s3cret" not in repr(warnings())
    assert Received.from_lines(lines_in(data)).total() == 1


def test_a_malformed_limit_does_not_stop_instrument(monkeypatch, warnings):
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "many")
    trt_otel.instrument()
    assert session.sink and "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT" in warnings()[0]


def test_variables_that_have_an_effect_or_are_not_ours_draw_no_warning(monkeypatch):
    for name, value in {
        OTLP + "ENDPOINT": "http://c",
        OTLP + "TRACES_HEADERS": "a=b",
        OTLP + "METRICS_TEMPORALITY_PREFERENCE": "Delta",
        "OTEL_PROPAGATORS": "tracecontext,baggage",
        "OTEL_PYTHON_LOG_CORRELATION": "true",
        "OTEL_BSP_SCHEDULE_DELAY": "",
    }.items():
        monkeypatch.setenv(name, value)
    assert (routes.load().problems, routes.load().unused) == ((), ())


def test_quotes_from_an_env_file_are_dropped(monkeypatch, data):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "'builds'")
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", '"team=ml,tier=1"')
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", '"500"')
    trt_otel.configure()
    compile_once()
    resource = Received.from_lines(lines_in(data)).resources()[0]
    assert [resource[key] for key in ("service.name", "team", "tier")] == ["builds", "ml", "1"]


@pytest.mark.parametrize(
    ("name", "value", "hint"),
    [
        ("TRT_OTEL_PUSHGATEWAY", "http://", "http://host:port"),
        ("TRT_OTEL_DELIVERY_TIMEOUT", "nan", "seconds"),
        ("TRT_OTEL_DELIVERY_TIMEOUT", "-1", "seconds"),
        ("TRT_OTEL_MAX_SPOOL_MB", "0", "whole number"),
        ("TRT_OTEL_MAX_MODELS", "many", "whole number"),
    ],
)
def test_a_bad_setting_of_ours_is_named_with_its_valid_forms(monkeypatch, name, value, hint):
    monkeypatch.setenv(name, value)
    with pytest.raises(trt_otel.SettingError) as caught:
        trt_otel.configure()
    message = str(caught.value)
    assert name in message and hint in message and "s3cret" not in message
    assert session.sink is None


@pytest.mark.parametrize(
    "keywords",
    [{"protocol": "udp"}, {"prometheus_port": 0}, {"delivery_timeout": "x"}, {"headers": "a=b"}],
)
def test_a_bad_keyword_is_named_and_the_earlier_configuration_stays(keywords):
    telemetry = trt_otel.configure()
    with pytest.raises(trt_otel.SettingError, match=next(iter(keywords))):
        trt_otel.configure(**keywords)
    assert "files" in telemetry.destinations[0]
