"""How long a process will wait for its endpoints."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Protocol

# Waiting is free for an endpoint that answers within this many seconds.
PROMPT = 0.05
_PROMPT_IN_A_WORKER = 0.5
_REFILL_SECONDS = 120.0  # From empty to full.


class Sender(Protocol):
    """Delivers on a thread of its own."""

    latency: float  # Of its last delivery. It is infinite if that failed, or is overdue.

    def last_call(self, deadline: float) -> None:
        """Asks it to hold nothing back, and to retry at once."""

    def wait(self, deadline: float) -> None:
        """Returns when it has nothing to send, or at `deadline`."""


class WaitBudget:
    """Compilations may spend half of it. The rest is kept for a last attempt at exit."""

    def __init__(self, seconds: float) -> None:
        self._size = self._left = seconds
        self._free = PROMPT
        self._refilled = time.monotonic()

    def expect_a_sudden_end(self) -> None:
        """A pool ends its workers with SIGTERM, so any delivery may be a worker's last."""
        self._free = _PROMPT_IN_A_WORKER

    def wait_briefly(self, senders: Sequence[Sender]) -> None:
        """After an event."""
        self._wait(senders, self._refill() - self._size / 2, self._free, last=False)

    def wait_in_full(self, senders: Sequence[Sender]) -> None:
        """For a flush, whatever has been spent."""
        self._refill()
        self._wait(senders, self._size, self._free, last=True)

    def wait_at_exit(self, senders: Sequence[Sender]) -> None:
        """An endpoint that has been answering gets its half, even after a flush."""
        self._wait(senders, self._refill(), self._size / 2, last=True)

    def _refill(self) -> float:
        now = time.monotonic()
        earned = self._size * (now - self._refilled) / _REFILL_SECONDS
        self._left, self._refilled = min(self._size, self._left + earned), now
        return self._left

    def _wait(self, senders: Sequence[Sender], allowed: float, free: float, *, last: bool) -> None:
        started = time.monotonic()
        healthy = all(sender.latency < free for sender in senders)
        # Each must get its turn, and so spool what it holds, even after a KeyboardInterrupt.
        turns = [(one, started + max(allowed, free * (one.latency < free))) for one in senders]
        with ExitStack() as unfinished:
            for sender, _ in turns:
                unfinished.callback(sender.wait, started)
            for sender, deadline in turns if last else ():  # Before any is waited for.
                sender.last_call(deadline)
            for sender, deadline in turns:
                sender.wait(deadline)
            unfinished.pop_all()
        self._refilled = time.monotonic()
        waited = self._refilled - started
        if waited > free or not healthy:
            self._left = max(0.0, self._left - waited)
