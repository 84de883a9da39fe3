"""Sends a request in pieces if it is too large. gRPC servers take 4 MiB unless told otherwise."""

import copy
import hashlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from trt_otel.export import messages
from trt_otel.export.delivery.transport import Attempt, Status, Transport
from trt_otel.export.messages import Request

LARGEST = 3 << 20  # Bytes, as protobuf.

# The lists from a request's resources down to its spans, points or records.
_LISTS = (
    *("resource_spans", "scope_spans", "spans"),
    *("resource_metrics", "scope_metrics", "metrics", "data_points"),
    *("resource_logs", "scope_logs", "log_records"),
)


class Splitting:
    """A transport around another. When a request is retried, pieces that arrived are left out."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._arrived: set[bytes] = set()

    def send(self, request: Request) -> Attempt:
        if request.ByteSize() <= LARGEST:
            return self._transport.send(request)
        result, maybe_taken = Attempt(Status.DELIVERED), False
        for piece in _pieces(request):
            key = hashlib.sha256(piece.SerializeToString()).digest()
            if key in self._arrived:
                continue
            attempt = self._transport.send(piece)
            maybe_taken |= attempt.maybe_taken
            if attempt.status is Status.UNAVAILABLE:
                return replace(attempt, maybe_taken=maybe_taken or bool(self._arrived))
            if attempt.status is not Status.REFUSED:
                self._arrived.add(key)
            result = max(result, attempt, key=lambda one: (one.status.value, bool(one.detail)))
        arrived, self._arrived = self._arrived, set()
        refused = result.status is Status.REFUSED
        return replace(result, maybe_taken=refused and (maybe_taken or bool(arrived)))

    def close(self) -> None:
        self._transport.close()


def _pieces(request: Request) -> Iterator[Request]:
    if request.ByteSize() <= LARGEST or (items := _first_long_list(request)) is None:
        yield request
        return
    middle = len(items) // 2
    for dropped in (slice(middle, None), slice(middle)):
        half = copy.deepcopy(request)
        del _first_long_list(half)[dropped]
        yield from _pieces(half)


def _first_long_list(node: Any) -> Any:
    """The outermost list with more than one entry, or None."""
    if hasattr(node, "histogram"):
        node = messages.data_of(node)
    items = next((getattr(node, name) for name in _LISTS if hasattr(node, name)), None)
    if not items:
        return None
    return items if len(items) > 1 else _first_long_list(items[0])
