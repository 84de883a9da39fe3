"""Delivers files, for `trt-otel send`.

Metrics are a process's totals under its own id, at the time that they were taken. A backend that
gets them twice, or after newer ones, therefore counts nothing twice.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from trt_otel.export import disk, messages, settings, transports
from trt_otel.export.delivery import spool
from trt_otel.export.delivery.endpoints import Endpoint
from trt_otel.export.delivery.sent_log import SentLog
from trt_otel.export.delivery.transport import Attempt, Status
from trt_otel.export.messages import METRICS, TRACES, Request
from trt_otel.export.prometheus import exposition

GATEWAY = settings.PUSHGATEWAY
# As in the shipped Prometheus configuration and rules, in seconds.
LATENESS = 3 * 3600
PROCESS_MEMORY = 24 * 3600

_TOO_OLD = re.compile(r"too.old|too far in the past|out.of.bounds|out.of.order", re.IGNORECASE)
_PAUSES = (0.5, 1.0)
_LONGEST_PAUSE = 30.0


@dataclass
class Tally:
    """Requests by what became of them."""

    delivered: Counter[str] = field(default_factory=Counter)  # By destination.
    sent_before: int = 0
    late: int = 0  # Taken, but so old that a Prometheus behind a Collector may drop them.
    notes: Counter[str] = field(default_factory=Counter)  # Left alone for a good reason.
    problems: dict[str, list[Path]] = field(default_factory=dict)
    unrecorded: dict[Path, str] = field(default_factory=dict)  # Folders with no sent, and why.


class Sender:
    def __init__(
        self, routes: Iterable[settings.Route], read: Callable[[Path], Iterable[Request]]
    ) -> None:
        self.tally = Tally()
        self.endpoints: dict[str, Endpoint] = {
            GATEWAY if route.kind == GATEWAY else route.signal: route.endpoint
            for route in routes
            if route.endpoint
        }
        self._read = read
        self._transports = {name: transports.create(to) for name, to in self.endpoints.items()}
        self._unavailable: dict[str, Attempt] = {}

    def send_folder(self, folder: Path, files: Sequence[Path]) -> None:
        with closing(SentLog(folder)) as sent:
            newest: dict[object, tuple[Request, Path]] = {}
            for file in files:
                if not file.exists():  # Its process, or the sender before us, has delivered it.
                    continue
                if lock := spool.lock_of(file):
                    self._send_spooled(file, lock)
                else:
                    self._send_recorded(file, sent, newest)
            for snapshot, file in newest.values():
                self._send_once(GATEWAY, snapshot, file, sent)
            if sent.problem:
                self.tally.unrecorded[folder] = sent.problem

    def close(self) -> None:
        for client in self._transports.values():
            client.close()

    def _send_spooled(self, file: Path, lock: Path) -> None:
        if disk.is_locked(lock):
            self.tally.notes["still in the hands of a running process"] += 1
            return
        disk.remove(lock)
        route = file.name.partition("-")[0]
        if route not in self.endpoints:
            self._problem(_no_endpoint(route), file)
            return
        signal = TRACES if route == TRACES else METRICS
        requests = [one for one in self._read(file) if messages.signal_of(one) == signal]
        if route == GATEWAY:
            requests = [one for request in requests for one in exposition.snapshots_in(request)]
        if len(requests) != 1:
            self._problem("damaged", file)
        elif route == GATEWAY and _age(requests[0]) > PROCESS_MEMORY:
            self._problem("too old: after a day, their process would be counted again", file)
        elif (status := self._send(route, requests[0], file)) is Status.DELIVERED:
            disk.remove(file)
        elif status is Status.PARTLY_DELIVERED:
            with suppress(OSError):
                file.rename(file.with_suffix(".rejected"))

    def _send_recorded(
        self, file: Path, sent: SentLog, newest: dict[object, tuple[Request, Path]]
    ) -> None:
        for request in self._read(file):
            signal = messages.signal_of(request)
            pushed = signal == METRICS and GATEWAY in self.endpoints
            if signal in self.endpoints:
                self._send_once(signal, request, file, sent)
            elif not pushed:
                self.tally.notes[_no_endpoint(signal)] += 1
            # A push replaces the group, so only a process's last totals may go.
            for snapshot in exposition.snapshots_in(request) if pushed else ():
                process = tuple(exposition.target(snapshot).values())
                if process not in newest or _taken(snapshot) >= _taken(newest[process][0]):
                    newest[process] = snapshot, file

    def _send_once(self, route: str, request: Request, file: Path, sent: SentLog) -> None:
        url = self.endpoints[route].url
        if sent.has(url, request):
            self.tally.sent_before += 1
        elif self._send(route, request, file) in (Status.DELIVERED, Status.PARTLY_DELIVERED):
            sent.add(url, request)

    def _send(self, route: str, request: Request, file: Path) -> Status:
        url = self.endpoints[route].url
        attempt = self._unavailable.get(route) or self._attempt(route, request)
        if attempt.status is Status.DELIVERED:
            self.tally.delivered[url] += 1
            self.tally.late += route == METRICS and _age(request) > LATENESS
        elif attempt.status is Status.UNAVAILABLE:
            self._unavailable[route] = attempt
            self._problem(f"{url} is unavailable ({attempt.detail})", file)
        else:
            how = "turned down" if attempt.status is Status.REFUSED else "partly turned down"
            why = " as too old" if _TOO_OLD.search(attempt.detail) else ""
            self._problem(f"{how}{why} by {url} ({attempt.detail})", file)
        return attempt.status

    def _attempt(self, route: str, request: Request) -> Attempt:
        if route == GATEWAY:
            request = exposition.with_clock_stopped(request)
        for pause in _PAUSES:
            attempt = self._transports[route].send(request)
            if attempt.status is not Status.UNAVAILABLE or attempt.retry_after > _LONGEST_PAUSE:
                return attempt
            time.sleep(max(pause, attempt.retry_after))
        return self._transports[route].send(request)

    def _problem(self, problem: str, file: Path) -> None:
        self.tally.problems.setdefault(problem, []).append(file)


def _no_endpoint(route: str) -> str:
    variable = "TRT_OTEL_PUSHGATEWAY" if route == GATEWAY else "OTEL_EXPORTER_OTLP_ENDPOINT"
    return f"no destination for {METRICS if route == GATEWAY else route}; set {variable}"


def _taken(snapshot: Request) -> int:
    points = (p for metric in messages.metrics_of(snapshot) for p in messages.points_of(metric))
    return max((int(point.time_unix_nano) for point in points), default=0)


def _age(snapshot: Request) -> float:
    taken = _taken(snapshot)
    return time.time() - taken / 1e9 if taken else 0.0
