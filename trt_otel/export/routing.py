"""Hands each request to the routes of its signal."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from trt_otel.export import messages, plugins, transports
from trt_otel.export.delivery.backlogs import Backlog, RequestBacklog, TotalsBacklog
from trt_otel.export.delivery.outbox import Outbox
from trt_otel.export.delivery.spool import Spool
from trt_otel.export.files import append, note_loss
from trt_otel.export.messages import Request
from trt_otel.runtime import guards
from trt_otel.settings import routes
from trt_otel.settings.endpoints import Endpoint
from trt_otel.settings.routes import Route
from trt_otel.settings.standard_variables import METRICS, TRACES
from trt_otel.telemetry import application

if TYPE_CHECKING:
    from trt_otel.export.prometheus.scrape import ScrapeEndpoint

Writer = Callable[[Request], None]


class Router:
    """Opens the routes of one process, whose id is `owner`."""

    def __init__(self, chosen: routes.Settings, owner: str) -> None:
        self.outboxes: list[Outbox] = []
        self.plugins: list[plugins.Exporter] = []
        self._directory = chosen.directory
        self._owner = owner
        self._warned: dict[str, object] = {}
        self._spool = Spool(chosen.directory, owner, chosen.spool_bytes, self._warn)
        self._scrape: ScrapeEndpoint | None = None
        self._writers: list[tuple[Route, Writer | None]] = []
        failed = [route for route in chosen.routes if not self._open(route)]
        for route in failed:
            if all(other.signal != route.signal for other, _ in self._writers):
                self._open(replace(route, kind=routes.FILE))

    def active(self, signal: str) -> list[Route]:
        """The routes that no provider of the application's has taken over."""
        return [route for route, _ in self._active(signal)]

    def write(self, request: Request) -> None:
        """Takes log records or cumulative metrics."""
        self._write(request, lambda route: not route.deltas)

    def write_spans(self, whole: Request | None, unsent: Request) -> None:
        """An endpoint is sent phases as they finish. The other routes get a trace in one piece."""
        self._write(unsent, lambda route: route.endpoint is not None)
        if whole is not None:
            self._write(whole, lambda route: route.endpoint is None)

    def write_deltas(self, request: Request) -> None:
        """For the route that asked for them."""
        self._write(request, lambda route: route.deltas)

    def repeat(self, totals: Request) -> None:
        """Takes totals that are no news, for the backends that forget."""
        self._write(totals, lambda route: not (route.deltas or route.kind in routes.KEEPING))

    def skip_a_trace(self) -> None:
        """For one that was not sampled, which leaves the files incomplete."""
        self._spool.skip_a_trace()
        if any(route.kind == routes.FILE for route in self.active(TRACES)):
            note_loss(self._directory, self._owner)

    def serve(self) -> None:
        """Opens the scrape port, if that is an active route."""
        if self._scrape and any(route.kind == routes.SCRAPE for route in self.active(METRICS)):
            self._scrape.start()

    def close(self) -> None:
        """Gives up threads, locks and the port."""
        for part in filter(None, (*self.outboxes, self._scrape, self._spool)):
            part.close()

    def abandon(self) -> None:
        """In a forked child, lets go of what would act for the parent."""
        for part in filter(None, (*self.plugins, self._scrape)):
            part.abandon()

    def _write(self, request: Request, wants: Callable[[Route], bool]) -> None:
        for route, write in self._active(messages.signal_of(request)):
            if write and wants(route):
                with guards.guard("export"):
                    write(request)

    def _active(self, signal: str) -> list[tuple[Route, Writer | None]]:
        taken = signal in application.providers()
        return [
            (route, write)
            for route, write in self._writers
            if route.signal == signal and not (taken and route.yields_to_application)
        ]

    def _open(self, route: Route) -> bool:
        write: Writer | None = None
        if route.endpoint:
            write = self._open_outbox(route, route.endpoint).submit
        elif route.kind == routes.SCRAPE:
            from trt_otel.export.prometheus.scrape import ScrapeEndpoint

            self._scrape = ScrapeEndpoint(route.address, self._owner, self._warn)
            write = self._scrape.submit
        elif route.kind != routes.PLUGIN:
            write = self._append if route.kind == routes.FILE else self._print
        elif plugin := plugins.Exporter.named(route.signal, route.plugin):
            self.plugins.append(plugin)
        else:
            return False
        self._writers.append((route, write))
        return True

    def _open_outbox(self, route: Route, endpoint: Endpoint) -> Outbox:
        pushed = route.kind == routes.PUSHGATEWAY
        backlog: Backlog
        if route.signal == METRICS and not route.deltas:
            backlog = TotalsBacklog(self._spool, route.kind if pushed else METRICS, whole=pushed)
        else:
            backlog = RequestBacklog(self._spool, route.signal, at_most_once=route.deltas)
        outbox = Outbox(endpoint, transports.create(endpoint), backlog, self._spool, self._warn)
        self.outboxes.append(outbox)
        return outbox

    def _append(self, request: Request) -> None:
        exported = messages.signal_of(request) == METRICS and any(
            route.kind not in routes.KEEPING for route in self.active(METRICS)
        )
        try:
            append(self._directory, self._owner, request, exported=exported)
        except OSError as error:
            guards.raise_if_from_a_signal_handler(error)
            self._warn(
                "files",
                f"cannot write to {self._directory} ({error.strerror}), so telemetry is "
                "being lost. Compiles go on. Set TRT_OTEL_DIR to a folder with room.",
            )

    def _print(self, request: Request) -> None:
        with guards.ignoring(OSError, ValueError, AttributeError):  # It is closed, or None.
            sys.stdout.write(messages.to_line(request).decode())
            sys.stdout.flush()

    def _warn(self, topic: str, message: str) -> None:
        """Once a topic, whichever thread comes first."""
        mine = object()
        if self._warned.setdefault(topic, mine) is mine:
            guards.logger.warning("trt_otel: %s", message)
