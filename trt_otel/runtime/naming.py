"""Which model a compilation belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from trt_otel.runtime import guards
from trt_otel.runtime.session import session
from trt_otel.settings import environment

_current: ContextVar[tuple[str, str | None] | None] = ContextVar("trt_otel_model", default=None)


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
            session.announce_name(_current.get())
        yield
    finally:
        _current.reset(token)


def chosen_model() -> tuple[str | None, str | None]:
    """The name and version that the user gave, if any."""
    return _current.get() or (
        environment.text("TRT_OTEL_MODEL"),
        environment.text("TRT_OTEL_MODEL_VERSION"),
    )
