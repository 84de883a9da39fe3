"""What an OTLP response says."""

from typing import Any

from trt_otel.export.delivery import endpoints
from trt_otel.export.delivery.transport import Attempt, Status


def accepted(response: Any, endpoint: endpoints.Endpoint) -> Attempt:
    """Reads an OTLP response. Mimir tells of dropped samples by a message, and counts none."""
    partial = response.partial_success
    rejected = [
        (field, n) for field, n in partial.ListFields() if field.name.startswith("rejected")
    ]
    why = endpoint.redact(partial.error_message)
    if not rejected:
        return Attempt(Status.DELIVERED, why)
    ((field, number),) = rejected
    what = f"{number} {field.name.removeprefix('rejected_').replace('_', ' ')}"
    return Attempt(Status.PARTLY_DELIVERED, f"{what} rejected: {why or 'no reason given'}")
