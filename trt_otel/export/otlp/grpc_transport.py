"""OTLP over gRPC."""

from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status as RpcStatus

from trt_otel import __version__
from trt_otel.export import messages
from trt_otel.export.delivery.transport import CUT_OFF, Attempt, Status, accepted
from trt_otel.runtime import guards
from trt_otel.settings import endpoints
from trt_otel.settings.standard_variables import LOGS, METRICS, TRACES

_METHODS = {
    TRACES: "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    METRICS: "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
    LOGS: "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
}
_RETRYABLE = (
    *("CANCELLED", "DEADLINE_EXCEEDED", "ABORTED"),
    *("OUT_OF_RANGE", "UNAVAILABLE", "DATA_LOSS"),
)
# These are decided before a request is stored.
_TURNED_AWAY = ("UNAUTHENTICATED", "PERMISSION_DENIED", "UNIMPLEMENTED", "RESOURCE_EXHAUSTED")
_NEVER_CONNECTED = ("failed to connect", "DNS resolution failed", "errors resolving")
_COMPRESSIONS = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
_OPTIONS = (
    ("grpc.primary_user_agent", f"trt-otel/{__version__}"),
    # A shared connection would keep its own backoff, and a parent's would outlive a fork.
    ("grpc.use_local_subchannel_pool", 1),
)


class GrpcTransport:
    """Connects afresh after a failure, so that only our own backoff applies."""

    def __init__(self, endpoint: endpoints.Endpoint) -> None:
        self._endpoint = endpoint
        self._channel: Any = None

    def send(self, request: messages.Request) -> Attempt:
        reply = messages.response_to(request)
        try:
            self._channel = self._channel or self._connect()
            answer = self._channel.unary_unary(_METHODS[messages.signal_of(request)])(
                request.SerializeToString(),
                timeout=self._endpoint.timeout,
                metadata=tuple(self._endpoint.headers.items()),
            )
        except (OSError, ValueError) as error:
            guards.raise_if_from_a_signal_handler(error)
            self.close()
            return Attempt(Status.UNAVAILABLE, self._endpoint.redact(str(error)))
        except grpc.RpcError as error:
            self.close()
            return self._judge(error)
        with suppress(DecodeError):
            reply.ParseFromString(answer)
        return accepted(reply, self._endpoint)

    def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel is not None:
            channel.close()

    def _connect(self) -> Any:
        endpoint = self._endpoint
        parts = urlsplit(endpoint.url)
        secure = parts.scheme == "https"
        target = parts.netloc if parts.port else f"{parts.netloc}:{443 if secure else 80}"
        compression = _COMPRESSIONS.get(endpoint.compression)
        if not secure:
            return grpc.insecure_channel(target, _OPTIONS, compression)
        paths = (endpoint.certificate, endpoint.client_key, endpoint.client_certificate)
        pems = [Path(path).read_bytes() if path else None for path in paths]
        credentials = grpc.ssl_channel_credentials(*pems)
        return grpc.secure_channel(target, credentials, _OPTIONS, compression)

    def _judge(self, error: Any) -> Attempt:
        code, delay = error.code().name, _retry_delay(error)
        retryable = code in _RETRYABLE or (code == "RESOURCE_EXHAUSTED" and delay is not None)
        words = error.details() or ""
        detail = f"gRPC {code} {self._endpoint.redact(words)}".strip()
        turned_down = words.startswith(_NEVER_CONNECTED) or not CUT_OFF.search(words)
        untouched = code in _TURNED_AWAY or (code == "UNAVAILABLE" and turned_down)
        status = Status.UNAVAILABLE if retryable else Status.REFUSED
        return Attempt(status, detail, delay or 0.0, maybe_taken=not untouched)


def _retry_delay(error: Any) -> float | None:
    details = dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
    info = RetryInfo()
    with suppress(DecodeError):
        if any(detail.Unpack(info) for detail in RpcStatus.FromString(details).details):
            return float(info.retry_delay.seconds + info.retry_delay.nanos / 1e9)
    return None
