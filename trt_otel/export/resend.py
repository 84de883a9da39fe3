"""Delivers files, for `trt-otel send`.

Totals go under their process's id, at the time that they were taken. A backend that gets them
twice, or after newer ones, therefore counts nothing twice. It would count a delta twice, so a delta
is marked as sent before it goes, and unmarked only if it has surely not arrived.
"""

import os
import re
import stat
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from trt_otel.export import disk, messages, totals, transports
from trt_otel.export.delivery import spool
from trt_otel.export.delivery.sent_log import SentLog
from trt_otel.export.delivery.transport import Attempt, Status
from trt_otel.export.files import EXPORTED_SUFFIX
from trt_otel.export.messages import Request
from trt_otel.export.prometheus import exposition
from trt_otel.settings import routes, variables
from trt_otel.settings.endpoints import Endpoint
from trt_otel.settings.standard_variables import METRICS

GATEWAY = routes.PUSHGATEWAY
# As in the shipped Prometheus configuration and rules, in seconds.
LATENESS = 3 * 3600
PROCESS_MEMORY = 24 * 3600

_TOO_OLD = re.compile(r"too.old|too far in the past|out.of.bounds|out.of.order", re.IGNORECASE)
_TAKEN = (Status.DELIVERED, Status.PARTLY_DELIVERED)
_EXPORTED = f"its process exported its own metrics; to send them again, delete *{EXPORTED_SUFFIX}"
_UNNOTED = "deltas, which would go again next time because this folder cannot be written"
_PAUSES = (0.5, 1.0)
_LONGEST_PAUSE = 30.0


@dataclass
class Tally:
    """Requests by what became of them."""

    delivered: Counter[str] = field(default_factory=Counter)  # By destination.
    sent_before: int = 0
    late: int = 0  # Taken, but so old that a Prometheus behind a Collector may drop them.
    warnings: Counter[str] = field(default_factory=Counter)  # Of backends that rejected nothing.
    notes: Counter[str] = field(default_factory=Counter)  # Left alone for a good reason.
    problems: dict[str, list[Path]] = field(default_factory=dict)
    unrecorded: dict[Path, str] = field(
        default_factory=dict
    )  # Folders with no log of sends, and why.


