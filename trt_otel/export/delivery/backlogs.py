"""What an outbox has yet to deliver, in memory and in the spool. Its lock guards every call."""

import itertools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from trt_otel.export import messages
from trt_otel.export.delivery.spool import SENDABLE, UNCONFIRMED, Spool
from trt_otel.export.delivery.transport import Attempt, Status
from trt_otel.export.messages import Request
from trt_otel.export.totals import Series, Totals, may_append

_LONGEST_QUEUE = 2000  # Anything older stays in the spool, for `trt-otel send`.
_LONGEST_QUEUE_WITHOUT_DISK = 50
_BATCH_BYTES = 1 << 19
_FEW_SERIES = 64


class Backlog(Protocol):
    """An outbox calls `take` and `settle` in turn."""

    def add(self, request: Request) -> None:
        """Notes something new to deliver."""

    def hurry(self) -> None:
        """Makes due what was put off."""

    def is_due(self) -> bool:
        """Whether there is something to send."""

    def take(self) -> Callable[[], Request | None]:
        """Chooses what to send. The result may read the disk, so it is called without the lock."""

    def settle(self, attempt: Attempt) -> None:
        """Notes what became of what was taken."""

    def store(self) -> None:
        """Puts in the spool whatever has not been delivered."""


@dataclass(eq=False, slots=True)
class _Queued:
    stem: str
    size: int
    request: Request | None  # None once it is in the spool.
    suffix: str = SENDABLE


class RequestBacklog:
    """Spans, log records or deltas: each request must arrive, and those that wait go together.

    A delta that arrives twice is counted twice. With `at_most_once`, a request is therefore marked
    as unconfirmed while it travels, and stays so unless the endpoint has surely not taken it.
    """

    def __init__(self, spool: Spool, signal: str, *, at_most_once: bool) -> None:
        self._spool = spool
        self._signal = signal
        self._at_most_once = at_most_once
        self._numbers = itertools.count()
        self._queue: deque[_Queued] = deque(maxlen=_LONGEST_QUEUE)
        self._taken: list[_Queued] = []

    def add(self, request: Request) -> None:
        stem = f"{self._signal}-{self._spool.owner}-{next(self._numbers):06}"
        self._queue.append(_Queued(stem, request.ByteSize(), request))

    def hurry(self) -> None:
        pass

    def is_due(self) -> bool:
        return bool(self._queue)

    def take(self) -> Callable[[], Request | None]:
        self._taken = [self._queue.popleft()]
        size = self._taken[0].size
        while self._queue and (size := size + self._queue[0].size) <= _BATCH_BYTES:
            self._taken.append(self._queue.popleft())
        if self._at_most_once:
            self._mark(UNCONFIRMED)
        parts = [(queued.request, queued.stem + queued.suffix) for queued in self._taken]
        return lambda: messages.joined(request or self._spool.read(name) for request, name in parts)

    def settle(self, attempt: Attempt) -> None:
        if attempt.status in (Status.DELIVERED, Status.PARTLY_DELIVERED):
            for queued in self._taken:
                self._spool.remove(queued.stem + queued.suffix, written=queued.request is None)
        elif self._at_most_once and attempt.maybe_taken:
            self._store(self._taken)
        else:
            self._mark(SENDABLE)
            self._store(self._taken)
            if attempt.status is Status.UNAVAILABLE:
                self._queue.extendleft(reversed(self._taken))
        self._taken = []

    def store(self) -> None:
        # Only the newest can still be in memory; those before them are already in the spool.
        newest = list(itertools.islice(reversed(self._queue), _LONGEST_QUEUE_WITHOUT_DISK))
        if not self._store([*self._taken, *reversed(newest)]):
            while len(self._queue) > _LONGEST_QUEUE_WITHOUT_DISK:
                self._queue.popleft()

    def _store(self, chosen: list[_Queued]) -> bool:
        for queued in chosen:
            if queued.request is not None:
                if not self._spool.write(queued.stem + queued.suffix, queued.request):
                    return False
                queued.request = None
        return True

    def _mark(self, suffix: str) -> None:
        for queued in self._taken:
            if queued.request is None and queued.suffix != suffix:
                self._spool.rename(queued.stem + queued.suffix, suffix)
            queued.suffix = suffix


class TotalsBacklog:
    """Cumulative metrics: only the newest point of each series must arrive.

    With `whole`, as for a Pushgateway, each request holds every series. A large request waits in
    the spool until as many points have changed, so that the work for each change stays the same.
    """

    def __init__(self, spool: Spool, route: str, *, whole: bool) -> None:
        self._spool = spool
        self._name = f"{route}-{spool.owner}{SENDABLE}"
        self._whole = whole
        self._totals = Totals()
        self._written = 0  # Points in the spool's file.
        self._undelivered: dict[Series, None] = {}
        self._unstored: dict[Series, None] = {}
        self._taken: dict[Series, Any] = {}
        self._credit = 0  # Points that have come since the last attempt.
        self._hurried = self._spooled = False

    def add(self, request: Request) -> None:
        series = dict.fromkeys(self._totals.add(request))
        self._undelivered |= series
        self._unstored |= series
        self._credit += len(series)
        # The spool must never hold older totals than the backend: sent later, they would take a
        # Pushgateway's counts back down.
        if self._spooled:
            self.store()

    def hurry(self) -> None:
        self._hurried = self._hurried or self._credit > 0

    def is_due(self) -> bool:
        size = len(self._needed())
        earned = self._credit >= size or (self._credit > 0 and size <= _FEW_SERIES)
        return bool(self._undelivered) and (earned or self._hurried)

    def take(self) -> Callable[[], Request | None]:
        self._credit, self._hurried = 0, False
        self._taken = {series: self._totals.points[series] for series in self._undelivered}
        request = self._totals.request(self._needed())
        return lambda: request

    def settle(self, attempt: Attempt) -> None:
        if attempt.status in (Status.UNAVAILABLE, Status.REFUSED):
            self._hurried = self._hurried or attempt.status is Status.UNAVAILABLE
            self.store()
            return
        for series, point in self._taken.items():
            if self._totals.points[series] is point:
                del self._undelivered[series]
                self._unstored.pop(series, None)
        if self._spooled and not self._undelivered:
            self._spool.remove(self._name)
            self._spooled, self._written = False, 0

    def store(self) -> None:
        if not self._unstored:
            return
        self._spooled = True
        changed, needed = list(self._unstored), self._needed()
        if may_append(self._written, len(changed), len(needed)):
            if self._spool.append(self._name, self._totals.request(changed)):
                self._written += len(changed)
                self._unstored = {}
                return
            self._written = 0  # It may have been dropped to make room.
        if self._spool.write(self._name, self._totals.request(needed)):
            self._written, self._unstored = len(needed), {}

    def _needed(self) -> dict[Series, Any]:
        return self._totals.points if self._whole else self._undelivered
