"""Sends one signal to one endpoint on a thread of its own, so that callers choose how long to wait.

Whatever they do not wait for is spooled, and removed from the spool once it has arrived.
"""

import math
import re
import secrets
import shlex
import threading
import time
from collections.abc import Callable

from opentelemetry import context

from trt_otel.export.delivery.backlogs import Backlog
from trt_otel.export.delivery.spool import Spool
from trt_otel.export.delivery.transport import Attempt, Status, Transport
from trt_otel.export.messages import Request, has_deltas
from trt_otel.runtime import guards, threads
from trt_otel.settings.endpoints import Endpoint

_FIRST_BACKOFF, _LONGEST_BACKOFF, _LONGEST_RETRY_AFTER = 0.25, 5.0, 3600.0
_OVERDUE = 3.0  # Seconds. A distant endpoint that keeps up is not worth a warning.
_MOST_REMARKS = 10  # Different ones. A backend may name another series each time.
_TOO_SLOW = "it is too slow to answer"


class Outbox:
    """Retries with a backoff, and warns once of an endpoint that fails."""

    def __init__(
        self,
        endpoint: Endpoint,
        transport: Transport,
        backlog: Backlog,
        spool: Spool,
        warn: Callable[[str, str], None],
    ) -> None:
        self.latency = math.inf
        self._origin = endpoint.origin
        self._transport = transport
        self._backlog = backlog
        self._spool = spool
        self._warn = warn
        self._remarks: set[str] = set()
        self._changed = threading.Condition()
        self._running = self._closed = False
        self._sending_since: float | None = None
        self._backoff = 0.0  # Zero unless the endpoint is unavailable.
        self._next_attempt = self._throttled_until = 0.0

    def submit(self, request: Request) -> None:
        """Returns at once."""
        with self._changed:
            self._backlog.add(request)
            if self._backoff:
                self._backlog.store()
            self._changed.notify_all()
            self._running = self._running or threads.start(self._run)

    def hurry(self) -> None:
        """Sends what the backlog has put off."""
        with self._changed:
            self._backlog.hurry()
            self._changed.notify_all()

    def last_call(self, deadline: float) -> None:
        """Also cuts a backoff short, unless the endpoint asked for a pause beyond `deadline`."""
        with self._changed:
            if self._throttled_until < deadline:
                self._backoff, self._next_attempt = 0.0, self._throttled_until
            self.hurry()

    def wait(self, deadline: float) -> None:
        """Returns with everything delivered or spooled. It does not wait out a backoff."""
        with self._changed:
            try:
                self._changed.wait_for(self._is_at_rest, deadline - time.monotonic())
            finally:
                self._backlog.store()
            if self._sending_since is not None:
                self.latency = max(self.latency, time.monotonic() - self._sending_since)
                if time.monotonic() - self._sending_since > _OVERDUE:
                    self._report(_TOO_SLOW)

    def warn_of_leftovers(self) -> None:
        """After the last wait."""
        with self._changed:
            if self._sending_since is not None or self._backlog.is_due():
                self._report(_TOO_SLOW if self._running else "no thread can be started")

    def close(self) -> None:
        """Ends the thread, after the request that it is sending."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _is_at_rest(self) -> bool:
        idle = self._sending_since is None and not self._backlog.is_due()
        return idle or bool(self._backoff) or not self._running

    def _run(self) -> None:
        # Or an application that traces its HTTP and gRPC calls would trace ours.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        while load := self._next():
            started = time.monotonic()
            request = None
            attempt = Attempt(Status.REFUSED, "trt_otel failed to send it", maybe_taken=True)
            with guards.guard("export"):
                request = load()
                attempt = self._transport.send(request) if request else Attempt(Status.DELIVERED)
            with self._changed, guards.guard("export"):
                delivered = attempt.status is Status.DELIVERED
                self.latency = time.monotonic() - started if delivered else math.inf
                self._sending_since = None
                self._changed.notify_all()
                self._settle(attempt)
                if attempt.maybe_taken and request and has_deltas(request):
                    self._remark(
                        "may have counted some deltas, so they are kept and not sent again"
                    )
        self._transport.close()

    def _next(self) -> Callable[[], Request | None] | None:
        with self._changed:
            while not self._closed:
                delay, due = self._next_attempt - time.monotonic(), self._backlog.is_due()
                if due and delay <= 0:
                    self._sending_since = time.monotonic()
                    return self._backlog.take()
                self._changed.wait(delay if due else None)
        return None

    def _settle(self, attempt: Attempt) -> None:
        self._backlog.settle(attempt)
        if attempt.status is Status.UNAVAILABLE:
            self._back_off(attempt.retry_after)
            self._backlog.store()
        else:
            self._backoff = 0.0
        if attempt.status is Status.PARTLY_DELIVERED:
            self._remark(f"took only a part ({attempt.detail})")
        elif attempt.status is not Status.DELIVERED:
            self._report(attempt.detail)
        elif attempt.detail:
            self._remark(f"answered with a warning ({attempt.detail})")

    def _remark(self, remark: str) -> None:
        if len(self._remarks) < _MOST_REMARKS:
            self._remarks.add(topic := self._origin + re.sub(r"\d+", "", remark))
            self._warn(topic, f"{self._origin} {remark}.")

    def _back_off(self, retry_after: float) -> None:
        now = time.monotonic()
        self._backoff = min(2 * self._backoff or _FIRST_BACKOFF, _LONGEST_BACKOFF)
        self._throttled_until = now + min(retry_after, _LONGEST_RETRY_AFTER)
        jittered = self._backoff * secrets.SystemRandom().uniform(0.5, 1)
        self._next_attempt = max(now + jittered, self._throttled_until)

    def _report(self, problem: str) -> None:
        folder = shlex.quote(str(self._spool.folder))
        self._warn(
            self._origin,
            f"cannot deliver to {self._origin} ({problem}). Compiles go on. What has not arrived "
            f"when this process ends is kept; deliver it with `trt-otel send {folder}`.",
        )
