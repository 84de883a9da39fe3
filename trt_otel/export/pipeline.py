"""One process's providers and routes, and the moments at which data goes down them."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from trt_otel import guards
from trt_otel.export import application, messages, providers, settings, transports
from trt_otel.export.delivery.outbox import Outbox
from trt_otel.export.delivery.spool import Spool
from trt_otel.export.delivery.wait_budget import WaitBudget
from trt_otel.export.files.appending import append
from trt_otel.export.messages import METRICS, TRACES, Request
from trt_otel.export.resource import Identity
from trt_otel.export.settings import Route, Settings

if TYPE_CHECKING:
    from trt_otel.export.prometheus.scrape import ScrapeEndpoint

# An idle process repeats its totals this often, in seconds. After a long silence a backend
# would take them for a new process's, and count them again.
_HEARTBEAT = 60.0


class Pipeline:
    def __init__(self, chosen: Settings, attributes: Mapping[str, Any]) -> None:
        self.settings = chosen
        self.attributes = attributes
        self._identity = Identity(attributes)
        traced = any(route.signal == TRACES for route in chosen.routes)
        sampler = providers.sampler(
            chosen.sampler if traced else "always_off", chosen.sampled_share
        )
        self.spans = providers.SpanBuffer(self._identity, sampler)
        self.metrics = providers.MetricBuffer(self._identity, chosen.exemplar_filter)

        self._warned: dict[str, object] = {}
        self._spool = Spool(chosen.directory, self._identity.id, chosen.spool_bytes, self._warn)
        self._budget = WaitBudget(chosen.delivery_timeout)
        self._outboxes: list[Outbox] = []
        self._flushers: dict[str, application.Flusher] = {}
        self._scrape: ScrapeEndpoint | None = None
        self._writers = [(route, self._writer(route)) for route in chosen.routes]
        self._exporting = threading.RLock()
        self._last_values: object = None
        self._last_export = 0.0
        self._closed = threading.Event()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def start(self, wanted: Callable[[], bool]) -> None:
        """Exports periodically, and closes once `wanted` says no."""
        if any(route.signal == METRICS for route in self.settings.routes):
            with suppress(RuntimeError):  # No thread can be had. Compilations still deliver.
                threading.Thread(
                    target=self._tick, args=(wanted,), name="trt_otel", daemon=True
                ).start()

    def serve(self) -> None:
        """Opens the scrape port before there is anything to serve, so that the target is up."""
        if self._scrape and any(
            route.kind == settings.SCRAPE for route, _ in self._active(METRICS)
        ):
            self._scrape.start()

    def destinations(self) -> list[str]:
        places: dict[str, list[str]] = {}
        for signal in (TRACES, METRICS):
            for route, _ in self._active(signal):
                places.setdefault(route.describe(self.settings.directory), []).append(signal)
        for signal in application.providers():
            places.setdefault("to the application's own provider", []).append(signal)
        described = [f"{' and '.join(signals)} {place}" for place, signals in places.items()]
        return described or ["nowhere, because every exporter is set to none"]

    def deliver(self) -> None:
        """Returns when what has been recorded is delivered or on disk."""
        with guards.guard("export"):
            self._export_metrics()  # First, so that they travel while the spans are encoded.
        if spans := self.spans.take():
            self._write(TRACES, spans)
        for signal, provider in application.providers().items():
            self._flushers.setdefault(signal, application.Flusher(provider)).start()
        self._budget.wait_for([*self._outboxes, *self._flushers.values()])

    def close(self) -> None:
        with self._exporting:
            if self._closed.is_set():
                return
            self._closed.set()
        try:
            self._export_metrics()
            self._budget.wait_for(self._outboxes, last=True)
        finally:
            for part in filter(None, (*self._outboxes, self._scrape, self._spool)):
                part.close()

    def abandon(self) -> None:
        """In a forked child: all that was inherited is the parent's to deliver."""
        if self._scrape:
            self._scrape.abandon()

    def _tick(self, wanted: Callable[[], bool]) -> None:
        while not self._closed.wait(self.settings.interval):
            with guards.guard("export"):
                if wanted():
                    self._export_metrics(repeat=time.monotonic() - self._last_export >= _HEARTBEAT)
                else:
                    self.close()

    def _export_metrics(self, *, repeat: bool = False) -> None:
        # Under a lock, or an older snapshot could overtake a newer one.
        with self._exporting:
            request = self.metrics.take() if self._active(METRICS) else None
            if request is None:
                return
            values = providers.values_of(request)
            changed = values != self._last_values
            if changed or repeat:
                self._last_values, self._last_export = values, time.monotonic()
                self._write(METRICS, request, is_repeat=not changed)

    def _write(self, signal: str, request: Request, *, is_repeat: bool = False) -> None:
        for route, write in self._active(signal):
            if not (is_repeat and route.kind in (settings.FILE, settings.CONSOLE)):
                with guards.guard("export"):
                    write(request)

    def _active(self, signal: str) -> list[tuple[Route, Callable[[Request], None]]]:
        taken = signal in application.providers()
        return [
            (route, write)
            for route, write in self._writers
            if route.signal == signal and not (taken and route.yields_to_application)
        ]

    def _writer(self, route: Route) -> Callable[[Request], None]:
        if route.endpoint:
            transport = transports.create(route.endpoint)
            self._outboxes.append(
                Outbox(route.signal, route.endpoint, transport, self._spool, self._warn)
            )
            return self._outboxes[-1].submit
        if route.kind == settings.SCRAPE:
            from trt_otel.export.prometheus.scrape import ScrapeEndpoint

            self._scrape = ScrapeEndpoint(route.address, self._identity.id, self._warn)
            return self._scrape.submit
        return self._append if route.kind == settings.FILE else self._print

    def _append(self, request: Request) -> None:
        try:
            with self._exporting:
                append(self.settings.directory, self._identity, request)
        except OSError as error:
            self._warn(
                "files",
                f"cannot write to {self.settings.directory} ({error.strerror}), so telemetry is "
                "being lost. Compiles go on. Set TRT_OTEL_DIR to a folder with room.",
            )

    def _print(self, request: Request) -> None:
        with suppress(OSError, ValueError, AttributeError):  # Standard output is closed, or None.
            sys.stdout.write(messages.to_line(request).decode())
            sys.stdout.flush()

    def _warn(self, topic: str, message: str) -> None:
        """Once a topic, whichever thread comes first."""
        mine = object()
        if self._warned.setdefault(topic, mine) is mine:
            guards.logger.warning("trt_otel: %s", message)
