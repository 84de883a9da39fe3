"""One process's providers and routes, and the moments at which data goes down them."""

from __future__ import annotations

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from trt_otel.export import providers, totals
from trt_otel.export.delivery.wait_budget import WaitBudget
from trt_otel.export.live import LiveCompilations
from trt_otel.export.resource import Identity
from trt_otel.export.routing import Router
from trt_otel.export.sampling import Sampling
from trt_otel.runtime import guards, threads
from trt_otel.runtime.session import session
from trt_otel.settings import routes, standard_variables
from trt_otel.settings.standard_variables import LOGS, METRICS, SIGNALS, TRACES
from trt_otel.telemetry import application
from trt_otel.telemetry.application import Flusher
from trt_otel.telemetry.parents import JobSpan
from trt_otel.telemetry.spans import Adopter

# A process repeats all of its totals this often, in seconds. After a long silence a backend
# would take them for a new process's, and count them again.
_HEARTBEAT = 60.0
# An export holds every series while that is no more than so many times those that changed.
_WHOLE_IF_WITHIN = 4


class Pipeline:
    """What `configure()` builds. A forked child gets a new one."""

    def __init__(
        self,
        chosen: routes.Settings,
        attributes: Mapping[str, Any],
        kind: type[Identity] = Identity,
    ) -> None:
        self.settings = chosen
        self.attributes = attributes
        self.job = JobSpan.going_to(chosen.trace_destination)
        identity = kind(attributes)
        self._router = Router(chosen, identity.id)
        self._providers = providers.Providers(identity, with_resource=bool(self._router.plugins))
        with standard_variables.tidied():
            self._sampling = Sampling(chosen)
            self._make_providers()
        self.live = LiveCompilations(chosen, identity, self._providers, self._sampling)
        self._budget = WaitBudget(chosen.delivery_timeout)
        self._flushers = {
            plugin: Flusher(plugin.processor.force_flush) for plugin in self._router.plugins
        }
        self._application_flushers: dict[str, Flusher] = {}
        self._recorded: deque[dict[str, list[Any]]] = deque()
        self._totals = totals.Totals()
        self._exporting = threading.RLock()
        self._last_whole = time.monotonic()
        self._partial = False  # Some series have not been exported since others were.
        self._unsampled = False  # An event has had no trace.
        self._in_worker = False
        self._closed = threading.Event()

    @property
    def closed(self) -> bool:
        """Whether the last attempt to deliver has begun."""
        return self._closed.is_set()

    @property
    def is_in_the_job(self) -> bool:
        """Whether its spans go under the launcher's."""
        return bool(self.job and self._router.active(TRACES))

    @property
    def logger_provider(self) -> Any:
        """None while log records have no route."""
        return self._logger_provider if self._router.active(LOGS) else None

    def start(self, wanted: Callable[[], bool], *, serving: bool) -> None:
        """Exports periodically, and closes once `wanted` says no.

        `serving` opens the scrape port before there is anything to serve, so that the target is up.
        """
        threads.start(lambda: self._tick(wanted))
        if serving:
            self._router.serve()

    def destinations(self) -> list[str]:
        """Where each signal goes as of now."""
        places: dict[str, list[str]] = {}
        for signal in SIGNALS:
            for route in self._router.active(signal):
                places.setdefault(route.describe(self.settings.directory), []).append(signal)
        own = "to the application's own provider"
        own = f"as {self.settings.config_file} says" if self.settings.config_file else own
        for signal in application.providers():
            if signal != LOGS or standard_variables.logs_are_wanted():
                places.setdefault(own, []).append(signal)
        described = [f"{_listed(signals)} {place}" for place, signals in places.items()]
        return described or ["nowhere, because every exporter is set to none"]

    def deliver(self) -> None:
        """Returns when what has been recorded is delivered or on disk."""
        if not self._providers.has(TRACES):
            self._unsampled = True
        self._export_then(self._budget.wait_briefly)

    def flush(self) -> None:
        """Like `deliver`, but it retries at once, and may wait for the whole delivery timeout."""
        self._export_then(self._budget.wait_in_full)

    def close(self) -> None:
        """Makes the last attempt to deliver, and gives up the scrape port."""
        if self._closed.is_set():
            return
        self._closed.set()
        with ExitStack() as steps:  # In reverse order, each whatever the one before it raised.
            steps.callback(self.live.close)
            steps.callback(self._router.close)
            steps.callback(self._wait_at_exit)
            threads.away_from_signal_handlers("export", lambda: self._export(last=True))

    def abandon(self) -> None:
        """In a forked child: all that was inherited is the parent's to deliver."""
        self._router.abandon()

    def _make_providers(self) -> None:
        chosen, signals = self.settings, {route.signal for route in self.settings.routes}
        processors = {
            signal: [one.processor for one in self._router.plugins if one.signal == signal]
            for signal in SIGNALS
        }
        make = self._providers
        self.tracer_provider = make.tracer_provider(self._sampling.sampler, processors[TRACES])
        # Another package's exporter or sampler has to be shown every span.
        is_ours_alone = self._sampling.is_standard and not processors[TRACES]
        self.adopt: Adopter | None = (
            make.adopt if is_ours_alone and not providers.limits_phases() else None
        )
        self.meter_provider = make.meter_provider(chosen.exemplar_filter, processors[METRICS])
        self._logger_provider = make.logger_provider(processors[LOGS]) if LOGS in signals else None

    def _export_then(self, wait: Callable[[list[Any]], None]) -> None:
        self._recorded.append(self._providers.take())
        self._close_with_the_worker()
        threads.away_from_signal_handlers("export", self._export)
        for signal, provider in application.providers().items():
            if signal not in self._application_flushers and hasattr(provider, "force_flush"):
                self._application_flushers[signal] = Flusher(provider.force_flush)
        flushers = [*self._flushers.values(), *self._application_flushers.values()]
        for flusher in flushers:
            flusher.request()
        wait([*self._router.outboxes, *flushers])

    def _wait_at_exit(self) -> None:
        closers = [Flusher(plugin.processor.shutdown) for plugin in self._router.plugins]
        for closer in closers:
            closer.request()
        flushers = self._application_flushers.values()
        self._budget.wait_at_exit([*self._router.outboxes, *closers, *flushers])
        for outbox in self._router.outboxes:
            outbox.warn_of_leftovers()

    def _close_with_the_worker(self) -> None:
        """A worker of `multiprocessing` skips `atexit`, and forgets finalizers as it starts."""
        multiprocessing = sys.modules.get("multiprocessing.process")
        if not self._in_worker and multiprocessing and multiprocessing.parent_process():
            from multiprocessing.util import Finalize

            self._in_worker = True
            self._budget.expect_a_sudden_end()
            Finalize(None, session.exit, exitpriority=-100)

    def _tick(self, wanted: Callable[[], bool]) -> None:
        while not self._closed.wait(self.settings.interval):
            with guards.guard("export"):
                if not wanted():
                    self.close()
                    return
                self.live.show_life()
                self._export(heartbeat=time.monotonic() - self._last_whole >= _HEARTBEAT)
                self._export_finished_phases()
                for outbox in self._router.outboxes:
                    outbox.hurry()

    def _export(self, *, heartbeat: bool = False, last: bool = False) -> None:
        # Under a lock, or older totals could overtake newer ones.
        with self._exporting:
            with guards.guard("export"):  # First, so that they travel while spans are encoded.
                self._export_metrics(heartbeat, last)
            if self._unsampled:
                self._unsampled = False
                self._router.skip_a_trace()
            while self._recorded:
                for signal, recorded in self._recorded.popleft().items():
                    request = self._providers.encode(signal, recorded)
                    if signal == TRACES:
                        self._router.write_spans(request, self.live.unsent(request))
                    else:
                        self._router.write(request)

    def _export_finished_phases(self) -> None:
        if self.adopt and any(route.endpoint for route in self._router.active(TRACES)):
            with self._exporting:
                for request in self.live.finished_phases():
                    self._router.write_spans(None, request)

    def _export_metrics(self, heartbeat: bool, last: bool) -> None:
        deltas = self._providers.take_deltas()
        added = self._totals.add(deltas) if deltas else {}
        changed = [series for series, is_news in added.items() if is_news]
        everything = len(self._totals.points)
        if changed and any(route.deltas for route in self.settings.routes):
            self._router.write_deltas(totals.only(deltas, changed))
        if not (changed or (heartbeat and everything) or (last and self._partial)):
            return
        if last or everything <= _WHOLE_IF_WITHIN * len(changed):
            self._router.write(self._totals.snapshot(changed))
            self._partial, self._last_whole = False, time.monotonic()
            return
        if changed:
            self._router.write(self._totals.request(changed))
            self._partial = True
        if heartbeat:
            self._router.repeat(self._totals.snapshot())
            self._last_whole = time.monotonic()


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
