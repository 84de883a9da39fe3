import signal
import threading

import pytest
from opentelemetry.exporter.otlp.proto.common import _internal
from opentelemetry.trace import NoOpTracerProvider

import trt_otel
from tests.export.backends import Received
from tests.export.jobs import compile_once, lines_in
from trt_otel.export import disk
from trt_otel.export.configure import shutdown
from trt_otel.export.delivery import http_client
from trt_otel.records import Failure


class Hanging:
    """An application's provider, whose `force_flush` ignores its timeout as the SDK's does."""

    def __init__(self):
        self.called, self.released = threading.Event(), threading.Event()
        self.get_tracer = NoOpTracerProvider().get_tracer
        self.returned = False

    def force_flush(self, _):
        self.called.set()
        self.released.wait(20)
        self.returned = True


def test_an_interrupted_compile_under_instrument_waits_only_for_the_timeout(monkeypatch):
    monkeypatch.setenv("TRT_OTEL_DELIVERY_TIMEOUT", "0.05")
    trt_otel.instrument(provider := Hanging())
    failure = Failure(error_type="KeyboardInterrupt", category="interrupted", message="")
    compile_once(outcome="failed", failure=failure)
    assert provider.called.wait(20) and not provider.returned
    provider.released.set()


class TimeLimit(TimeoutError):
    pass


@pytest.mark.parametrize("place", ["waiting", "encoding", "spooling", "appending"])
def test_an_exception_from_the_users_signal_handler_reaches_the_user(backend, monkeypatch, place):
    raised = threading.Event()

    def time_limit(number, frame):
        raised.set()
        raise TimeLimit

    owner, name = {
        "waiting": (http_client.HttpClient, "exchange"),
        "encoding": (_internal, "_encode_value"),  # The SDK swallows whatever this raises.
        "spooling": (disk, "replace"),
        "appending": (disk, "append"),
    }[place]
    original, once = getattr(owner, name), threading.Lock()

    def interrupted(*args, **kwargs):
        if once.acquire(blocking=False):
            # Again and again, since one that comes just before a wait does not end it.
            while not raised.is_set():
                signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
                raised.wait(1)
        return original(*args, **kwargs)

    backend.delay = 600 if place == "spooling" else 0
    endpoint = None if place == "appending" else backend.url
    trt_otel.configure(endpoint=endpoint, delivery_timeout=0 if backend.delay else 30)
    monkeypatch.setattr(owner, name, interrupted)
    before = signal.signal(signal.SIGUSR1, time_limit)
    try:
        with pytest.raises(TimeLimit):
            compile_once()
    finally:
        signal.signal(signal.SIGUSR1, before)
    shutdown()
    kept = Received.from_lines(lines_in(".", "trt-otel-data/**/*"))
    assert len(kept.spans() + backend.spans()) == 1
