"""The application's own providers, which are used and never replaced."""

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from opentelemetry import metrics, trace

from trt_otel.runtime import threads
from trt_otel.settings import standard_variables
from trt_otel.settings.standard_variables import LOGS, METRICS, TRACES

_PLACEHOLDERS = tuple(f"opentelemetry.{api}" for api in ("trace", "metrics", "logs", "_logs"))
# Flushing metrics exports every series. Once that takes this many seconds of CPU, flushes are
# spaced out, so that they take no more than a twentieth of the time.
_CHEAP, _SPACING = 0.02, 20


def global_providers() -> dict[str, Any]:
    """By signal, the API's placeholders included. Logs are there once their API is imported."""
    found = {
        TRACES: _global("TRACER", trace.get_tracer_provider),
        METRICS: _global("METER", metrics.get_meter_provider),
    }
    logs = sys.modules.get("opentelemetry.logs") or sys.modules.get("opentelemetry._logs")
    if getter := getattr(logs, "get_logger_provider", None):
        found[LOGS] = _global("LOGGER", getter)
    return found


def _global(kind: str, getter: Callable[[], Any]) -> Any:
    if not standard_variables.names_no_provider(kind, os.getenv(f"OTEL_PYTHON_{kind}_PROVIDER")):
        return getter()
    api = getter.__globals__  # The getter would raise. This is what it gives with nothing set.
    return api[f"_{kind}_PROVIDER"] or api[f"_PROXY_{kind}_PROVIDER"]


def providers() -> dict[str, Any]:
    """Those that the application has set by now, by signal."""
    return {
        signal: provider
        for signal, provider in global_providers().items()
        if not type(provider).__module__.startswith(_PLACEHOLDERS)
    }


class Flusher:
    """Calls `flush` on a thread, because the SDK's `force_flush` ignores its timeout."""

    def __init__(self, flush: Callable[[], object]) -> None:
        self.latency = float("inf")
        self._flush = flush
        self._changed = threading.Condition()
        self._wanted = self._running = False
        self._resting_until = 0.0

    def request(self) -> None:
        """Starts a flush now, or puts it off if flushing is costly."""
        with self._changed:
            self._wanted = True
            if time.monotonic() >= self._resting_until:
                self._start()

    def last_call(self, deadline: float) -> None:
        """Starts a flush that was put off."""
        with self._changed:
            if self._wanted:
                self._start()

    def wait(self, deadline: float) -> None:
        """Returns when no flush is running, or at `deadline`."""
        with self._changed:
            if not self._changed.wait_for(lambda: not self._running, deadline - time.monotonic()):
                self.latency = float("inf")

    def _start(self) -> None:
        self._running = self._running or threads.start(self._run)

    def _run(self) -> None:
        while self._take_request():
            started, cpu = time.monotonic(), time.thread_time()
            try:
                self._flush()
            except Exception:  # Those exporters report their own failures.
                continue
            self.latency, cpu = time.monotonic() - started, time.thread_time() - cpu
            self._resting_until = started + _SPACING * cpu if cpu > _CHEAP else 0.0

    def _take_request(self) -> bool:
        with self._changed:
            self._running, self._wanted = self._wanted, False
            self._changed.notify_all()
            return self._running
