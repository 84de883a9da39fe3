"""Every known failure. The first that fits is taken, so the more specific stand first."""

from trt_otel.records.remedies.known_failures import (
    arguments,
    conversion,
    lowering,
    saving,
    sizes,
    tracing,
)
from trt_otel.records.remedies.known_failures.entry import Evidence, KnownFailure

FAILURES = (
    *saving.FAILURES,
    *arguments.FAILURES,
    *tracing.FAILURES,
    *sizes.FAILURES,
    *lowering.FAILURES,
    *conversion.FAILURES,
)

REMEDIES = tuple(dict.fromkeys(failure.remedy for failure in FAILURES))


def recognize(evidence: Evidence) -> tuple[KnownFailure, str] | None:
    """The entry that fits, and the cause that it gives."""
    return next(((known, cause) for known in FAILURES if (cause := known.cause(evidence))), None)
