"""Gives a model the graphs that Dynamo compiled for another, and now runs for this one too.

Dynamo says nothing when it finds a function in its cache. So other models' graphs are tapped for
the length of a model's first call, and of any call that compiles. No other call runs code of ours.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import CellType, CodeType
from typing import Any

import torch

from trt_otel import guards
from trt_otel.hooks.dynamo import calls, reuse
from trt_otel.hooks.dynamo.frame import Frame
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.session import session

_HOOK = "first_call"


@dataclass(eq=False)
class _Watch:
    """One call of a model."""

    model: Frame
    unseen: dict["_Tap", reuse.Graphs] = field(default_factory=dict)
    saw_a_frame: bool = False


_watch: ContextVar[_Watch | None] = ContextVar("trt_otel_watch", default=None)


class _Tap:
    """Stands where Dynamo keeps a compiled graph, inside the wrapper that stops its tracing."""

    def __init__(self, cell: CellType) -> None:
        self._cell, self._graph, self._watchers = cell, cell.cell_contents, 0

    @classmethod
    def on(cls, wrapper: Any) -> "_Tap":
        if isinstance(wrapper, torch.nn.Module):
            wrapper = wrapper.forward
        cell = wrapper.__closure__[wrapper.__code__.co_freevars.index("fn")]
        with session.tapping:
            tap = cell.cell_contents if isinstance(cell.cell_contents, cls) else cls(cell)
            cell.cell_contents = tap
            tap._watchers += 1
        return tap

    def remove(self) -> None:
        with session.tapping:
            self._watchers -= 1
            if not self._watchers:
                self._cell.cell_contents = self._graph

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (watch := _watch.get()) and (graphs := watch.unseen.pop(self, None)):
            watch.saw_a_frame = True
            with _guard():
                graphs.publish_for(watch.model)
                reuse.publish_inherited(watch.model)
        return self._graph(*args, **kwargs)


def remember(frame: Frame, runs: CodeType, scope: dict[str, Any]) -> None:
    """`runs` is what Dynamo rewrote the frame to. It finds its graph among the globals, `scope`."""
    graphs = reuse.Graphs(frame)
    for name in runs.co_names if frame.records else ():
        if name.startswith("__compiled_fn"):
            with session.tapping:
                session.shared_graphs[scope[name]] = graphs


def watch_the_rest_of_the_call(frame: Frame) -> None:
    """A call that needs a new graph may also take a path into graphs that are there already."""
    if watch := _watch.get():
        watch.saw_a_frame = True
    elif session.shared_graphs and (scope := calls.scope(frame.backend)):
        scope["cleanups"].append(_start(scope, saw_a_frame=True))


def _start(scope: dict[str, Any], *, saw_a_frame: bool = False) -> Callable[[], None]:
    """Takes the variables of the call, and returns what ends the watch."""
    watch = _Watch(Frame(_start.__code__, {}, scope["callback"]), saw_a_frame=saw_a_frame)
    name, codes = watch.model.name_and_version, calls.entry_codes(scope["fn"])
    with ExitStack() as undo, session.tapping:
        undo.callback(_watch.reset, _watch.set(watch))
        for wrapper, graphs in list(session.shared_graphs.items()):
            if name not in graphs.models:
                watch.unseen[tap := _Tap.on(wrapper)] = graphs
                undo.callback(tap.remove)
        taps = undo.pop_all()

    def end() -> None:
        with _guard():
            taps.close()
            if not watch.saw_a_frame:  # Dynamo may have given up the whole function earlier.
                reuse.publish_decisions(watch.model, codes)

    return end


def _compiled(call: Call) -> Steps:
    """`torch.compile` runs its context's hooks at the start of each call. Ours runs once."""
    context = call["self"]

    def first_call() -> Callable[[], None]:
        with _guard():
            if torch._dynamo.eval_frame._stance.stance == "force_eager":
                return _nothing
            hooks = context.enter_exit_hooks
            context.enter_exit_hooks = [hook for hook in hooks if hook is not first_call]
            is_shared = session.shared_graphs or session.dynamo_decisions
            if is_shared and not _watch.get() and calls.is_ours(backend):
                return _start(scope) if (scope := calls.scope(backend)) else _nothing
        return _nothing

    if not isinstance(call["fn"], torch.nn.Module):  # For a module it is called again, on a method.
        backend = calls.backend_of(context.callback)
        context.enter_exit_hooks.append(first_call)
    yield


@contextmanager
def _guard() -> Iterator[None]:
    """After a fault, what is recorded must not pass for whole models."""
    with guards.guard(_HOOK):
        try:
            yield
        except Exception:
            session.unfit_hooks.add(_HOOK)
            raise


def _nothing() -> None:
    pass


HOOKS = [
    Hook(_HOOK, ("torch._dynamo.eval_frame:_TorchDynamoContext.__call__",), _compiled, ("fn",))
]
