"""Whether fallback is allowed, and which engines are forced into it."""

from trt_otel.runtime import guards
from trt_otel.runtime.session import session
from trt_otel.settings import environment, variables


def fallback_allowed() -> bool:
    """`TRT_OTEL_FALLBACK` if it is set, or else what `set_fallback_allowed` last said."""
    from_environment = variables.fallback_allowed()
    return session.fallback_allowed if from_environment is None else from_environment


def set_fallback_allowed(allowed: bool) -> bool:
    """Allows or forbids fallback in the whole process, and returns the previous value.

    It takes effect while trt_otel is instrumenting. `TRT_OTEL_FALLBACK`, when set, wins.
    """
    if not isinstance(allowed, int):
        raise TypeError(f"set_fallback_allowed needs True or False, not {allowed!r}")
    previous, session.fallback_allowed = session.fallback_allowed, bool(allowed)
    return previous


def report_unused_ids() -> None:
    """Warns of forced ids that never came up. A launcher inherits them, but compiles nothing."""
    try:
        unused = variables.forced_ids().starting_at(session.next_engine_id)
    except environment.SettingError:
        return  # It was refused when it was first read.
    if unused and session.reached_compile_module:
        guards.logger.warning(
            "%s names %s, which never came up: this process had %d would-be engines, from 0",
            *(variables.FORCE_FALLBACK, unused, session.next_engine_id),
        )


session.at_exit(report_unused_ids)
