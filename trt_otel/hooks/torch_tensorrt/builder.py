"""Listens to TensorRT's builder: its phases and its error messages."""

import functools
import logging
import operator
import sys
import threading
from typing import Any

from trt_otel import guards
from trt_otel.analysis.failures.diagnosis import without_driver_noise
from trt_otel.hooks.draft import Draft, current
from trt_otel.hooks.held_exceptions import HeldExceptions
from trt_otel.hooks.timeline import OpenPhase
from trt_otel.nogpu import mode

# Not a child of the `torch_tensorrt` logger.
TENSORRT_LOGGER = "torch_tensorrt [TensorRT Conversion Context]"

_MOST_PHASES = 200  # For each engine.
_MOST_ERRORS = 8

_ProgressMonitor: Any = sys.modules["tensorrt"].IProgressMonitor


class _Monitor(_ProgressMonitor):  # type: ignore[misc]
    def __init__(self, draft: Draft, build: OpenPhase, previous: Any) -> None:
        _ProgressMonitor.__init__(self)
        self._timeline = draft.timeline
        self._build = build
        self._previous = previous
        self._thread = threading.get_ident()
        self._open: list[tuple[str, OpenPhase | None]] = []
        self._count = 0
        self.held_exceptions = HeldExceptions()
        # The build is cancelled if this raises or is not true, so none of our code is in it.
        # A name is never a step number.
        self.step_complete = (
            functools.partial(operator.is_not) if previous is None else previous.step_complete
        )

    def phase_start(self, name: str, parent: str | None, steps: int) -> None:
        try:
            self._start(name)
        except Exception as error:
            guards.report_fault("builder_phases", error)
        if self._previous is not None:
            self._previous.phase_start(name, parent, steps)

    def phase_finish(self, name: str) -> None:
        try:
            self._finish(name)
        except Exception as error:
            guards.report_fault("builder_phases", error)
        if self._previous is not None:
            self._previous.phase_finish(name)

    def _start(self, name: str) -> None:
        self._count += 1
        if self._count > _MOST_PHASES or threading.get_ident() != self._thread:
            fields = self._build.fields
            fields["omitted_steps"] = fields.get("omitted_steps", 0) + 1
            self._open.append((name, None))
        else:
            self._open.append((name, self._timeline.open("build", name)))

    def _finish(self, name: str) -> None:
        for index in reversed(range(len(self._open))):  # Names repeat: take the innermost.
            if self._open[index][0] == name:
                if phase := self._open.pop(index)[1]:
                    self._timeline.close(phase)
                return


def watch(config: Any, draft: Draft, build: OpenPhase) -> None:
    """Chains to a monitor that is already there, such as `Debugger`'s."""
    if draft.build_monitor:
        draft.build_monitor.held_exceptions.release()
    draft.build_monitor = _Monitor(draft, build, config.progress_monitor)
    config.progress_monitor = draft.build_monitor


def keep_errors(record: logging.LogRecord) -> bool:
    """A log filter that passes everything. Before 2.15 a failed build says why only here."""
    if record.levelno >= logging.ERROR and (draft := current.get()):
        with guards.guard("tensorrt_errors"):
            message = record.getMessage()
            message = without_driver_noise(message) if mode.current else message
            if message and len(draft.tensorrt_errors) < _MOST_ERRORS:
                draft.tensorrt_errors.append(message)
    return True
