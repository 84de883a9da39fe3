"""Which model a compilation, an engine or a saved file belongs to."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

from trt_otel.runtime import guards
from trt_otel.settings import variables

_current: ContextVar[tuple[str, str | None] | None] = ContextVar("trt_otel_model", default=None)

listeners: list[Callable[[object], None]] = []  # Told of the name of each `model()` block.
# The model that each engine module was built for, so that a profile or a save can be given to it.
engine_models: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
saved_models: dict[str, str] = {}  # By the real path of the file.


@contextmanager
def model(name: str, version: str | int | None = None) -> Iterator[None]:
    """Names the compilations that this thread or task starts inside the block.

    Under `torch.compile` the compilation happens on the first call, so put that in the block.
    """
    if not isinstance(name, str) or not name.strip():
        raise ValueError(f"a model's name must be a non-empty string, not {name!r}")
    token = _current.set((name.strip(), None if version is None else str(version)))
    try:
        with guards.guard("first_call"):
            for listener in listeners:
                listener(_current.get())
        yield
    finally:
        _current.reset(token)


def chosen_model() -> tuple[str | None, str | None]:
    """The name and version that the user gave, if any."""
    return _current.get() or variables.model()
