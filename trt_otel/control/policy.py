"""Whether fallback is allowed, and which engines are forced into it."""

from collections.abc import Container, Sequence

from trt_otel import environment, guards
from trt_otel.control import ids
from trt_otel.records import Fallback, reasons
from trt_otel.session import session

ALLOW_VARIABLE = "TRT_OTEL_FALLBACK"


# Not a RuntimeError, AssertionError or TypeError: `torch.compile` swallows those.
class FallbackError(Exception):
    """Fallback is forbidden, and some nodes would have stayed in PyTorch."""

    def __init__(self, message: str, fallbacks: Sequence[Fallback] = ()) -> None:
        super().__init__(message)
        self.fallbacks = tuple(fallbacks)


def fallback_allowed() -> bool:
    """`TRT_OTEL_FALLBACK` if it is set, or else what `set_fallback_allowed` last said."""
    from_environment = environment.flag(ALLOW_VARIABLE)
    return session.fallback_allowed if from_environment is None else from_environment


def set_fallback_allowed(allowed: bool) -> bool:
    """Allows or forbids fallback in the whole process, and returns the previous value.

    It takes effect while trt_otel is instrumenting. `TRT_OTEL_FALLBACK`, when set, wins.
    """
    if not isinstance(allowed, int):
        raise TypeError(f"set_fallback_allowed needs True or False, not {allowed!r}")
    previous, session.fallback_allowed = session.fallback_allowed, bool(allowed)
    return previous


def forced_ids() -> ids.EngineIds:
    return ids.EngineIds.parse(environment.text(ids.VARIABLE) or "")


def load() -> None:
    """Raises `SettingError` for a malformed variable now, rather than in mid-compile."""
    fallback_allowed()
    forced_ids()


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


def report_unused_ids() -> None:
    """Warns of forced ids that never came up. A launcher inherits them, but compiles nothing."""
    try:
        unused = forced_ids().starting_at(session.next_engine_id)
    except environment.SettingError:
        return  # It was refused when it was first read.
    if unused and session.reached_compile_module:
        guards.logger.warning(
            "%s names %s, which never came up: this process had %d would-be engines, from 0",
            *(ids.VARIABLE, unused, session.next_engine_id),
        )


session.at_exit(report_unused_ids)
