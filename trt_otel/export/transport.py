"""One attempt to send one request, and what came of it.

The official exporters are not used, only their encoders: they sleep between retries, ignore a
partial success, do not say why they failed, and log each failure with its URL.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

from trt_otel.export import endpoints
from trt_otel.export.messages import Request


class Status(Enum):
    DELIVERED = auto()
    PARTLY_DELIVERED = auto()  # OTLP forbids sending it again.
    REFUSED = auto()  # It is no use trying again until somebody changes something.
    UNAVAILABLE = auto()


@dataclass(frozen=True)
class Outcome:
    status: Status
    detail: str = ""  # Free of credentials.
    retry_after: float = 0.0


class Transport(Protocol):
    def send(self, request: Request) -> Outcome: ...
    def close(self) -> None: ...


def create(endpoint: endpoints.Endpoint) -> Transport:
    """Imports only the client that is needed, and opens no connection yet."""
    if endpoint.protocol == endpoints.GRPC:
        from trt_otel.export.transport_grpc import GrpcTransport

        return GrpcTransport(endpoint)
    from trt_otel.export.transport_http import HttpTransport

    return HttpTransport(endpoint)


def accepted(response: Any, endpoint: endpoints.Endpoint) -> Outcome:
    """Reads an OTLP response. A message with nothing rejected is only advice."""
    partial = response.partial_success
    spans = getattr(partial, "rejected_spans", 0)
    points = getattr(partial, "rejected_data_points", 0)
    if not spans and not points:
        return Outcome(Status.DELIVERED)
    what = f"{spans} spans" if spans else f"{points} data points"
    why = endpoint.redact(partial.error_message) or "no reason given"
    return Outcome(Status.PARTLY_DELIVERED, f"{what} rejected: {why}")
