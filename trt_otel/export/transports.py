"""Chooses the transport for an endpoint."""

from trt_otel.export.delivery.transport import Transport
from trt_otel.export.otlp.splitting import Splitting
from trt_otel.settings import endpoints


def create(endpoint: endpoints.Endpoint) -> Transport:
    """Imports only the client that is needed, and opens no connection yet."""
    if endpoint.protocol == endpoints.GRPC:
        from trt_otel.export.otlp.grpc_transport import GrpcTransport

        return Splitting(GrpcTransport(endpoint))
    if endpoint.protocol == endpoints.PUSHGATEWAY:
        from trt_otel.export.prometheus.pushgateway import PushgatewayTransport

        return PushgatewayTransport(endpoint)
    from trt_otel.export.otlp.http_transport import HttpTransport

    return Splitting(HttpTransport(endpoint))
