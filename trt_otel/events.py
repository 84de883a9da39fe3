"""Where the hooks hand over what they saw, and where telemetry and users' callbacks pick it up."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from trt_otel.records import Compilation, Progress

logger = logging.getLogger("trt_otel")


class Sink(Protocol):
    """Turns events into telemetry. There is at most one."""

    def compilation(self, compilation: Compilation) -> None: ...
    def recompile_limit(self, model: str, location: str, reason: str) -> None: ...
    def error(self, hook: str) -> None: ...


class Subscription:
    """What `on_compilation` returns. Call it or `remove()`, or use it in a `with` block."""

    def __init__(self, callback: Callable[[Compilation], object]) -> None:
        self.callback = callback

    def remove(self) -> None:
        _subscriptions.pop(self, None)

    __call__ = remove

    def __enter__(self) -> "Subscription":
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


sink: Sink | None = None
# Each compilation in progress, by a function that says how far it is.
in_progress: dict[object, Callable[[], Progress]] = {}

_subscriptions: dict[Subscription, None] = {}
_logged: set[str] = set()
_reporting = threading.local()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=in_progress.clear)


def on_compilation(callback: Callable[[Compilation], object]) -> Subscription:
    """Calls `callback` with each finished compilation, on the thread that compiled it."""
    if not callable(callback):
        raise TypeError(f"on_compilation needs a callable, not {callback!r}")
    subscription = Subscription(callback)
    _subscriptions[subscription] = None
    return subscription


def running() -> list[Progress]:
    """The compilations in progress, in any thread."""
    return [progress() for progress in list(in_progress.values())]


def publish(compilation: Compilation) -> None:
    # Callbacks go first, so that a fault in one is delivered along with the compilation.
    try:
        for subscription in list(_subscriptions):
            with guard("callback"):
                subscription.callback(compilation)
    finally:
        if sink is not None:
            with guard("telemetry"):
                sink.compilation(compilation)


@contextmanager
def guard(hook: str) -> Iterator[None]:
    """Keeps a fault in our own code away from the user's compile."""
    try:
        yield
    except Exception as error:
        report_fault(hook, error)


def report_fault(hook: str, error: Exception) -> None:
    """Counts a fault every time and logs it once a hook."""
    if hook not in _logged:
        _logged.add(hook)
        logger.warning(
            "trt_otel's %r hook failed. The compile is not affected, but its telemetry may be "
            "incomplete. Further faults in this hook are only counted.",
            hook,
            exc_info=error,
        )
    count_error(hook)


def count_error(hook: str) -> None:
    if sink is None or getattr(_reporting, "active", False):
        return
    _reporting.active = True
    try:
        with guard("telemetry"):
            sink.error(hook)
    finally:
        _reporting.active = False
