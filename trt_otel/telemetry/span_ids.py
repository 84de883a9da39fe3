"""The ids of a compilation's spans, which are fixed when it starts.

Its phases may be exported while it runs, and another process may export the rest after a kill.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

_ODD = 0x9E3779B97F4A7C15  # Multiplying by it loses no bit.


class SpanIds(NamedTuple):
    trace_id: int
    span_id: int


_chosen: ContextVar[SpanIds | None] = ContextVar("trt_otel span ids", default=None)


def fresh(trace_id: int = 0) -> SpanIds:
    """Not from `random`: jobs that seed it alike would share their trace ids."""
    return SpanIds(trace_id or secrets.randbits(128) or 1, secrets.randbits(64) or 1)


def of_a_phase(parent_id: int, start_ns: int) -> int:
    """The same in any process, and different for siblings that start at different times."""
    return (parent_id * _ODD + start_ns) * _ODD % 2**64 or 1


@contextmanager
def choosing(ids: SpanIds | None) -> Iterator[None]:
    """A span that one of our own providers starts in the block gets these."""
    token = _chosen.set(ids)
    try:
        yield
    finally:
        _chosen.reset(token)


def for_the_next_span() -> SpanIds:
    return _chosen.get() or fresh()
