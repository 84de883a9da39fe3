"""The application's own global providers, which are used and never replaced."""

import threading
import time
from contextlib import suppress
from typing import Any

from opentelemetry import metrics, trace

from trt_otel.export.delivery.wait_budget import PROMPT
from trt_otel.export.messages import METRICS, TRACES


def providers() -> dict[str, Any]:
    """Those that are set by now, by signal. The API's own classes are placeholders."""
    found = {TRACES: trace.get_tracer_provider(), METRICS: metrics.get_meter_provider()}
    placeholders = ("opentelemetry.trace", "opentelemetry.metrics")
    return {
        signal: provider
        for signal, provider in found.items()
        if not type(provider).__module__.startswith(placeholders)
    }


class Flusher:
    """Flushes a provider on a thread, because the SDK's `force_flush` ignores its timeout."""

    def __init__(self, provider: Any) -> None:
        self.prompt = False
        self._provider = provider
        self._changed = threading.Condition()
        self._wanted = self._running = False

    def start(self) -> None:
        with self._changed, suppress(RuntimeError):  # No thread can be had.
            self._wanted = True
            if not self._running:
                threading.Thread(target=self._run, name="trt_otel", daemon=True).start()
                self._running = True

    def wait(self, deadline: float, *, last: bool) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: not self._running, deadline - time.monotonic()):
                self.prompt = False

    def _run(self) -> None:
        while self._take_request():
            started = time.monotonic()
            with suppress(Exception):  # The application's exporters report their own failures.
                self._provider.force_flush()
            self.prompt = time.monotonic() - started < PROMPT

    def _take_request(self) -> bool:
        with self._changed:
            self._running, self._wanted = self._wanted, False
            self._changed.notify_all()
            return self._running
