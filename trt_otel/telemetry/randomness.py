"""Keeps the SDK's use of `random` apart from the program's.

The SDK draws ids and exemplars from it. That would shift a seeded program's numbers, and ids would
repeat in every job with the same seed, and in every frame, since Dynamo rewinds it after each.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from trt_otel.session import session

_saved: list[Any] = []  # One for each thread that is writing. The first is the program's.


@contextmanager
def of_our_own() -> Iterator[None]:
    """Inside the block `random` is freshly seeded, and after it the program goes on as before."""
    _saved.append(random.getstate())
    random.seed()
    try:
        yield
    finally:
        state = _saved.pop() if _saved else None  # A fork may have emptied the list.
        if state and not _saved:
            random.setstate(state)


session.after_fork(_saved.clear)
