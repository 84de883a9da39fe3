"""Listens to TensorRT's builder: its phases and its error messages."""

import functools
import operator
import sys
import threading
from typing import Any

from trt_otel.hooks.draft import Draft, active, current
from trt_otel.hooks.held_exceptions import HeldExceptions
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.nogpu import mode
from trt_otel.runtime import guards
from trt_otel.runtime.phase_timeline import OpenPhase
from trt_otel.runtime.text import without_driver_noise

_MOST_PHASES = 200  # For each engine.
_MOST_ERRORS = 8

_ProgressMonitor: Any = sys.modules["tensorrt"].IProgressMonitor
_Severity: Any = sys.modules["tensorrt"].ILogger.Severity
_ERRORS = (_Severity.INTERNAL_ERROR, _Severity.ERROR)


class _Monitor(_ProgressMonitor):  # type: ignore[misc]
    def __init__(self, draft: Draft, build: OpenPhase, previous: Any) -> None:
        _ProgressMonitor.__init__(self)
        self._timeline = draft.timeline
        self._build = build
        self._previous = previous
        self._thread = threading.get_ident()
        self._open: list[tuple[str, OpenPhase | None]] = []
        self._count = 0
        self.skipped_tactic = ""  # The latest.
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


def _message(call: Call) -> Steps:
    """Before 2.15 a failed build says why only here, whether or not the user's logging shows it."""
    if call["severity"] in _ERRORS:
        _keep(active(), call["msg"])
    yield


def _keep(draft: Draft, message: str) -> None:
    message = without_driver_noise(message) if mode.current else message
    monitor, errors = draft.build_monitor, draft.tensorrt_errors
    # TensorRT goes on to its next kernel, so this is a cause only if it was left with none.
    if "Skipping tactic" in message:
        if monitor:
            monitor.skipped_tactic = message
    elif message and message not in errors and len(errors) < _MOST_ERRORS:
        errors.append(message)
        if monitor and monitor.skipped_tactic and "Could not find any implementation" in message:
            errors.append(monitor.skipped_tactic)


HOOKS = [
    Hook(
        "tensorrt_errors",
        (".logging:_TRTLogger.log",),
        _message,
        ("severity", "msg"),
        only_in=current,
        only_with=_ERRORS,  # A build logs thousands of other messages.
    )
]
