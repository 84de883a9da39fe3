"""Chooses the transport for an endpoint."""

from trt_otel.export.delivery import endpoints
from trt_otel.export.delivery.transport import Transport


def create(endpoint: endpoints.Endpoint) -> Transport:
    """Imports only the client that is needed, and opens no connection yet."""
    if endpoint.protocol == endpoints.GRPC:
        from trt_otel.export.otlp.grpc_transport import GrpcTransport

        return GrpcTransport(endpoint)
    if endpoint.protocol == endpoints.PUSHGATEWAY:
        from trt_otel.export.prometheus.pushgateway import PushgatewayTransport

        return PushgatewayTransport(endpoint)
    from trt_otel.export.otlp.http_transport import HttpTransport

    return HttpTransport(endpoint)
