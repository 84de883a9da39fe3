"""Builds the SDK from the settings, instruments, and keeps that true across `fork` and exit."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.trace import NoOpTracerProvider

from trt_otel import instrumentor
from trt_otel.export import plugins, recovery, resource
from trt_otel.export.pipeline import Pipeline
from trt_otel.runtime import guards
from trt_otel.runtime.session import session
from trt_otel.settings import routes
from trt_otel.telemetry import application
from trt_otel.telemetry.recorder import Recorder

_NOWHERE = NoOpTracerProvider(), NoOpMeterProvider()


class Telemetry:
    """What `configure()` returns."""

    def __repr__(self) -> str:
        return f"<trt_otel: {'; '.join(self.destinations)}>"

    @property
    def destinations(self) -> list[str]:
        """Where telemetry goes as of now, in plain phrases that hold no credentials."""
        if pipeline := _pipeline_in_use():
            return pipeline.destinations()
        if session.sink is None:
            return ["nowhere, because trt_otel is not instrumenting"]
        if getattr(session.sink, "providers", None) == _NOWHERE:
            return ["nowhere, because OTEL_SDK_DISABLED is set"]
        return ["traces and metrics to the providers that instrument() was given"]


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
    the same settings changes nothing. Raises `SettingError`, and changes nothing, if a keyword or
    a `TRT_OTEL_*` variable is malformed. A standard variable that cannot be used is a warning.
    """
    keywords = routes.Keywords(
        *(service_name, endpoint, protocol, headers),
        *(pushgateway, prometheus_port, directory, delivery_timeout),
    )
    chosen = routes.load(keywords)
    guards.warn_once(chosen.problems)
    with session.configuring:
        if chosen.disabled:
            instrumentor.activate(*_NOWHERE)
            shutdown()
            return Telemetry()
        if not application.providers():  # Or they may well have an effect there.
            guards.warn_once(chosen.unused)
        chosen = _with_config_file(chosen)
        attributes = resource.configured_attributes(chosen.service_name)
        if not _is_current(chosen, attributes):
            new = Pipeline(chosen, attributes)
            instrumentor.activate(new.tracer_provider, new.meter_provider, new)
            shutdown()
            recovery.export_all(chosen)  # While the scrape port is free.
            _start(new, serving=True)
    return Telemetry()


def shutdown() -> None:
    """Makes the last attempt to deliver, and gives up the scrape port."""
    if session.pipeline:
        with guards.guard("export"):
            session.pipeline.close()


def _pipeline_in_use() -> Pipeline | None:
    delivery = getattr(session.sink, "delivery", None)
    return delivery if isinstance(delivery, Pipeline) else None


def _with_config_file(chosen: routes.Settings) -> routes.Settings:
    """A file that the SDK could apply takes the place of the standard variables."""
    if chosen.config_file and plugins.apply_config_file(chosen.config_file):
        kept = tuple(route for route in chosen.routes if not route.yields_to_application)
        return replace(chosen, routes=kept)
    return replace(chosen, config_file=None)


def _is_current(chosen: routes.Settings, attributes: Mapping[str, Any]) -> bool:
    pipeline = _pipeline_in_use()
    if pipeline is None or pipeline.closed:
        return False
    return (pipeline.settings, pipeline.attributes) == (chosen, attributes)


def _start(pipeline: Pipeline, *, serving: bool) -> None:
    session.pipeline = pipeline
    pipeline.start(wanted=lambda: _pipeline_in_use() is pipeline, serving=serving)


def _start_afresh() -> None:
    """Gives a forked child its own identity, counts from zero, and its own threads."""
    parents, session.pipeline = session.pipeline, None
    if parents is None:
        return
    session.inherited.append(parents)
    parents.abandon()
    if _pipeline_in_use():
        session.sink = None  # If the rest fails, better no counts than the parent's again.
        with guards.guard("fork"):
            own = Pipeline(parents.settings, parents.attributes)
            session.sink = Recorder(own.tracer_provider, own.meter_provider, own)
            _start(own, serving=False)


session.at_exit(shutdown)
session.after_fork(_start_afresh)
