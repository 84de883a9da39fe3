"""One attempt to send one request, and what came of it.

The official exporters are not used, only their encoders: they sleep between retries, ignore a
partial success, do not say why they failed, and log each failure with its URL.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Protocol

from trt_otel.export.messages import Request


class Status(Enum):
    DELIVERED = auto()
    PARTLY_DELIVERED = auto()  # OTLP forbids sending it again.
    REFUSED = auto()  # It is no use trying again until somebody changes something.
    UNAVAILABLE = auto()


@dataclass(frozen=True)
class Attempt:
    status: Status
    detail: str = ""  # Free of credentials.
    retry_after: float = 0.0
    body: bytes = b""  # Of an HTTP success.
    content_type: str = ""


class Transport(Protocol):
    def send(self, request: Request) -> Attempt: ...
    def close(self) -> None: ...
