"""The phases of a compilation, while it is still running."""

import time
from collections.abc import Callable
from typing import Any

from trt_otel.records import Phase


class OpenPhase:
    __slots__ = ("children", "end_ns", "fields", "name", "start_ns", "step")

    def __init__(self, name: str, step: str, start_ns: int) -> None:
        self.name = name
        self.step = step
        self.start_ns = start_ns
        self.end_ns: int | None = None
        self.children: list[OpenPhase] = []
        self.fields: dict[str, Any] = {}  # The other fields of `Phase`.

    def freeze(self, now: int, error_type: str) -> Phase:
        """A phase that is still open ends now, with `error_type`."""
        unfinished: dict[str, Any] = {"error_type": error_type} if self.end_ns is None else {}
        return Phase(
            name=self.name,
            step=self.step,
            start_ns=self.start_ns,
            end_ns=self.end_ns or now,
            children=tuple([child.freeze(now, error_type) for child in self.children]),
            **self.fields | unfinished,
        )


class PhaseTimeline:
    """Its times are wall-clock nanoseconds that do not jump when the system's time is set."""

    def __init__(self) -> None:
        self.on_open: Callable[[], None] | None = None
        self._offset = time.time_ns() - time.perf_counter_ns()
        self.start_ns = self.now()
        self.phases: list[OpenPhase] = []
        self.stack: list[OpenPhase] = []

    def now(self) -> int:
        return self._offset + time.perf_counter_ns()

    def open(self, name: str, step: str = "") -> OpenPhase:
        phase = OpenPhase(name, step, self._offset + time.perf_counter_ns())
        (self.stack[-1].children if self.stack else self.phases).append(phase)
        self.stack.append(phase)
        if self.on_open:
            self.on_open()
        return phase

    def close(self, phase: OpenPhase, error_type: str = "") -> None:
        """Closes `phase`, and whatever was left open inside it.

        From then on another thread may export it, so its fields must be final.
        """
        now = self._offset + time.perf_counter_ns()
        while phase.end_ns is None:
            closing = self.stack.pop()
            if error_type:
                closing.fields["error_type"] = error_type
            closing.end_ns = now

    def innermost(self, name: str) -> OpenPhase | None:
        return next((phase for phase in reversed(self.stack) if phase.name == name), None)

    def position(self) -> tuple[str, str]:
        """The current phase, as the phase histogram counts it, and the current step."""
        stack = self.stack[:]  # Another thread may be compiling.
        if not stack:
            return "unattributed", ""
        phase = stack[1] if stack[0].name == "engine" and len(stack) > 1 else stack[0]
        return phase.name, stack[-1].step
