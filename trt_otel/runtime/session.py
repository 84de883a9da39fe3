"""The process's state: the sink, subscribers, policy, and fork and exit."""

import atexit
import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Literal, Protocol

from trt_otel.records import Compilation, Event, Progress, UntracedSite
from trt_otel.runtime.phase_timeline import PhaseTimeline

_MODELS_REMEMBERED = 64
_EVENTS_REMEMBERED = 256  # For each model.


class Running(Protocol):
    """A compilation that has not ended."""

    timeline: PhaseTimeline
    call_id: str  # Under `torch.compile`, the call of the model that set it off.

    @property
    def dry_run(self) -> bool: ...
    def progress(self) -> Progress: ...
    def outline(self) -> Compilation:
        """Its record as far as that is known, without phases."""


Stage = Literal["started", "advanced", "ended"]
Follower = Callable[[Running, Stage], None]


class Sink(Protocol):
    """Turns events into telemetry. There is at most one."""

    def follow(self, running: Running, stage: Stage) -> None:
        """A compilation has started, begun a phase or a step, or has been written."""

    def write(self, event: Event, running: Running | None = None) -> None: ...
    def error(self, hook: str) -> None: ...
    def flush(self) -> None: ...


class Session:
    """What belongs to the process. What hooks remember of the compiler is kept beside them."""

    def __init__(self) -> None:
        self._after_fork: list[Callable[[], None]] = []
        self._at_exit: list[Callable[[], None]] = []
        self._before_exit: list[Callable[[], None]] = []
        self._before_flush: list[Callable[[], None]] = []
        self.pipeline: Any = None  # The providers and routes that `configure()` built last.
        self.inherited: list[object] = []  # Never collected: finalizers would act on the parent's.
        self.reset()

    def reset(self) -> None:
        """Returns to the state of a new process."""
        self.sink: Sink | None = None
        # Each subscriber's kinds of event and its callback, by its handle.
        self.subscribers: dict[object, tuple[Any, Callable[[Any], object]]] = {}
        self.followers: list[Follower] = []  # They are told what the sink is.
        self.fallback_allowed = True
        self.reached_compile_module = False
        self.next_engine_id = 0
        self._history: OrderedDict[str, list[Compilation | UntracedSite]] = OrderedDict()
        self._forget_the_parent()

    def use(self, sink: Sink | None) -> None:
        """Sends events to `sink`, to which every site is news."""
        self.sink = sink
        self._seen: dict[tuple[object, ...], object] = {
            key: mark for key, mark in self._seen.items() if key[0] != "site"
        }

    def is_first(self, *key: object) -> bool:
        """True once for each key, whichever thread asks first."""
        mine = object()
        return self._seen.setdefault(key, mine) is mine

    def take_engine_ids(self, count: int) -> range:
        """Numbers would-be engines through the process, forced or not."""
        with self._lock:
            self.next_engine_id += count
            return range(self.next_engine_id - count, self.next_engine_id)

    def running(self) -> list[Progress]:
        """How far each compilation in progress has got, in any thread."""
        return [compilation.progress() for compilation in list(self.in_progress)]

    def remember(self, record: Compilation | UntracedSite) -> None:
        with self._lock:
            records = self._history.setdefault(record.model_name, [])
            records[:] = [*records[1 - _EVENTS_REMEMBERED :], record]
            self._history.move_to_end(record.model_name)
            if len(self._history) > _MODELS_REMEMBERED:
                self._history.popitem(last=False)

    def compilations_of(self, model_name: str) -> list[Compilation]:
        """The latest, oldest first."""
        with self._lock:
            return [e for e in self._history.get(model_name, ()) if isinstance(e, Compilation)]

    def history(self) -> dict[str, list[Compilation | UntracedSite]]:
        """The latest records of the latest models, oldest first."""
        self.release_held_events()
        with self._lock:
            return {model: list(records) for model, records in self._history.items()}

    def after_fork(self, action: Callable[[], None]) -> None:
        """Runs `action` in each forked child, once the parent's state is forgotten."""
        self._after_fork.append(action)

    def at_exit(self, action: Callable[[], None]) -> None:
        self._at_exit.append(action)

    def before_exit(self, action: Callable[[], None]) -> None:
        """Registers an action that publishes last events, while they can still be delivered."""
        self._before_exit.append(action)

    def before_flush(self, action: Callable[[], None]) -> None:
        """Registers an action that publishes events which are being held back."""
        self._before_flush.append(action)

    def release_held_events(self) -> None:
        for action in self._before_flush:
            action()

    def exit(self) -> None:
        """Runs the actions for the end of the process, newest first. They may be repeated."""
        self.release_held_events()
        for action in (*self._before_exit, *reversed(self._at_exit)):
            action()

    def _forked(self) -> None:
        self._forget_the_parent()
        for action in self._after_fork:
            action()

    def _forget_the_parent(self) -> None:
        self._lock = threading.RLock()  # Another thread may have held the parent's.
        self.configuring = threading.RLock()
        self._seen = {}
        self.in_progress: dict[Running, None] = {}


session = Session()
atexit.register(session.exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=session._forked)
