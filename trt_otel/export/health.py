"""Tries each configured destination, for `trt-otel doctor`. No telemetry is sent."""

import os
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from trt_otel.export import disk, messages, transports
from trt_otel.export.delivery import spool, transport
from trt_otel.export.delivery.http_client import HttpClient
from trt_otel.export.prometheus import scrape
from trt_otel.settings import routes
from trt_otel.settings.endpoints import Endpoint
from trt_otel.settings.environment import SettingError

_TIMEOUT = 3.0


@dataclass(frozen=True)
class Result:
    """One line of `trt-otel doctor`."""

    description: str
    ok: bool
    detail: str


def check() -> list[Result]:
    """One result a destination, with no credentials in any. A bad setting is a result too."""
    try:
        chosen = routes.load()
    except SettingError as error:
        return [Result("export settings", False, str(error))]
    problems = [Result("export settings", False, problem) for problem in chosen.problems]
    problems += [Result("export settings", True, remark) for remark in chosen.unused]
    if chosen.config_file:
        return [*problems, Result(f"telemetry as {chosen.config_file} says", True, "not tried")]
    if not chosen.routes:
        why = "OTEL_SDK_DISABLED is set" if chosen.disabled else "every exporter is set to none"
        return [*problems, Result("telemetry", True, f"off, because {why}")]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda route: _check(route, chosen.directory), chosen.routes))
    if any(route.endpoint for route in chosen.routes):
        results.append(_check_spool(spool.folder_in(chosen.directory)))
    return [*problems, *results]


def _check(route: routes.Route, directory: Path) -> Result:
    if route.endpoint:
        ok, detail = _probe(route, replace(route.endpoint, timeout=_TIMEOUT))
    elif route.kind == routes.SCRAPE:
        ok, detail = _can_serve(*route.address)
    elif route.kind == routes.PLUGIN:
        ok, detail = True, "it is installed, and was not tried"
    else:
        ok, detail = _can_write(directory) if route.kind == routes.FILE else (True, "")
    return Result(f"{route.signal} {route.describe(directory)}", ok, detail)


def _probe(route: routes.Route, endpoint: Endpoint) -> tuple[bool, str]:
    if route.kind == routes.PUSHGATEWAY:
        with closing(HttpClient(endpoint)) as gateway:
            attempt = gateway.exchange("GET", "/-/ready")
    else:
        # An empty request goes through TLS, the credentials and the path, and stores nothing.
        with closing(transports.create(endpoint)) as client:
            attempt = client.send(messages.empty(route.signal))
    return attempt.status is transport.Status.DELIVERED, attempt.detail or "it answers"


def _can_serve(host: str, port: int) -> tuple[bool, str]:
    try:
        if disk.is_locked(scrape.private_folder(port) / "port.lock"):
            return True, "a running process serves it"
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        return False, error.strerror or str(error)
    return True, "the port is free"


def _can_write(directory: Path) -> tuple[bool, str]:
    try:
        existing = next(filter(os.path.lexists, (directory, *directory.parents)), directory)
        with tempfile.TemporaryFile(dir=existing, buffering=0) as file:
            file.write(b"\n")
    except OSError as error:
        return False, f"cannot write there: {error.strerror}"
    return True, "it can be written"


def _check_spool(folder: Path) -> Result:
    ok, detail = _can_write(folder)
    if ok and (waiting := sum(1 for _ in folder.glob("*.jsonl"))):
        detail = f"{waiting} files are waiting for `trt-otel send`"
    return Result(f"undelivered telemetry to {folder}", ok, detail)
