"""What no-GPU mode cannot model, kept until the record of a compilation takes it."""

import threading
from collections.abc import Callable, Iterable
from itertools import takewhile
from typing import Any

import torch

from trt_otel.runtime import stack
from trt_otel.runtime.stack import Location

_KEY = "trt_otel.guesses"
_MOST = 20
_RUNS_MODELS = ("torch.export.", "torch.fx.interpreter")

_lasting: dict[str, None] = {}


class _Waiting(threading.local):
    def __init__(self) -> None:
        self.guesses: dict[str, None] = {}


_waiting = _Waiting()


def note(guess: str) -> None:
    """For the graph that this thread is tracing."""
    _waiting.guesses[guess] = None


def note_at(place: Location | None, guess: str, *, lasting: bool = False) -> None:
    """A lasting one is about the script, and so about every compilation from now on."""
    if place and place[0]:
        kept = _lasting if lasting else _waiting.guesses
        kept["At {}:{}, {}".format(*place, guess)] = None


def line_being_exported() -> Location | None:
    """None if export itself makes the call, or runs a graph that was traced before."""
    inside = takewhile(lambda f: not stack.module_of(f).startswith(_RUNS_MODELS), stack.frames())
    return _innermost((frame.f_code.co_filename, frame.f_lineno) for frame in inside)


def line_being_compiled() -> Location | None:
    """None unless Dynamo is tracing."""
    traced = reversed(torch._guards.TracingContext.extract_stack())
    return _innermost((frame.filename, frame.lineno) for frame in traced)


def _innermost(places: Iterable[Location]) -> Location | None:
    return next((place for place in places if not stack.is_framework(place[0])), None)


def keep_with_the_program(export: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A script may export several models before it compiles one, or compile in another process."""
    earlier, _waiting.guesses = _waiting.guesses, {}
    try:
        program = export(*args, **kwargs)
        if _waiting.guesses:  # Only this part of `meta` is saved with the program.
            program.graph_module.meta.setdefault("custom", {})[_KEY] = list(_waiting.guesses)
            _waiting.guesses = {}
        return program
    finally:
        _waiting.guesses = earlier | _waiting.guesses


def take(program: Any) -> tuple[str, ...]:
    """All that bear on a compilation that has just ended. `program` is its input, or None."""
    kept = program.graph_module.meta.get("custom", {}).get(_KEY, ()) if program else ()
    found, _waiting.guesses = list(_lasting | dict.fromkeys(kept) | _waiting.guesses), {}
    rest = len(found) - _MOST
    return (*found[:_MOST], *[f"No-GPU mode had to guess at {rest} more lines."] * (rest > 0))
