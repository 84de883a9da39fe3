"""How long a process will wait for its endpoints, over its whole life."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Protocol

# An endpoint that answers within this many seconds is healthy, and waiting for it is free.
PROMPT = 0.05


class Carrier(Protocol):
    prompt: bool  # Its last delivery succeeded within `PROMPT`.

    def wait(self, deadline: float, *, last: bool) -> None: ...


class WaitBudget:
    """Compilations may spend half of it. The rest is kept for a last attempt at exit."""

    def __init__(self, seconds: float) -> None:
        self._reserve = self._left = seconds / 2

    def wait_for(self, carriers: Sequence[Carrier], *, last: bool = False) -> None:
        started = time.monotonic()
        allowed = self._left + (self._reserve if last else 0)
        healthy = all(carrier.prompt for carrier in carriers)
        # Each must get its turn, and so spool what it holds, even after a KeyboardInterrupt.
        with ExitStack() as turns:
            for carrier in carriers:
                deadline = started + max(allowed, PROMPT if carrier.prompt else 0)
                turns.callback(carrier.wait, deadline, last=last)
        waited = time.monotonic() - started
        if waited > PROMPT or not healthy:
            self._left = max(0.0, self._left - waited)
