"""One scrape port for all of a user's processes on a host.

Each process keeps its newest snapshot in a private folder. Whichever holds the port serves them
all, and the others stand by to take over when it exits.
"""

import getpass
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

from trt_otel import guards
from trt_otel.export import disk, messages
from trt_otel.export.prometheus import exposition

# Seconds for which a finished process's snapshot is kept. A second Prometheus needs its turn too.
KEPT_AFTER_SCRAPE = 300
KEPT_UNSCRAPED = 86400
_TAKEOVER_INTERVAL = 0.5


def private_folder(port: int) -> Path:
    """Raises `OSError` if somebody else could put series in it, or read them."""
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    folder = Path(tempfile.gettempdir(), f"trt-otel-{user}-{port}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    shared = hasattr(os, "getuid") and (status.st_uid != user or status.st_mode & 0o077)
    if shared or not stat.S_ISDIR(status.st_mode):
        raise PermissionError(f"{folder} is not a folder private to this user")
    return folder


class ScrapeEndpoint:
    def __init__(
        self, address: tuple[str, int], owner: str, warn: Callable[[str, str], None]
    ) -> None:
        self._address = address
        self._owner = owner
        self._warn = warn
        self._alive: int | None = None
        self._port_lock: int | None = None
        self._server: _Server | None = None
        self._thread: threading.Thread | None = None
        self._closed = threading.Event()
        self._reading = threading.Lock()

    def start(self) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="trt_otel", daemon=True)
            self._take_port(quietly=False)
            with suppress(RuntimeError):  # No thread can be had. Another process will serve.
                self._thread.start()

    def submit(self, request: messages.Request) -> None:
        self.start()
        try:
            path = private_folder(self._address[1]) / f"{self._owner}.snapshot"
            if self._alive is None or not path.with_suffix(".lock").exists():
                self._alive = disk.lock(path.with_suffix(".lock"), wait=True)
            disk.replace(path, request.SerializeToString())
        except OSError as error:
            self._warn("scrape", f"cannot keep metrics for the scrape endpoint ({error}).")

    def close(self) -> None:
        self._closed.set()
        if self._server:
            with suppress(OSError):
                self._server.socket.shutdown(socket.SHUT_RDWR)  # Frees the port at once.
        self._release()

    def abandon(self) -> None:
        """In a forked child, whose copy of the socket would keep the port with nobody serving."""
        if self._server:
            self._server.socket.close()

    def page(self) -> bytes:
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
        for path in sorted(private_folder(self._address[1]).glob("*.snapshot")):
            finished = self._has_finished(path)  # Asked first, so that what we read is final.
            try:
                snapshot = messages.empty(messages.METRICS)
                snapshot.ParseFromString(path.read_bytes())
            except (OSError, DecodeError):
                continue
            if finished:
                snapshot = exposition.with_clock_stopped(snapshot)
                with suppress(OSError):
                    path.with_suffix(".scraped").touch(exist_ok=False)
            if snapshot.ListFields():
                yield snapshot

    def _drop_expired(self) -> None:
        for path in private_folder(self._address[1]).glob("*.snapshot"):
            scraped = _age(path.with_suffix(".scraped"))
            expired = scraped > KEPT_AFTER_SCRAPE or _age(path) > KEPT_UNSCRAPED
            if expired and self._has_finished(path):
                for suffix in (".snapshot", ".scraped", ".lock", ".tmp"):
                    disk.remove(path.with_suffix(suffix))

    def _has_finished(self, path: Path) -> bool:
        return path.stem != self._owner and not disk.is_locked(path.with_suffix(".lock"))


def _age(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except OSError:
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