class Resender:
    """Sends what `read` finds in files to the endpoints of `routes`."""

    def __init__(
        self, chosen: Sequence[routes.Route], read: Callable[[Path], Iterable[Request]]
    ) -> None:
        self.tally = Tally()
        self.endpoints: dict[str, Endpoint] = {
            GATEWAY if route.kind == GATEWAY else route.signal: route.endpoint
            for route in chosen
            if route.endpoint
        }
        self._as_deltas = any(route.deltas for route in chosen)
        self._read = read
        self._transports = {name: transports.create(to) for name, to in self.endpoints.items()}
        self._unavailable: dict[str, Attempt] = {}

    def send_folder(self, folder: Path, files: Sequence[Path]) -> None:
        """Sends `files`, which are all in `folder`, once no other sender is at work there."""
        with closing(SentLog(folder)) as sent:
            pushes: dict[object, list[tuple[Request, Path]]] = defaultdict(list)
            for file in files:
                if not file.exists():  # Its process, or the sender before us, has delivered it.
                    continue
                if lock := spool.lock_of(file):
                    self._send_spooled(file, lock)
                else:
                    self._send_recorded(file, sent, pushes)
            # A push replaces the group, so only a process's last totals may go.
            for found in pushes.values():
                found.sort(key=lambda pair: _taken(pair[0]))
                last = totals.merged([snapshot for snapshot, _ in found])
                if _age(last) > PROCESS_MEMORY and _was_exported(found[-1][1]):
                    self.tally.notes[_EXPORTED] += 1
                else:
                    self._send_once(GATEWAY, last, last, found[-1][1], sent)
            if sent.problem:
                self.tally.unrecorded[folder] = sent.problem

    def close(self) -> None:
        """Closes the connections."""
        for client in self._transports.values():
            client.close()

    def _send_spooled(self, file: Path, lock: Path) -> None:
        if _is_another_users(file):
            self.tally.notes["spooled by another user, who alone can remove it"] += 1
            return
        if disk.is_locked(lock):
            self.tally.notes["still in the hands of a running process"] += 1
            return
        disk.remove(lock)
        route = file.name.partition("-")[0]
        if route not in self.endpoints:
            self._problem(_no_endpoint(route), file)
        elif (request := self._spooled(route, file)) is None:
            self._problem("damaged", file)
        elif route == GATEWAY and _age(request) > PROCESS_MEMORY:
            self._problem("too old: after a day, their process would be counted again", file)
        else:
            self._send_and_remove(route, request, file)

    def _send_and_remove(self, route: str, request: Request, file: Path) -> None:
        if messages.has_deltas(request):
            file = disk.rename(file, spool.UNCONFIRMED)
            if file.suffix != spool.UNCONFIRMED:
                self._problem(_UNNOTED, file)
                return
        attempt = self._send(route, request)
        if attempt.status in _TAKEN:
            with suppress(OSError):
                spool.note_missing(file.parent, file.name)
        if attempt.status is Status.PARTLY_DELIVERED:
            file = disk.rename(file, spool.REJECTED)
        elif attempt.status is not Status.DELIVERED:
            if file.suffix == spool.UNCONFIRMED and not attempt.maybe_taken:
                file = disk.rename(file, spool.SENDABLE)
        elif attempt.detail or _is_late(route, request):  # It may yet have been dropped.
            file = disk.rename(file, spool.UNCONFIRMED)
        else:
            disk.remove(file)
        self._count(route, request, attempt, file)

    def _spooled(self, route: str, file: Path) -> Request | None:
        signal = METRICS if route == GATEWAY else route
        requests = [one for one in self._read(file) if messages.signal_of(one) == signal]
        if route == GATEWAY:
            requests = [one for request in requests for one in exposition.snapshots_in(request)]
        if requests and signal == METRICS and not messages.has_deltas(requests[0]):
            return totals.merged(requests)
        return messages.joined(requests)

    def _send_recorded(
        self, file: Path, sent: SentLog, pushes: dict[object, list[tuple[Request, Path]]]
    ) -> None:
        so_far: dict[object, totals.Totals] = defaultdict(totals.Totals)
        for request in self._read(file):
            signal = messages.signal_of(request)
            pushed = signal == METRICS and GATEWAY in self.endpoints
            outgoing = request
            converted = signal == METRICS and self._as_deltas and not messages.has_deltas(request)
            if converted and _was_exported(file):
                self.tally.notes[_EXPORTED] += 1
                outgoing = None
            elif converted:
                parts = messages.by_resource(request)
                outgoing = messages.joined(so_far[_process(p)].as_deltas(p) for p in parts)
            if signal not in self.endpoints and not pushed:
                self.tally.notes[_no_endpoint(signal)] += 1
            elif signal in self.endpoints and outgoing is not None:
                self._send_once(signal, request, outgoing, file, sent)
            for snapshot in exposition.snapshots_in(request) if pushed else ():
                pushes[_process(snapshot)].append((snapshot, file))

    def _send_once(
        self, route: str, recorded: Request, outgoing: Request, file: Path, sent: SentLog
    ) -> None:
        url = self.endpoints[route].url
        if sent.has(url, recorded):
            self.tally.sent_before += 1
            return
        marked_first = messages.has_deltas(outgoing) and route not in self._unavailable
        if marked_first:
            sent.add(url, recorded)
            if sent.problem:
                sent.withdraw(url, recorded)
                self._problem(_UNNOTED, file)
                return
        attempt = self._send(route, outgoing)
        if attempt.status in _TAKEN and not marked_first:
            sent.add(url, recorded)
        elif marked_first and attempt.status not in _TAKEN and not attempt.maybe_taken:
            sent.withdraw(url, recorded)
        self._count(route, outgoing, attempt, file)

    def _send(self, route: str, request: Request) -> Attempt:
        attempt = self._unavailable.get(route) or self._attempt(route, request)
        if attempt.status is Status.UNAVAILABLE:
            self._unavailable[route] = replace(attempt, maybe_taken=False)  # For those to come.
        elif attempt.status is Status.DELIVERED and _TOO_OLD.search(attempt.detail):
            return replace(attempt, status=Status.PARTLY_DELIVERED)
        return attempt

    def _count(self, route: str, request: Request, attempt: Attempt, file: Path) -> None:
        url = self.endpoints[route].url
        if attempt.status is Status.DELIVERED:
            self.tally.delivered[url] += 1
            self.tally.late += _is_late(route, request)
            if attempt.detail:
                self.tally.warnings[f"{url} answered with a warning ({attempt.detail})"] += 1
        elif attempt.maybe_taken and messages.has_deltas(request):
            doubt = f"deltas that {url} may have counted ({attempt.detail})"
            self._problem(f"{doubt}, which are not sent again", file)
        elif attempt.status is Status.UNAVAILABLE:
            self._problem(f"{url} is unavailable ({attempt.detail})", file)
        else:
            how = "turned down" if attempt.status is Status.REFUSED else "partly turned down"
            why = " as too old" if _TOO_OLD.search(attempt.detail) else ""
            self._problem(f"{how}{why} by {url} ({attempt.detail})", file)

    def _attempt(self, route: str, request: Request) -> Attempt:
        for pause in _PAUSES:
            attempt = self._transports[route].send(request)
            if attempt.status is not Status.UNAVAILABLE or attempt.retry_after > _LONGEST_PAUSE:
                return attempt
            if attempt.maybe_taken and messages.has_deltas(request):
                return attempt
            time.sleep(max(pause, attempt.retry_after))
        return self._transports[route].send(request)

    def _problem(self, problem: str, file: Path) -> None:
        self.tally.problems.setdefault(problem, []).append(file)


def _is_another_users(file: Path) -> bool:
    """Then it could be sent but not removed, and would go again every time."""
    folder = file.parent.stat()
    if not hasattr(os, "geteuid") or os.geteuid() in (0, folder.st_uid):
        return False
    if folder.st_mode & stat.S_ISVTX:
        return file.stat().st_uid != os.geteuid()
    return not os.access(file.parent, os.W_OK)


def _was_exported(file: Path) -> bool:
    """By its stem, since it may have been gzipped or rotated."""
    return (file.parent / (file.name.partition(".")[0] + EXPORTED_SUFFIX)).exists()


def _is_late(route: str, request: Request) -> bool:
    return route == METRICS and _age(request) > LATENESS


def _process(request: Request) -> object:
    return tuple(exposition.target(request).values())


def _no_endpoint(route: str) -> str:
    variable = variables.PUSHGATEWAY if route == GATEWAY else "OTEL_EXPORTER_OTLP_ENDPOINT"
    return f"no destination for {METRICS if route == GATEWAY else route}; set {variable}"


def _taken(snapshot: Request) -> int:
    points = (p for metric in messages.metrics_of(snapshot) for p in messages.points_of(metric))
    return max((int(point.time_unix_nano) for point in points), default=0)


def _age(snapshot: Request) -> float:
    taken = _taken(snapshot)
    return time.time() - taken / 1e9 if taken else 0.0
