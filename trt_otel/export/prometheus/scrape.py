"""One scrape port for all of a user's processes on a host.

Each process keeps its totals in a file in a private folder. Whichever holds the port serves them
all, and the others stand by to take over when it exits.
"""

import base64
import os
import socket
import socketserver
import stat
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from trt_otel.export import disk, messages
from trt_otel.export.prometheus import exposition
from trt_otel.export.totals import Totals, may_append
from trt_otel.runtime import guards, threads
from trt_otel.settings.standard_variables import METRICS

# Seconds for which a finished process's snapshot is kept. A second Prometheus needs its turn too.
KEPT_AFTER_SCRAPE = 300
KEPT_UNSCRAPED = 86400
_TAKEOVER_INTERVAL = 0.5
_TOTALS = ".totals"  # Requests in base64, one a line. A later point replaces an earlier one.
_SNAPSHOT = ".snapshot"  # One request, as trt_otel 0.1 writes it.


def private_folder(port: int) -> Path:
    """Raises `OSError` if somebody else could put series in it, or read them."""
    folder = Path(tempfile.gettempdir(), f"trt-otel-{disk.user()}-{port}")
    with guards.ignoring(FileExistsError):
        folder.mkdir(mode=0o700)
    status = folder.lstat()
    shared = hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o077)
    if shared or not stat.S_ISDIR(status.st_mode):
        raise PermissionError(f"{folder} is not a folder private to this user")
    return folder


class ScrapeEndpoint:
    """Keeps this process's totals for whoever serves the port, and serves it when it can."""

    def __init__(
        self, address: tuple[str, int], owner: str, warn: Callable[[str, str], None]
    ) -> None:
        self._address = address
        self._owner = owner
        self._warn = warn
        self._alive: int | None = None
        self._port_lock: int | None = None
        self._server: _Server | None = None
        self._started = False
        self._totals = Totals()
        self._written = 0  # Points in this process's file.
        self._closed = threading.Event()
        self._reading = threading.Lock()

    def start(self) -> None:
        """Takes the port, or stands by for it. With no thread, another process will serve."""
        if not self._started:
            self._started = True
            self._take_port(quietly=False)
            threads.start(self._run)

    def submit(self, request: messages.Request) -> None:
        """Takes cumulative points of any of the series."""
        self.start()
        changed, points = sum(self._totals.add(request).values()), self._totals.points
        written, self._written = self._written, 0
        try:
            path = private_folder(self._address[1]) / f"{self._owner}{_TOTALS}"
            if self._alive is None or not path.with_suffix(".lock").exists():
                self._alive = disk.lock(path.with_suffix(".lock"), wait=True)
            if may_append(written, changed, len(points)) and path.exists():
                disk.append(path, _line(request))
                self._written = written + max(changed, 1)
            else:
                disk.replace(path, _line(self._totals.request(points)))
                self._written = len(points)
        except OSError as error:
            guards.raise_if_from_a_signal_handler(error)
            self._warn("scrape", f"cannot keep metrics for the scrape endpoint ({error}).")

    def close(self) -> None:
        """Leaves the port, and the serving of this process's totals, to another process."""
        self._closed.set()
        if self._server:
            with guards.ignoring(OSError):
                self._server.socket.shutdown(socket.SHUT_RDWR)  # Frees the port at once.
        self._release()

    def abandon(self) -> None:
        """In a forked child, whose copy of the socket would keep the port with nobody serving."""
        if self._server:
            self._server.socket.close()

    def page(self) -> bytes:
        """The series of every process, in Prometheus's text format."""
        with self._reading:
            return exposition.render(self._snapshots())

    def _run(self) -> None:
        while self._server is None and not self._closed.wait(_TAKEOVER_INTERVAL):
            self._take_port(quietly=True)
        if self._server:
            with self._server:
                while not self._closed.is_set():
                    self._server.handle_request()

    def _take_port(self, *, quietly: bool) -> None:
        host, port = self._address
        try:
            # The lock tells a port that one of us holds from a port that a stranger holds.
            self._port_lock = disk.lock(private_folder(port) / "port.lock")
            if self._port_lock is not None:
                self._drop_expired()
                self._server = _Server(self._address, self)
        except OSError as error:
            guards.raise_if_from_a_signal_handler(error)
            if self._port_lock is not None:
                os.close(self._port_lock)
                self._port_lock = None
            if not quietly:
                self._warn(
                    "scrape",
                    f"cannot serve metrics on {host}:{port} ({error.strerror or error}), and "
                    "keeps trying. OTEL_EXPORTER_PROMETHEUS_PORT chooses another port.",
                )

    def _release(self) -> None:
        descriptors, self._alive, self._port_lock = (self._alive, self._port_lock), None, None
        for descriptor in descriptors:
            if descriptor is not None:
                os.close(descriptor)

    def _snapshots(self) -> Iterator[messages.Request]:
        self._drop_expired()
        for path in self._files():
            finished = self._has_finished(path)  # Asked first, so that what we read is final.
            try:
                snapshot = _read(path)
            except (OSError, ValueError, DecodeError):
                continue
            if finished:
                with suppress(OSError):
                    path.with_suffix(".scraped").touch(exist_ok=False)
            if snapshot.ListFields():
                yield snapshot

    def _drop_expired(self) -> None:
        for path in self._files():
            scraped = _age(path.with_suffix(".scraped"))
            expired = scraped > KEPT_AFTER_SCRAPE or _age(path) > KEPT_UNSCRAPED
            if expired and self._has_finished(path):
                for suffix in (path.suffix, ".scraped", ".lock", ".tmp"):
                    disk.remove(path.with_suffix(suffix))

    def _files(self) -> list[Path]:
        paths = private_folder(self._address[1]).iterdir()
        return sorted(path for path in paths if path.suffix in (_TOTALS, _SNAPSHOT))

    def _has_finished(self, path: Path) -> bool:
        return path.stem != self._owner and not disk.is_locked(path.with_suffix(".lock"))


def _line(request: messages.Request) -> bytes:
    return base64.b64encode(request.SerializeToString()) + b"\n"


def _read(path: Path) -> messages.Request:
    request, content = messages.empty(METRICS), path.read_bytes()
    if path.suffix == _SNAPSHOT:
        return request.FromString(content)
    totals = Totals()
    for line in content.split(b"\n")[:-1]:  # What follows the last newline is still being written.
        totals.add(request.FromString(base64.b64decode(line)))
    return totals.request(totals.points) if totals.points else request


def _age(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except OSError as error:
        guards.raise_if_from_a_signal_handler(error)
        return 0.0


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = os.name == "posix"  # On Windows it would let two processes bind.
    daemon_threads = True
    timeout = 1.0

    def __init__(self, address: tuple[str, int], endpoint: ScrapeEndpoint) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        self.endpoint = endpoint
        super().__init__(address, _Handler)

    def handle_error(self, *_: Any) -> None:
        """A scraper that hangs up is no reason to print a traceback in the user's job."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        # Anything else, a health check say, must not count as a scrape.
        if self.path.partition("?")[0].rstrip("/") != "/metrics":
            self.send_error(404, "The metrics are at /metrics")
            return
        page = None
        with guards.guard("scrape"), suppress(OSError):
            page = self.server.endpoint.page()
        if page is None:
            self.send_error(500, "The snapshots cannot be read")
            return
        self.send_response(200)
        self.send_header("Content-Type", exposition.CONTENT_TYPE)
        self.send_header("Content-Length", str(len(page)))
        self.end_headers()
        self.wfile.write(page)

    def log_message(self, *_: Any) -> None:
        pass
