"""Gives a model the graphs that Dynamo compiled for another, and now runs for this one too.

Dynamo says nothing when it finds a function in its cache. So other models' graphs are tapped for
the length of a model's first call under each name, and of any call that compiles. No other call
runs code of ours.
"""

import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from types import CellType, CodeType
from typing import Any

import torch

from trt_otel.hooks.dynamo import calls, reuse
from trt_otel.hooks.dynamo.frame import Frame
from trt_otel.hooks.dynamo.memory import memory
from trt_otel.hooks.hook import Call, Hook, Steps, fit
from trt_otel.runtime import guards, naming

_HOOK = "first_call"
_ON_A_CONTEXT = "_trt_otel_first_calls"


@dataclass(eq=False)
class _Watch:
    """One call of a model."""

    model: Frame
    name: tuple[str, str | None]  # Found on the stack, which other threads cannot do.
    saw_a_frame: bool
    unseen: dict["_Tap", reuse.Graphs] = field(default_factory=dict)
    taps: ExitStack = field(default_factory=ExitStack)

    def tap(self, wrapper: Any, graphs: reuse.Graphs) -> None:
        if self.name not in graphs.models:
            self.unseen[tap := _Tap.on(wrapper)] = graphs
            self.taps.callback(tap.remove)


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
        with memory.tapping:
            tap = cell.cell_contents if isinstance(cell.cell_contents, cls) else cls(cell)
            cell.cell_contents = tap
            tap._watchers += 1
        return tap

    def remove(self) -> None:
        with memory.tapping:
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
            with memory.tapping:
                memory.shared_graphs[scope[name]] = graphs
                for watch in memory.watches:  # Those of other threads may yet come to it.
                    watch.tap(scope[name], graphs)


def watch_the_rest_of_the_call(frame: Frame) -> None:
    """A call that needs a new graph may also take a path into graphs that are there already."""
    if watch := _watch.get():
        watch.saw_a_frame = True
    elif scope := calls.scope(frame.backend):
        scope["cleanups"].append(_start(scope, saw_a_frame=True))


def _start(scope: dict[str, Any], *, saw_a_frame: bool = False) -> Callable[[], None]:
    """Takes the variables of the call, and returns what ends the watch."""
    model = Frame(_start.__code__, {}, scope["callback"])
    watch = _Watch(model, model.name_and_version, saw_a_frame)
    codes = calls.entry_codes(scope["fn"])
    with ExitStack() as undo, memory.tapping:
        undo.callback(watch.taps.close)
        undo.callback(memory.watches.pop, watch, None)
        undo.callback(_watch.reset, _watch.set(watch))
        memory.watches[watch] = None
        for wrapper, graphs in list(memory.shared_graphs.items()):
            watch.tap(wrapper, graphs)
        ending = undo.pop_all()

    def end() -> None:
        with _guard():
            with memory.tapping:
                ending.close()
            if not watch.saw_a_frame:  # Dynamo may have got no graph from the function earlier.
                cached = map(torch._dynamo.eval_frame._debug_get_cache_entry_list, codes)
                last_run = [entries[0].code for entries in cached if entries]
                reuse.publish_decisions(watch.model, [*codes, *last_run])

    return end


class _FirstCalls:
    """`torch.compile` runs its context's hooks as each call starts. This one runs once a name."""

    def __init__(self, context: Any) -> None:
        self._context: Any = weakref.proxy(context)
        self._backend = calls.backend_of(context.callback)
        self._names: set[object] = set()

    def begin(self) -> None:
        """The context has been given another function."""
        self._names.clear()
        self.expect(None)

    def expect(self, name: object) -> None:
        """The next call may be the first under this name."""
        if name not in self._names and self not in self._context.enter_exit_hooks:
            self._context.enter_exit_hooks = [*self._context.enter_exit_hooks, self]

    def __call__(self) -> Callable[[], None]:
        with _guard():
            if torch._dynamo.eval_frame._stance.stance == "force_eager":
                return _nothing
            hooks, name = self._context.enter_exit_hooks, naming.chosen_model()
            self._context.enter_exit_hooks = [hook for hook in hooks if hook is not self]
            is_new = name not in self._names
            self._names.add(name)
            is_due = is_new and not _watch.get() and calls.is_ours(self._backend)
            if is_due and (scope := calls.scope(self._backend)):
                return partial(self._end, _start(scope), name, sys.exc_info()[1])
        return _nothing

    def _end(self, end: Callable[[], None], name: object, handled: object) -> None:
        end()
        if sys.exc_info()[1] is not handled:  # The call raised before it had shown all its graphs.
            self._names.discard(name)
            self.expect(name)


def _expect(name: object) -> None:
    """A function that has been compiled already may now be called for another model."""
    with memory.tapping:
        compiled = list(memory.first_calls)
    for first_calls in compiled:
        first_calls.expect(name)


naming.listeners.append(_expect)


def _compiled(call: Call) -> Steps:
    if not isinstance(call["fn"], torch.nn.Module):  # For a module it is called again, on a method.
        context = call["self"]
        if not hasattr(context, _ON_A_CONTEXT):  # One context can compile several functions.
            setattr(context, _ON_A_CONTEXT, _FirstCalls(context))
            with memory.tapping:
                memory.first_calls.add(getattr(context, _ON_A_CONTEXT))
        getattr(context, _ON_A_CONTEXT).begin()
    yield


@contextmanager
def _guard() -> Iterator[None]:
    """After a fault, what is recorded must not pass for whole models."""
    with guards.guard(_HOOK):
        try:
            yield
        except Exception:
            fit.unfit.add(_HOOK)
            raise


def _nothing() -> None:
    pass


HOOKS = [
    Hook(_HOOK, ("torch._dynamo.eval_frame:_TorchDynamoContext.__call__",), _compiled, ("fn",))
]
