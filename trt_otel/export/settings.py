"""Reads and checks everything that `configure()` needs, before anything is started."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from opentelemetry.sdk.trace import SpanLimits

from trt_otel import environment
from trt_otel.environment import SettingError
from trt_otel.export.delivery import endpoints
from trt_otel.export.delivery.endpoints import Endpoint, choice, number
from trt_otel.export.messages import METRICS, TRACES

OTLP = "otlp"
PUSHGATEWAY = "pushgateway"
SCRAPE = "prometheus"
FILE = "file"
CONSOLE = "console"

_EXPORTERS = {
    TRACES: (OTLP, FILE, CONSOLE, "none"),
    METRICS: (OTLP, SCRAPE, FILE, CONSOLE, "none"),
}
_SAMPLERS = ("always_on", "always_off", "traceidratio")


@dataclass(frozen=True)
class Keywords:
    """`configure()`'s arguments. None leaves the choice to the variable."""

    service_name: str | None = None
    endpoint: str | None = None
    protocol: str | None = None
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    pushgateway: str | None = None
    prometheus_port: int | None = None
    directory: str | os.PathLike[str] | None = None
    delivery_timeout: float | None = None


@dataclass(frozen=True)
class Route:
    signal: str
    kind: str
    # Where the application has a provider, that serves the `OTEL_*` variables and we must not.
    yields_to_application: bool
    endpoint: Endpoint | None = None
    address: tuple[str, int] = ("", 0)  # Of the scrape endpoint.

    def describe(self, directory: Path) -> str:
        if self.endpoint and self.kind == OTLP:
            return f"to {self.endpoint.url} by OTLP ({self.endpoint.protocol})"
        if self.endpoint:
            return f"to the Pushgateway at {self.endpoint.url}"
        if self.kind == SCRAPE:
            host, port = self.address
            return f"to be scraped at http://{f'[{host}]' if ':' in host else host}:{port}/metrics"
        return f"to files in {directory}" if self.kind == FILE else "to standard output"


@dataclass(frozen=True, kw_only=True)
class Settings:
    directory: Path
    disabled: bool = False
    routes: tuple[Route, ...] = ()
    service_name: str | None = None
    sampler: str = "parentbased_always_on"
    sampled_share: float = 1.0
    exemplar_filter: str = "trace_based"
    interval: float = 15.0
    delivery_timeout: float = 2.0
    spool_bytes: int = 256 << 20


def load(keywords: Keywords | None = None) -> Settings:
    """Raises `SettingError` for the first setting that is malformed."""
    keywords = keywords or Keywords()
    folder = directory(keywords.directory)
    if environment.flag("OTEL_SDK_DISABLED"):
        return Settings(directory=folder, disabled=True)
    _check_what_the_sdk_reads()
    sampler, share = _sampler()
    megabytes = environment.integer("TRT_OTEL_MAX_SPOOL_MB", Settings.spool_bytes >> 20, 1)
    name, timeout = _either(keywords, "delivery_timeout", "TRT_OTEL_DELIVERY_TIMEOUT")
    interval = environment.integer("OTEL_METRIC_EXPORT_INTERVAL", 0, 1) / 1000
    return Settings(
        directory=folder,
        routes=(*_routes(TRACES, keywords), *_routes(METRICS, keywords)),
        service_name=str(keywords.service_name or "").strip() or None,
        sampler=sampler,
        sampled_share=share,
        exemplar_filter=_exemplar_filter(),
        interval=min(interval, 86400) or Settings.interval,
        delivery_timeout=number(name, timeout or Settings.delivery_timeout, "seconds", 3600),
        spool_bytes=megabytes << 20,
    )


def directory(chosen: str | os.PathLike[str] | None = None) -> Path:
    """Absolute, so that it stays put when the program changes its working directory."""
    path = environment.data_folder(chosen)
    try:
        return Path(path).absolute()
    except OSError:  # The working directory is gone. Writing will fail, with a warning.
        return Path(path)


def _either(keywords: Keywords, keyword: str, variable: str) -> tuple[str, str | None]:
    value = getattr(keywords, keyword)
    if value is None:
        return variable, environment.text(variable)
    return keyword, str(value).strip() or None


def _routes(signal: str, keywords: Keywords) -> list[Route]:
    name = f"OTEL_{signal.upper()}_EXPORTER"
    words = filter(str.strip, (environment.text(name) or "").split(","))
    listed = {choice(name, word, _EXPORTERS[signal]) for word in words}
    # Read even if unused, so that a mistyped protocol is never passed over in silence.
    otlp = endpoints.otlp(signal, keywords.endpoint, keywords.protocol, keywords.headers)
    implied = not listed and endpoints.variable(signal, "ENDPOINT")[1]

    routes = []
    if OTLP in listed or implied or keywords.endpoint:
        routes.append(Route(signal, OTLP, not keywords.endpoint, otlp))
    if signal == METRICS:
        address = _scrape_address(keywords)
        if SCRAPE in listed or keywords.prometheus_port is not None:
            routes.append(Route(signal, SCRAPE, keywords.prometheus_port is None, None, address))
        name, url = _either(keywords, "pushgateway", "TRT_OTEL_PUSHGATEWAY")
        if url:
            routes.append(Route(signal, PUSHGATEWAY, False, endpoints.pushgateway(url, name)))
    if CONSOLE in listed:
        routes.append(Route(signal, CONSOLE, True))
    if FILE in listed or not (routes or listed):
        asked = listed or keywords.directory or environment.text("TRT_OTEL_DIR")
        routes.append(Route(signal, FILE, not asked))
    return routes


def _scrape_address(keywords: Keywords) -> tuple[str, int]:
    name, port = _either(keywords, "prometheus_port", "OTEL_EXPORTER_PROMETHEUS_PORT")
    port = port or "9464"
    if not (port.isdecimal() and len(port) <= 5 and 1 <= int(port) <= 65535):
        raise SettingError(f"{name}={port!r} is not valid: use a port from 1 to 65535")
    name = "OTEL_EXPORTER_PROMETHEUS_HOST"
    host = (environment.text(name) or "127.0.0.1").strip("[]").lower()
    if host.count(":") == 1 or any(character in host for character in "/@ "):
        raise SettingError(f"{name} is not valid: use a host name or address alone, as in 0.0.0.0")
    return host, int(port)


def _sampler() -> tuple[str, float]:
    name = "OTEL_TRACES_SAMPLER"
    valid = (*_SAMPLERS, *(f"parentbased_{sampler}" for sampler in _SAMPLERS))
    sampler = choice(name, environment.text(name) or Settings.sampler, valid)
    if not sampler.endswith("ratio"):
        return sampler, 1.0
    name = "OTEL_TRACES_SAMPLER_ARG"
    return sampler, number(name, environment.text(name) or 1, "traces kept per trace", 1)


def _exemplar_filter() -> str:
    name = "OTEL_METRICS_EXEMPLAR_FILTER"
    value = environment.text(name) or Settings.exemplar_filter
    return choice(name, value, ("trace_based", "always_on", "always_off"))


def _check_what_the_sdk_reads() -> None:
    name = "OTEL_RESOURCE_ATTRIBUTES"
    for entry in filter(str.strip, (environment.text(name) or "").split(",")):
        if "=" not in entry.strip()[1:]:
            raise SettingError(f"{name} is not valid at {entry!r}: use name=value,name=value")
    try:
        SpanLimits()
    except ValueError as error:  # Its message names the variable.
        raise SettingError(str(error)) from None
