"""One attempt to send one request, and what came of it.

The official exporters are not used, only their encoders: they cannot send a request that was read
back from the spool, they take a partial success for a whole one, and they do not say why they
failed, on which it depends whether a request may be sent again.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from trt_otel.export.messages import Request


class Status(Enum):
    """What the endpoint did with a request."""

    DELIVERED = auto()
    PARTLY_DELIVERED = auto()  # OTLP forbids sending it again.
    REFUSED = auto()  # It is no use trying again until somebody changes something.
    UNAVAILABLE = auto()


@dataclass(frozen=True)
class Attempt:
    """How one attempt ended."""

    status: Status
    detail: str = ""  # Free of credentials.
    retry_after: float = 0.0
    maybe_taken: bool = False  # It failed, but the endpoint may have got the request.
    body: bytes = b""  # Of an HTTP success.
    content_type: str = ""


class Transport(Protocol):
    """A client of one endpoint. `send` returns within the endpoint's timeout."""

    def send(self, request: Request) -> Attempt: ...
    def close(self) -> None: ...
