"""Reads and checks everything that `configure()` needs, before anything is started."""

import os
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from trt_otel.settings import (
    endpoints,
    environment,
    otlp_variables,
    standard_variables,
    unused,
    variables,
)
from trt_otel.settings.endpoints import Endpoint
from trt_otel.settings.environment import SettingError, choice
from trt_otel.settings.standard_variables import LOGS, METRICS, SIGNALS, TRACES, Problems

OTLP = "otlp"
PUSHGATEWAY = "pushgateway"
SCRAPE = "prometheus"
FILE = "file"
CONSOLE = "console"
PLUGIN = "plugin"  # Another package's exporter.
KEEPING = (FILE, CONSOLE)  # These forget nothing, so totals need not be repeated to them.

_ROOT_SAMPLERS = ("always_on", "always_off", "traceidratio")
SAMPLERS = (*_ROOT_SAMPLERS, *(f"parentbased_{sampler}" for sampler in _ROOT_SAMPLERS))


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
    """One signal's way to one destination."""

    signal: str
    kind: str
    # Where the application has a provider, that serves the `OTEL_*` variables and we must not.
    yields_to_application: bool
    endpoint: Endpoint | None = None
    address: tuple[str, int] = ("", 0)  # Of the scrape endpoint.
    plugin: str = ""  # The name of its entry point.
    deltas: bool = False

    def describe(self, directory: Path) -> str:
        """A phrase that holds no credentials."""
        if self.endpoint and self.kind == OTLP:
            deltas = ", as deltas" if self.deltas else ""
            return f"to {self.endpoint.url} by OTLP ({self.endpoint.protocol}{deltas})"
        if self.endpoint:
            return f"to the Pushgateway at {self.endpoint.url}"
        if self.kind == SCRAPE:
            host, port = self.address
            return f"to be scraped at http://{f'[{host}]' if ':' in host else host}:{port}/metrics"
        if self.kind == PLUGIN:
            return f"to the {self.plugin} exporter"
        return f"to files in {directory}" if self.kind == FILE else "to standard output"


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords and the variables, as they will be applied."""

    directory: Path
    disabled: bool = False
    routes: tuple[Route, ...] = ()
    service_name: str | None = None
    sampler: str = "parentbased_always_on"
    sampled_share: float = 1.0
    exemplar_filter: str = "trace_based"
    interval: float = 15.0
    delivery_timeout: float = 2.0
    spool_bytes: int = 0
    config_file: str | None = None
    # Standard variables that could not be used, and those that are set and have no effect.
    problems: tuple[str, ...] = field(default=(), compare=False)
    unused: tuple[str, ...] = field(default=(), compare=False)

    @property
    def has_endpoint(self) -> bool:
        return any(route.endpoint for route in self.routes)

    @property
    def trace_destination(self) -> str:
        """A checksum, which is the same for processes whose spans will meet."""
        places = (route.describe(self.directory) for route in self.routes if route.signal == TRACES)
        return f"{zlib.crc32(os.fsencode(repr(sorted(places)))):08x}"


def load(keywords: Keywords | None = None, *, resending: bool = False) -> Settings:
    """Raises `SettingError` for a malformed keyword or `TRT_OTEL_*` variable.

    When `resending`, log records have a route without being turned on, since they exist already.
    """
    keywords, problems = keywords or Keywords(), Problems()
    folder = directory(keywords.directory)
    if problems.tolerate(lambda: bool(environment.flag("OTEL_SDK_DISABLED")), False):
        return Settings(directory=folder, disabled=True)
    problems += [*standard_variables.fatal_to_the_sdk().values(), *_malformed_attributes()]
    routes = [r for signal in SIGNALS for r in _routes(signal, keywords, problems, resending)]
    sampler = problems.tolerate(_sampler, Settings.sampler)
    config_file = problems.tolerate(_config_file, None)
    exporters = [(route.signal, route.plugin or route.kind) for route in routes]
    return Settings(
        directory=folder,
        routes=tuple(routes),
        service_name=str(keywords.service_name or "").strip() or None,
        sampler=sampler,
        sampled_share=problems.tolerate(_share, 1.0) if sampler.endswith("traceidratio") else 1.0,
        exemplar_filter=problems.tolerate(_exemplar_filter, Settings.exemplar_filter),
        interval=problems.tolerate(_interval, Settings.interval),
        delivery_timeout=variables.delivery_timeout(keywords.delivery_timeout),
        spool_bytes=variables.spool_bytes(),
        config_file=config_file,
        problems=tuple(dict.fromkeys(problems)),
        unused=() if config_file else unused.warnings(exporters, (*KEEPING, PUSHGATEWAY), sampler),
    )


def directory(chosen: str | os.PathLike[str] | None = None) -> Path:
    """Absolute, so that it stays put when the program changes its working directory."""
    path = Path(variables.data_folder(chosen))
    with suppress(OSError):  # The working directory is gone. Writing will warn of that.
        return path.absolute()
    return path


def _routes(signal: str, keywords: Keywords, problems: Problems, resending: bool) -> list[Route]:
    listed = _exporters(signal, problems)
    asked = environment.text(f"OTEL_{signal.upper()}_EXPORTER")
    if signal == LOGS and not (asked or resending):
        return []
    # Read even if unused, so that a mistyped protocol is never passed over in silence.
    otlp = otlp_variables.endpoint(
        signal, problems, keywords.endpoint, keywords.protocol, keywords.headers
    )
    implied = not listed and otlp_variables.variable(signal, "ENDPOINT")[1]
    forced = keywords.endpoint and (signal != LOGS or not listed)

    routes = []
    if otlp and (OTLP in listed or implied or forced):
        deltas = signal == METRICS and problems.tolerate(otlp_variables.wants_deltas, False)
        routes.append(Route(signal, OTLP, not keywords.endpoint, otlp, deltas=deltas))
    if signal == METRICS:
        routes += _prometheus_routes(listed, keywords, problems)
    if CONSOLE in listed:
        routes.append(Route(signal, CONSOLE, True))
    others = [name for name in listed if name not in _built_in(signal)]
    routes += [Route(signal, PLUGIN, True, plugin=name) for name in others]
    if FILE in listed or not (routes or "none" in listed):
        wanted = FILE in listed or keywords.directory or environment.text(variables.DIR)
        routes.append(Route(signal, FILE, not wanted))
    return routes


def _built_in(signal: str) -> tuple[str, ...]:
    return (OTLP, *([SCRAPE] if signal == METRICS else []), FILE, CONSOLE, "none")


def _exporters(signal: str, problems: Problems) -> list[str]:
    name, group = f"OTEL_{signal.upper()}_EXPORTER", f"opentelemetry_{signal}_exporter"
    words = filter(None, map(str.strip, (environment.text(name) or "").split(",")))
    found = (
        problems.tolerate(partial(_ours_or_installed, name, word, _built_in(signal), group), "")
        for word in words
    )
    return list(dict.fromkeys(filter(None, found)))


def _ours_or_installed(name: str, word: str, ours: tuple[str, ...], group: str) -> str:
    if word.lower() in ours:
        return word.lower()
    for spelling in (word, word.lower()):
        if standard_variables.entry_point(group, spelling):
            return spelling
    raise SettingError(
        f"{name}={word!r} is not known: install the package that has it, or use one of "
        + ", ".join(ours)
    )


def _prometheus_routes(listed: list[str], keywords: Keywords, problems: Problems) -> list[Route]:
    routes, chosen = [], keywords.prometheus_port
    name = "OTEL_EXPORTER_PROMETHEUS_PORT"
    if chosen is None:
        port = problems.tolerate(lambda: _port(name, environment.text(name) or "9464"), 9464)
    else:
        port = _port("prometheus_port", str(chosen).strip() or "9464")
    host = problems.tolerate(_scrape_host, "127.0.0.1")
    if SCRAPE in listed or chosen is not None:
        routes.append(Route(METRICS, SCRAPE, chosen is None, None, (host, port)))
    name, url = "pushgateway", keywords.pushgateway
    if url is None:
        name, url = variables.PUSHGATEWAY, environment.text(variables.PUSHGATEWAY)
    if url and str(url).strip():
        routes.append(Route(METRICS, PUSHGATEWAY, False, endpoints.pushgateway(url, name)))
    return routes


def _port(name: str, port: str) -> int:
    if not (port.isdecimal() and len(port) <= 5 and 1 <= int(port) <= 65535):
        raise SettingError(f"{name}={port!r} is not valid: use a port from 1 to 65535")
    return int(port)


def _scrape_host() -> str:
    name = "OTEL_EXPORTER_PROMETHEUS_HOST"
    host = (environment.text(name) or "127.0.0.1").strip("[]").lower()
    if host.count(":") == 1 or any(character in host for character in "/@ "):
        raise SettingError(f"{name} is not valid: use a host name or address alone, as in 0.0.0.0")
    return host


def _sampler() -> str:
    name = "OTEL_TRACES_SAMPLER"
    word = environment.text(name) or Settings.sampler
    return _ours_or_installed(name, word, SAMPLERS, "opentelemetry_traces_sampler")


def _share() -> float:
    name = "OTEL_TRACES_SAMPLER_ARG"
    return environment.number(name, environment.text(name) or 1, "traces kept per trace", 1)


def _exemplar_filter() -> str:
    name = "OTEL_METRICS_EXEMPLAR_FILTER"
    value = environment.text(name) or Settings.exemplar_filter
    return choice(name, value, ("trace_based", "always_on", "always_off"))


def _interval() -> float:
    milliseconds = environment.integer("OTEL_METRIC_EXPORT_INTERVAL", 0, 1)
    return min(milliseconds, 86_400_000) / 1000 or Settings.interval


def _config_file() -> str | None:
    path = environment.text("OTEL_CONFIG_FILE")
    if path and not find_spec("opentelemetry.configuration"):
        raise SettingError("OTEL_CONFIG_FILE needs the package opentelemetry-configuration")
    return path


def _malformed_attributes() -> list[str]:
    name = "OTEL_RESOURCE_ATTRIBUTES"
    entries = filter(str.strip, (environment.text(name) or "").split(","))
    return [
        f"{name} is not valid at {entry!r}: use name=value,name=value. That entry is ignored."
        for entry in entries
        if "=" not in entry.strip()[1:]
    ]
