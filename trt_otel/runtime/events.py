"""The one way in for every record, from where it goes to users' callbacks and to telemetry.

A compilation has a life: `start`, then `advance` as each phase begins, and `end`. Other records
have only their end, which is `publish`.
"""

import functools
from collections.abc import Callable
from typing import Any, Generic, TypeVar, get_args

from trt_otel.records import Compilation, Event, Phase, UntracedSite
from trt_otel.runtime import guards
from trt_otel.runtime.session import Running, Stage, session

Record = TypeVar("Record")


class Subscription(Generic[Record]):
    """A registered callback. End it with `remove()`, or by using it in a `with` block.

    Calling it with a record calls the callback, so that it can stand for a decorated function.
    Calling it with nothing is `remove()`.
    """

    def __init__(self, kinds: Any, callback: Callable[[Record], object]) -> None:
        if not callable(callback):
            raise TypeError(f"a callback must be a callable, not {callback!r}")
        functools.update_wrapper(self, callback, updated=())
        self.callback = callback
        session.subscribers[self] = (kinds, callback)

    def remove(self) -> None:
        """Stops the calls. Repeating it does nothing."""
        session.subscribers.pop(self, None)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.callback(*args, **kwargs) if args or kwargs else self.remove()

    def __enter__(self) -> "Subscription[Record]":
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


def on_compilation(callback: Callable[[Compilation], object]) -> Subscription[Compilation]:
    """Calls `callback` with each finished compilation, on the thread that compiled it."""
    return Subscription(Compilation, callback)


def on_untraced(callback: Callable[[UntracedSite], object]) -> Subscription[UntracedSite]:
    """Calls `callback` once with each site that `torch.compile` keeps from the compiler."""
    return Subscription(UntracedSite, callback)


def on_event(callback: Callable[[Event], object]) -> Subscription[Event]:
    """Calls `callback` with every kind of record."""
    return Subscription(get_args(Event), callback)


def on_job_phase(callback: Callable[[Phase], object]) -> Subscription[Phase]:
    """Calls `callback` with each timed step that is no part of a compilation."""
    return Subscription(Phase, callback)


def flush() -> None:
    """Delivers what has been recorded, or spools it, within the delivery timeout.

    Each compilation is delivered as it ends, so this is needed only before `os._exit` and the like.
    """
    session.release_held_events()
    if session.sink is not None:
        with guards.guard("telemetry"):
            session.sink.flush()


def start(running: Running) -> None:
    session.in_progress[running] = None
    _tell(running, "started")


def advance(running: Running) -> None:
    if running in session.in_progress:
        _tell(running, "advanced")


def end(running: Running, record: Compilation | None = None) -> None:
    """Without a record it turned out to be no compilation, such as a frame with no graph."""
    was_running = running in session.in_progress
    session.in_progress.pop(running, None)
    try:
        if record is not None:
            publish(record, running)
    finally:
        if was_running:  # Only now, so that a kill in between cannot lose the compilation.
            _tell(running, "ended")


def _tell(running: Running, stage: Stage) -> None:
    try:  # Not `guard`, whose cost would show: a build has hundreds of phases.
        for follow in session.followers:
            follow(running, stage)
        if session.sink is not None:
            session.sink.follow(running, stage)
    except Exception as error:
        guards.report_fault("telemetry", error)


def publish(event: Event, running: Running | None = None) -> None:
    if isinstance(event, UntracedSite) and not session.is_first("site", event.identity):
        return
    if isinstance(event, Compilation | UntracedSite):
        session.remember(event)
    # Callbacks go first, so that a fault in one is delivered along with the event.
    try:
        call_back(event)
    finally:
        if session.sink is not None:
            with guards.guard("telemetry"):
                session.sink.write(event, running)


def call_back(record: Event | Phase) -> None:
    for kinds, callback in list(session.subscribers.values()):
        if isinstance(record, kinds):
            with guards.guard("callback"):
                callback(record)
