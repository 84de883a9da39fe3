"""Servers on loopback that keep what they are sent, and can be made to misbehave."""

import gzip
import json
import ssl
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client.parser import text_string_to_metric_families

from tests.stack.servers import free_port
from trt_otel.export import messages
from trt_otel.settings.standard_variables import SIGNALS


def values(attributes):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in attributes}


def amount(point):
    return point.count if hasattr(point, "count") else point.as_int or point.as_double


def samples(text):
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def total_in(text, name="torchtrt_compilations_total"):
    return sum(sample.value for sample in samples(text) if sample.name == name)


class Received:
    def __init__(self, requests=()):
        self.requests = list(requests)

    @classmethod
    def from_lines(cls, lines):
        return cls(map(messages.from_document, lines))

    def _groups(self, field):
        return [group for request in list(self.requests) for group in getattr(request, field, ())]

    def spans(self, name="torchtrt.compile"):
        scopes = [scope for group in self._groups("resource_spans") for scope in group.scope_spans]
        return [span for scope in scopes for span in scope.spans if name in (None, span.name)]

    def logs(self):
        scopes = [scope for group in self._groups("resource_logs") for scope in group.scope_logs]
        return [record for scope in scopes for record in scope.log_records]

    def points(self, name="torchtrt.compilations"):
        """Each point with its temporality, in the order of arrival."""
        return [
            (getattr(messages.data_of(metric), "aggregation_temporality", 0), point)
            for request in list(self.requests)
            if messages.signal_of(request) == "metrics"
            for metric in messages.metrics_of(request)
            if metric.name == name
            for point in messages.points_of(metric)
        ]

    def resources(self):
        groups = self._groups("resource_spans") + self._groups("resource_metrics")
        return [values(group.resource.attributes) for group in groups]

    def by_process(self, name="torchtrt.compilations"):
        """The sum of the last value of each series; for a histogram, of the count."""
        latest = {}
        for group in self._groups("resource_metrics"):
            process = values(group.resource.attributes).get("service.instance.id")
            for metric in (metric for scope in group.scope_metrics for metric in scope.metrics):
                for point in messages.points_of(metric) if metric.name == name else ():
                    series = frozenset(values(point.attributes).items())
                    latest.setdefault(process, {})[series] = amount(point)
        return {process: sum(series.values()) for process, series in latest.items()}

    def total(self, name="torchtrt.compilations"):
        return sum(self.by_process(name).values())


class HttpBackend(Received):
    """An OTLP receiver and a Pushgateway. Until `start`, connections are refused."""

    def __init__(self, tls=None):
        super().__init__()
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.attempts = []  # The path and the headers of each.
        self.groups = {}
        self.answer = (200, {}, b"")
        self.delay = 0
        self.hangs_up = False  # After it has kept the request.
        self.drips = b""  # The start of an answer that then comes a byte at a time.
        self.bytes = 0
        self.released = threading.Event()
        self._tls = tls
        self._server = None

    def start(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._server.backend = self
        self._server.handle_error = lambda *_: None  # Clients are killed in mid-request.
        if self._tls:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self._tls[0])
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_cert_chain(*self._tls)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def stop(self):
        self.released.set()
        if self._server:
            self._server.shutdown()
            self._server.server_close()

    def keep(self, method, path, headers, body):
        inflate = {"gzip": gzip.decompress, "deflate": zlib.decompress, None: bytes}
        body = inflate[headers["content-encoding"]](body)
        if method == "PUT":
            self.groups[path] = body.decode()
        elif headers["content-type"] == "application/json":
            self.requests.append(messages.from_document(json.loads(body)))
        elif method == "POST":
            kind = messages.empty(next(signal for signal in SIGNALS if signal in path))
            self.requests.append(kind.FromString(body))

    def pushed_total(self):
        return sum(map(total_in, list(self.groups.values())))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        backend = self.server.backend
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        backend.attempts.append((self.path, self.headers))
        backend.bytes += len(body)
        status, headers, answer = backend.answer
        if backend.delay and backend.released.wait(backend.delay):
            self.close_connection = True
            return
        if status == 200:
            backend.keep(self.command, self.path, self.headers, body)
        if backend.hangs_up or backend.drips:
            self.close_connection = True
            self.wfile.write(backend.drips)
            while backend.drips and not backend.released.wait(0.02):
                self.wfile.write(b"x")
            return
        self.send_response(status)
        for name, value in (headers | {"content-length": len(answer)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(answer)

    do_PUT = do_GET = do_POST

    def log_message(self, *_):
        pass


class GrpcBackend(Received):
    def __init__(self, tls=None):
        super().__init__()
        self.port = free_port()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.attempts = []
        self.refusal = None  # A status code and the trailing metadata.
        self.excuse = "not now"
        self.warning = ""
        self._tls = tls
        self._server = None

    def start(self):
        import grpc
        from opentelemetry.proto.collector.logs.v1 import logs_service_pb2_grpc as logs
        from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2_grpc as metrics
        from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as traces

        self._server = grpc.server(ThreadPoolExecutor(2))
        traces.add_TraceServiceServicer_to_server(self, self._server)
        metrics.add_MetricsServiceServicer_to_server(self, self._server)
        logs.add_LogsServiceServicer_to_server(self, self._server)
        address = f"127.0.0.1:{self.port}"
        if self._tls:
            certificate, key = (path.read_bytes() for path in self._tls)
            credentials = grpc.ssl_server_credentials([(key, certificate)], certificate, True)
            self._server.add_secure_port(address, credentials)
        else:
            self._server.add_insecure_port(address)
        self._server.start()
        return self

    def stop(self):
        if self._server:
            self._server.stop(None).wait(5)

    def Export(self, request, context):
        self.attempts.append(("", dict(context.invocation_metadata())))
        if self.refusal:
            context.set_trailing_metadata(self.refusal[1])
            context.abort(self.refusal[0], self.excuse)
        self.requests.append(request)
        reply = messages.response_to(request)
        reply.partial_success.error_message = self.warning
        return reply
