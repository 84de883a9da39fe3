"""One attempt to send one request, and what came of it.

The official exporters are not used, only their encoders: they cannot send a request that was read
back from the spool, they take a partial success for a whole one, and they do not say why they
failed, on which it depends whether a request may be sent again.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

from trt_otel.export.messages import Request
from trt_otel.settings import endpoints

# "Unavailable" turns a request down. But Envoy, gRPC and a Collector also say it of one that they
# had passed on before the connection broke or the time ran out, and only these words tell.
CUT_OFF = re.compile(
    r"reset|clos(ed|ing)|terminat|broken|\bEOF\b|end of tcp|stream removed|recvmsg|goaway|cancel"
    r"|time.?out|timed out|deadline|gateway|status\D*50[024]",
    re.IGNORECASE,
)


class Status(Enum):
    """What the endpoint did with a request, from the best to the worst."""

    DELIVERED = auto()
    PARTLY_DELIVERED = auto()  # OTLP forbids sending it again.
    REFUSED = auto()  # It is no use trying again until somebody changes something.
    UNAVAILABLE = auto()


@dataclass(frozen=True)
class Attempt:
    """How one attempt ended."""

    status: Status
    detail: str = ""  # Free of credentials. After a delivery, it is the endpoint's warning.
    retry_after: float = 0.0
    maybe_taken: bool = False  # It failed, but the endpoint may have got the request.
    body: bytes = b""  # Of an HTTP success.
    content_type: str = ""


class Transport(Protocol):
    """A client of one endpoint. `send` returns within the endpoint's timeout."""

    def send(self, request: Request) -> Attempt: ...
    def close(self) -> None: ...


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
