"""Keeps an application's SDK away from `random` while it writes our records.

The SDK draws ids and exemplars from it. That would shift a seeded program's numbers, and ids would
repeat in every job with the same seed, and in every frame, since Dynamo rewinds it after each. Our
own providers are built with another source. Those of the application are not ours to build, so the
SDK's modules get a stand-in, which is `random` itself for every caller but us.
"""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from trt_otel.runtime.patching import Patches

_source: ContextVar[Any] = ContextVar("trt_otel random", default=random)
patches = Patches()


class _StandIn:
    def __getattr__(self, name: str) -> Any:
        return getattr(_source.get(), name)

    def randrange(self, *bounds: int) -> Any:
        return _source.get().randrange(*bounds)


_STAND_IN = _StandIn()
_USES = (
    ("opentelemetry.sdk.trace.id_generator", "random", _STAND_IN),
    ("opentelemetry.sdk.extension.aws.trace.aws_xray_id_generator", "random", _STAND_IN),
    (
        "opentelemetry.sdk.metrics._internal.exemplar.exemplar_reservoir",
        "randrange",
        _STAND_IN.randrange,
    ),
)


@contextmanager
def of_our_own() -> Iterator[None]:
    """Inside the block, and on this thread alone, the SDK draws from the operating system."""
    for name, attribute, stand_in in _USES:
        module = sys.modules.get(name)
        if getattr(module, attribute, None) in (random, random.randrange):
            patches.replace(module, attribute, stand_in)
    token = _source.set(random.SystemRandom())
    try:
        yield
    finally:
        _source.reset(token)
