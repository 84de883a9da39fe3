"""What an OTLP response says."""

from typing import Any

from trt_otel.export.delivery import endpoints
from trt_otel.export.delivery.transport import Attempt, Status


def accepted(response: Any, endpoint: endpoints.Endpoint) -> Attempt:
    """Reads an OTLP response. A message with nothing rejected is only advice."""
    partial = response.partial_success
    spans = getattr(partial, "rejected_spans", 0)
    points = getattr(partial, "rejected_data_points", 0)
    if not spans and not points:
        return Attempt(Status.DELIVERED)
    what = f"{spans} spans" if spans else f"{points} data points"
    why = endpoint.redact(partial.error_message) or "no reason given"
    return Attempt(Status.PARTLY_DELIVERED, f"{what} rejected: {why}")
