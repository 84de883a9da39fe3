"""Finds the standard variables that are set and have no effect."""

import os
import re
from collections.abc import Iterator, Sequence

from trt_otel.settings import environment
from trt_otel.settings.standard_variables import LOGS, METRICS, SIGNALS

_ALWAYS_READ = (
    r"SDK_DISABLED|SERVICE_NAME|RESOURCE_ATTRIBUTES|EXPERIMENTAL_RESOURCE_DETECTORS|CONFIG_FILE",
    r"(TRACES|METRICS|LOGS)_EXPORTER|TRACES_SAMPLER|METRICS_EXEMPLAR_FILTER|METRIC_EXPORT_INTERVAL",
    r"(SPAN_|EVENT_|LINK_|LOGRECORD_)?ATTRIBUTE_(COUNT|VALUE_LENGTH)_LIMIT",
    r"SPAN_(EVENT|LINK)_COUNT_LIMIT",
    # Meant for other instrumentation, or for another language's.
    r"PYTHON_(?!ID_GENERATOR|EXPORTER_|.*_CONFIGURATOR).*|RESOURCE_ATTRIBUTES_.*",
    r"(INSTRUMENTATION|SEMCONV|JAVA|JAVAAGENT|NODE|DOTNET|GO|PHP|RUBY)_.*",
)
_OF_OTLP = "ENDPOINT|PROTOCOL|HEADERS|COMPRESSION|TIMEOUT|INSECURE|(CLIENT_)?CERTIFICATE|CLIENT_KEY"
# These are not read, but these values say what happens anyway.
_HARMLESS = {
    "OTEL_PROPAGATORS": r"(tracecontext|baggage|,| )+",
    "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION": "explicit_bucket_histogram",
    "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE": "cumulative",
    "OTEL_LOG_LEVEL": "info",
}
_OF_PROCESSORS = {METRICS: "METRIC_EXPORT_TIMEOUT", LOGS: "BLRP_.*"}


def warnings(
    exporters: Sequence[tuple[str, str]], built_in: Sequence[str], sampler: str
) -> tuple[str, ...]:
    """One, or none. `exporters` are the signal and the name of each route."""
    read = re.compile("|".join((*_ALWAYS_READ, *_read_by(exporters, built_in, sampler))))
    unused = sorted(
        name
        for name in os.environ
        if name.startswith("OTEL_") and not read.fullmatch(name.removeprefix("OTEL_"))
        if not re.fullmatch(_HARMLESS.get(name, "") + "|", environment.text(name) or "", re.I)
    )
    if not unused:
        return ()
    verb = "is set, and has" if len(unused) == 1 else "are set, and have"
    logs_off = any("_LOGS_" in name for name in unused) and LOGS not in dict(exporters)
    hint = " Log records are off until OTEL_LOGS_EXPORTER is set." if logs_off else ""
    return (f"{', '.join(unused)} {verb} no effect on trt_otel's telemetry.{hint}",)


def _read_by(
    exporters: Sequence[tuple[str, str]], built_in: Sequence[str], sampler: str
) -> Iterator[str]:
    if not sampler.endswith(("always_on", "always_off")):
        yield "TRACES_SAMPLER_ARG"
    for signal, name in exporters:
        if name == "otlp":
            yield f"EXPORTER_OTLP_({signal.upper()}_)?({_OF_OTLP})"
            if signal == METRICS:
                yield "EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"
        elif name == "prometheus":
            yield "EXPORTER_PROMETHEUS_(HOST|PORT)"
        elif name not in built_in:  # What another package's exporter reads cannot be known.
            others = "|".join(other.upper() for other in SIGNALS if other != signal)
            yield f"(PYTHON_)?EXPORTER_(?!OTLP_({others})).*"
            yield _OF_PROCESSORS.get(signal, "BSP_.*")
