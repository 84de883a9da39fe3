"""What other packages bring through the SDK: exporters, samplers and its configuration file."""

from collections.abc import Callable
from typing import Any

from trt_otel.runtime import guards
from trt_otel.settings import environment, standard_variables
from trt_otel.settings.standard_variables import LOGS, METRICS, TRACES, Value
from trt_otel.telemetry import application, logs

_PROCESSORS = {
    TRACES: ("opentelemetry.sdk.trace.export", "BatchSpanProcessor"),
    METRICS: ("opentelemetry.sdk.metrics.export", "PeriodicExportingMetricReader"),
    LOGS: ("opentelemetry.sdk.{}logs.export", "BatchLogRecordProcessor"),
}


def apply_config_file(path: str) -> bool:
    """Has the SDK set the global providers from it, unless the application has set its own."""
    if application.providers():
        return True

    def apply() -> bool:
        from opentelemetry.configuration import configure_sdk, load_config_file

        configure_sdk(load_config_file(path))
        return True

    return bool(_or_warn(f"OTEL_CONFIG_FILE={path!r}", apply) or application.providers())


def sampler(name: str) -> Any:
    """None if it cannot be made."""

    def make() -> Any:
        factory = standard_variables.entry_point("opentelemetry_traces_sampler", name).load()
        made = factory(environment.text("OTEL_TRACES_SAMPLER_ARG"))
        if not hasattr(made, "should_sample"):
            raise TypeError("its entry point gave no sampler")
        return made

    return _or_warn(f"OTEL_TRACES_SAMPLER={name!r}", make)


class Exporter:
    """An exporter behind the processor, or the metric reader, that the SDK would give it."""

    def __init__(self, signal: str, name: str) -> None:
        self.signal = signal
        kind = standard_variables.entry_point(f"opentelemetry_{signal}_exporter", name).load()
        self._exporter = kind()
        module, attribute = _PROCESSORS[signal]
        wrap = getattr(logs.module(module), attribute)
        is_reader = hasattr(self._exporter, "collect")
        self.processor: Any = self._exporter if is_reader else wrap(self._exporter)

    @classmethod
    def named(cls, signal: str, name: str) -> "Exporter | None":
        """None if it cannot be made."""
        return _or_warn(f"OTEL_{signal.upper()}_EXPORTER={name!r}", lambda: cls(signal, name))

    def abandon(self) -> None:
        """In a forked child, where the SDK restarts its threads to export the parent's data."""
        self._exporter.export = lambda *_, **__: None


def _or_warn(setting: str, make: Callable[[], Value]) -> Value | None:
    try:
        with standard_variables.tidied():
            return make()
    except Exception as error:
        guards.raise_if_from_a_signal_handler(error)
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        guards.warn_once([f"{setting} cannot be used ({cause}). It is ignored."])
        return None
