"""Whether fallback is allowed, and which engines are forced into it."""

import atexit
import logging
import threading
from collections.abc import Container, Sequence

from trt_otel import environment
from trt_otel.control import ids
from trt_otel.records import Fallback, reasons

ALLOW_VARIABLE = "TRT_OTEL_FALLBACK"

_allowed = True
_engines_seen = 0
_lock = threading.Lock()


# Not a RuntimeError, AssertionError or TypeError: `torch.compile` swallows those.
class FallbackError(Exception):
    """Fallback is forbidden, and some nodes would have stayed in PyTorch."""

    def __init__(self, message: str, fallbacks: Sequence[Fallback] = ()) -> None:
        super().__init__(message)
        self.fallbacks = tuple(fallbacks)


def fallback_allowed() -> bool:
    """`TRT_OTEL_FALLBACK` if it is set, or else what `set_fallback_allowed` last said."""
    from_environment = environment.flag(ALLOW_VARIABLE)
    return _allowed if from_environment is None else from_environment


def set_fallback_allowed(allowed: bool) -> bool:
    """Allows or forbids fallback in the whole process, and returns the previous value.

    It takes effect while trt_otel is instrumenting. `TRT_OTEL_FALLBACK`, when set, wins.
    """
    global _allowed
    if not isinstance(allowed, int):
        raise TypeError(f"set_fallback_allowed needs True or False, not {allowed!r}")
    previous, _allowed = _allowed, bool(allowed)
    return previous


def forced_ids() -> ids.EngineIds:
    return ids.EngineIds.parse(environment.text(ids.VARIABLE) or "")


def load() -> None:
    """Raises `SettingError` for a malformed variable now, rather than in mid-compile."""
    fallback_allowed()
    forced_ids()


def next_engine_id() -> int:
    return _engines_seen


def take_engine_ids(count: int) -> range:
    """Numbers would-be engines through the process, forced or not."""
    global _engines_seen
    with _lock:
        _engines_seen += count
        return range(_engines_seen - count, _engines_seen)


def objection(
    model_name: str, fallbacks: Sequence[Fallback], excluded: Container[str] = ()
) -> FallbackError | None:
    """The error to raise for these fallbacks when fallback is forbidden, if there is one.

    An `excluded` operator was requested, even where an earlier check refused it first.
    """
    allowed = {
        fallback.key
        for fallback in fallbacks
        if fallback.kind == reasons.REQUESTED
        or fallback.operator in excluded
        or fallback.cpu_artifact
    }
    unwanted = [
        fallback
        for fallback in fallbacks
        if fallback.key not in allowed
        and not (fallback.caused_by and allowed.issuperset(fallback.caused_by))
    ]
    if not unwanted:
        return None
    lines = "".join(f"\n  {_describe(fallback)}" for fallback in unwanted)
    message = f"Fallback is forbidden, and {model_name} would leave these in PyTorch:{lines}"
    return FallbackError(message, unwanted)


def _describe(fallback: Fallback) -> str:
    detail = f" ({fallback.detail})" if fallback.detail else ""
    where = ", ".join(fallback.locations) or fallback.location or "an unknown line"
    return f"{fallback.operator} x{fallback.count}: {fallback.reason}{detail} at {where}"


@atexit.register
def report_unused_ids() -> None:
    """Warns of forced ids that never came up, in a process that reached the compiler."""
    try:
        unused = forced_ids().starting_at(_engines_seen)
    except environment.SettingError:
        return  # It was refused when it was first read.
    if unused and compiled:
        logging.getLogger("trt_otel").warning(
            "%s names %s, which never came up: this process had %d would-be engines, from 0",
            *(ids.VARIABLE, unused, _engines_seen),
        )


# Set by the hooks. A launcher such as torchrun inherits the variable but compiles nothing.
compiled = False
