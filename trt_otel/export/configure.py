"""Builds the SDK from the settings, instruments, and keeps that true across `fork` and exit."""

import os
import threading
from collections.abc import Mapping
from typing import Any

from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.trace import NoOpTracerProvider

from trt_otel import guards, instrumentor
from trt_otel.export import resource, settings
from trt_otel.export.pipeline import Pipeline
from trt_otel.session import Sink, session
from trt_otel.telemetry.recorder import Recorder

_lock = threading.RLock()
_pipeline: Pipeline | None = None
_recorder: Sink | None = None
_inherited: list[Pipeline] = []  # Never collected: their finalizers would act on the parent's.


class Telemetry:
    """What `configure()` returns."""

    def __repr__(self) -> str:
        return f"<trt_otel: {'; '.join(self.destinations)}>"

    @property
    def destinations(self) -> list[str]:
        """Where telemetry goes as of now, in plain phrases that hold no credentials."""
        if session.sink is None:
            return ["nowhere, because trt_otel is not instrumenting"]
        if session.sink is not _recorder:
            return ["traces and metrics to the providers that instrument() was given"]
        if _pipeline is None:
            return ["nowhere, because OTEL_SDK_DISABLED is set"]
        return _pipeline.destinations()


def configure(
    *,
    service_name: str | None = None,
    endpoint: str | None = None,
    protocol: str | None = None,
    headers: Mapping[str, str] | None = None,
    pushgateway: str | None = None,
    prometheus_port: int | None = None,
    directory: str | os.PathLike[str] | None = None,
    delivery_timeout: float | None = None,
) -> Telemetry:
    """Sets up export from the `OTEL_*` variables, which the keywords override, and instruments.

    With no destination, telemetry goes to OTLP JSON Lines files in `directory`. The application's
    global providers are used whenever it sets them, and never replaced. Repeating the call with
    the same settings changes nothing. Raises `SettingError`, and changes nothing, if a setting is
    malformed.
    """
    keywords = settings.Keywords(
        *(service_name, endpoint, protocol, headers),
        *(pushgateway, prometheus_port, directory, delivery_timeout),
    )
    chosen = settings.load(keywords)
    with _lock:
        if chosen.disabled:
            _switch_to(None)
            return Telemetry()
        attributes = resource.configured_attributes(chosen.service_name)
        if not _is_current(chosen, attributes):
            _switch_to(Pipeline(chosen, attributes))
    return Telemetry()


def shutdown() -> None:
    """Makes the last attempt to deliver, and gives up the scrape port."""
    if _pipeline:
        with guards.guard("export"):
            _pipeline.close()


def _is_current(chosen: settings.Settings, attributes: Mapping[str, Any]) -> bool:
    if _pipeline is None or _pipeline.closed or session.sink is not _recorder:
        return False
    return (_pipeline.settings, _pipeline.attributes) == (chosen, attributes)


def _switch_to(pipeline: Pipeline | None) -> None:
    global _pipeline, _recorder
    if pipeline is None:
        instrumentor.activate(NoOpTracerProvider(), NoOpMeterProvider())
    else:
        instrumentor.activate(pipeline.spans.provider, pipeline.metrics.provider, pipeline.deliver)
    shutdown()
    _pipeline, _recorder = pipeline, session.sink
    if pipeline:
        _start(pipeline)
        pipeline.serve()


def _start(pipeline: Pipeline) -> None:
    recorder = _recorder
    assert isinstance(recorder, Recorder)
    recorder.add_global_providers()
    pipeline.start(wanted=lambda: session.sink is recorder)


def _start_afresh() -> None:
    """Gives a forked child its own identity, counts from zero, and its own threads."""
    global _lock, _pipeline, _recorder
    _lock = threading.RLock()
    parents, _pipeline = _pipeline, None
    if parents is None:
        return
    _inherited.append(parents)
    parents.abandon()
    if session.sink is _recorder:
        session.sink = None  # If the rest fails, better no counts than the parent's again.
        with guards.guard("fork"):
            _pipeline = own = Pipeline(parents.settings, parents.attributes)
            session.sink = _recorder = Recorder(
                own.spans.provider, own.metrics.provider, own.deliver
            )
            _start(own)


session.at_exit(shutdown)
session.after_fork(_start_afresh)
