"""Carries one signal to one endpoint on a thread of its own, so that callers choose how long to
wait. Whatever they do not wait for is spooled, and removed from the spool once it has arrived.
"""

import itertools
import secrets
import shlex
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from opentelemetry import context

from trt_otel import guards
from trt_otel.export import messages
from trt_otel.export.delivery import endpoints
from trt_otel.export.delivery.spool import Spool
from trt_otel.export.delivery.transport import Attempt, Status, Transport
from trt_otel.export.delivery.wait_budget import PROMPT

_FIRST_BACKOFF, _LONGEST_BACKOFF, _LONGEST_RETRY_AFTER = 0.25, 5.0, 3600.0
_NOTICEABLE = 0.25  # Seconds. A distant endpoint that keeps up is not worth a warning.
_LONGEST_QUEUE = 2000  # Anything older stays in the spool, for `trt-otel send`.
_LONGEST_QUEUE_WITHOUT_DISK = 50


@dataclass(eq=False, slots=True)
class _Parcel:
    name: str
    request: messages.Request | None  # None once it is in the spool.


class Outbox:
    def __init__(
        self,
        signal: str,
        endpoint: endpoints.Endpoint,
        transport: Transport,
        spool: Spool,
        warn: Callable[[str, str], None],
    ) -> None:
        self.prompt = False
        self._endpoint = endpoint
        self._transport = transport
        self._spool = spool
        self._warn = warn
        route = endpoint.protocol if endpoint.protocol == endpoints.PUSHGATEWAY else signal
        self._stem = f"{route}-{spool.owner}"
        self._newest_only = signal == messages.METRICS  # Totals: each replaces the one before.
        self._numbers = itertools.count()
        self._queue: deque[_Parcel] = deque(maxlen=1 if self._newest_only else _LONGEST_QUEUE)
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._backoff = 0.0  # Zero unless the endpoint is unavailable.
        self._next_attempt = self._throttled_until = 0.0
        self._latency = 0.0  # Of the last attempt.
        self._closed = False

    def submit(self, request: messages.Request) -> None:
        number = "" if self._newest_only else f"-{next(self._numbers):06}"
        parcel = _Parcel(f"{self._stem}{number}.jsonl", request)
        with self._changed:
            self._queue.append(parcel)
            # The spool must never hold older totals than the backend: sent later, they would
            # take a Pushgateway's counts back down.
            if self._backoff or (self._newest_only and self._spool.holds(parcel.name)):
                self._store(parcel)
            self._changed.notify_all()
            if self._thread is None:
                with suppress(RuntimeError):  # No thread can be had, so it will be spooled.
                    thread = threading.Thread(target=self._run, name="trt_otel", daemon=True)
                    thread.start()
                    self._thread = thread

    def wait(self, deadline: float, *, last: bool) -> None:
        """Returns with everything delivered or spooled. It does not wait out a backoff."""
        started = time.monotonic()
        with self._changed:
            if last and self._throttled_until < deadline:
                self._backoff, self._next_attempt = 0.0, self._throttled_until
                self._changed.notify_all()
            try:
                self._changed.wait_for(
                    lambda: not self._queue or self._backoff, deadline - time.monotonic()
                )
            finally:
                if self._queue and not self._backoff:
                    self.prompt = False
                    if last or max(self._latency, time.monotonic() - started) > _NOTICEABLE:
                        self._report("it is too slow to answer")
                self._store_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _run(self) -> None:
        # Or an application that traces its HTTP and gRPC calls would trace ours.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        while parcel := self._next():
            started = time.monotonic()
            attempt = Attempt(Status.REFUSED, "trt_otel failed to send it")
            with guards.guard("export"):
                request = parcel.request or self._spool.read(parcel.name)
                attempt = self._transport.send(request) if request else Attempt(Status.DELIVERED)
            with self._changed, guards.guard("export"):
                self._latency = time.monotonic() - started
                self.prompt = self._latency < PROMPT and attempt.status is Status.DELIVERED
                self._changed.notify_all()
                self._settle(parcel, attempt)
        self._transport.close()

    def _next(self) -> _Parcel | None:
        with self._changed:
            while not self._closed:
                delay = self._next_attempt - time.monotonic()
                if self._queue and delay <= 0:
                    return self._queue[0]
                self._changed.wait(delay if self._queue else None)
        return None

    def _settle(self, parcel: _Parcel, attempt: Attempt) -> None:
        if attempt.status is Status.UNAVAILABLE:
            self._back_off(attempt.retry_after)
            self._report(attempt.detail)
            self._store_all()
            return
        self._backoff = 0.0
        if self._queue and self._queue[0] is parcel:
            self._queue.popleft()
        elif self._newest_only:
            return  # Newer totals have taken its place, in the spool too.
        if attempt.status is Status.REFUSED:
            self._report(attempt.detail)
            self._store(parcel)
            return
        self._spool.remove(parcel.name)
        if attempt.status is Status.PARTLY_DELIVERED:
            origin = self._endpoint.origin
            self._warn(f"partly {origin}", f"{origin} took only a part ({attempt.detail}).")

    def _back_off(self, retry_after: float) -> None:
        now = time.monotonic()
        self._backoff = min(2 * self._backoff or _FIRST_BACKOFF, _LONGEST_BACKOFF)
        self._throttled_until = now + min(retry_after, _LONGEST_RETRY_AFTER)
        jittered = self._backoff * secrets.SystemRandom().uniform(0.5, 1)
        self._next_attempt = max(now + jittered, self._throttled_until)

    def _store_all(self) -> None:
        # Only the newest can still be in memory; those before them are already in the spool.
        for parcel in list(itertools.islice(reversed(self._queue), _LONGEST_QUEUE_WITHOUT_DISK)):
            self._store(parcel)

    def _store(self, parcel: _Parcel) -> None:
        if parcel.request is None:
            return
        if self._spool.write(parcel.name, parcel.request):
            parcel.request = None
        else:
            while len(self._queue) > _LONGEST_QUEUE_WITHOUT_DISK:
                self._queue.popleft()

    def _report(self, problem: str) -> None:
        origin, folder = self._endpoint.origin, str(self._spool.folder)
        self._warn(
            origin,
            f"cannot deliver to {origin} ({problem}). Compiles go on. What has not arrived when "
            f"this process ends is kept; deliver it with `trt-otel send {shlex.quote(folder)}`.",
        )
