"""What an OTLP response says."""

from typing import Any

from trt_otel.export.delivery import endpoints
from trt_otel.export.delivery.transport import Attempt, Status


def accepted(response: Any, endpoint: endpoints.Endpoint) -> Attempt:
    """Reads an OTLP response. A message with nothing rejected is only advice."""
    partial = response.partial_success
    rejected = [
        (field, n) for field, n in partial.ListFields() if field.name.startswith("rejected")
    ]
    if not rejected:
        return Attempt(Status.DELIVERED)
    ((field, number),) = rejected
    what = f"{number} {field.name.removeprefix('rejected_').replace('_', ' ')}"
    why = endpoint.redact(partial.error_message) or "no reason given"
    return Attempt(Status.PARTLY_DELIVERED, f"{what} rejected: {why}")
