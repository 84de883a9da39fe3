"""The compilations that are running: their journals, and the export of their finished phases."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from trt_otel.export import messages, providers
from trt_otel.export.journaling import JournalWriter
from trt_otel.export.messages import Request
from trt_otel.export.resource import Identity
from trt_otel.export.sampling import Sampling
from trt_otel.runtime import guards
from trt_otel.runtime.session import Running, session
from trt_otel.settings import routes
from trt_otel.settings.standard_variables import TRACES
from trt_otel.settings.variables import Limits
from trt_otel.telemetry import parents, schema, trees
from trt_otel.telemetry.spans import Reservation

_UNFINISHED = 0  # The end of a phase that is still open.


class _Followed(NamedTuple):
    reserved: Reservation
    journal: JournalWriter


class LiveCompilations:
    def __init__(
        self,
        chosen: routes.Settings,
        identity: Identity,
        made: providers.Providers,
        sampling: Sampling,
    ) -> None:
        self.sent: set[int] = set()  # The ids of the spans whose roots are still to come.
        self._settings = chosen
        self._identity = identity
        self._providers = made
        self._sampling = sampling
        self._followed: dict[Running, _Followed] = {}
        self._made_the_folder = False

    def begin(self, running: Running, reserved: Reservation) -> None:
        assert reserved.ids is not None
        folder = self._settings.directory
        self._made_the_folder |= not os.path.exists(folder)
        journal = JournalWriter(
            *(running, folder, self._identity.id, reserved.ids),
            interval=self._settings.interval,
            has_endpoint=self._settings.has_endpoint,
            resource=self._identity.attributes,
            traceparent=parents.as_header(reserved.parent),
        )
        self._followed[running] = _Followed(reserved, journal)

    def advance(self, running: Running) -> None:
        if followed := self._followed.get(running):
            followed.journal.note()

    def end(self, running: Running) -> None:
        if followed := self._followed.pop(running, None):
            followed.journal.close()

    def show_life(self) -> None:
        """Notes the time and the memory in each journal, however long a phase takes."""
        for followed in list(self._followed.values()):
            followed.journal.note()

    def finished_phases(self) -> Iterator[Request]:
        """For each compilation, those that no earlier call has given."""
        caps = Limits.from_environment()
        for running, (reserved, journal) in list(self._followed.items()):
            root = self._sampling.context_of(reserved, schema.COMPILE_SPAN)
            if running not in session.in_progress or not root.trace_flags.sampled:
                continue
            phases = [phase.freeze(_UNFINISHED, "") for phase in running.timeline.phases[:]]
            whole = self._providers.encode_below(root, [trees.of_phase(p, caps) for p in phases])
            spans = messages.spans_of(whole)
            unfinished = {_id(span) for span in spans if span.end_time_unix_nano == _UNFINISHED}
            if news := {_id(span) for span in spans} - unfinished - self.sent:
                self.sent |= news
                journal.note(list(news))
                yield _only(whole, news)

    def unsent(self, request: Request) -> Request:
        """A whole trace, less what has been sent of it."""
        ids = {_id(span) for span in messages.spans_of(request)} if self.sent else set()
        if ids.isdisjoint(self.sent):
            return request
        rest = _only(request, ids - self.sent)
        self.sent -= ids
        return rest

    def close(self) -> None:
        """A compilation that goes on is recorded by whatever takes our place, or not wanted."""
        for running in list(self._followed):
            self.end(running)
        if self._made_the_folder:
            with guards.ignoring(OSError):  # It is not empty.
                self._settings.directory.rmdir()


def _id(span: Any) -> int:
    return int.from_bytes(span.span_id, "big")


def _only(request: Request, ids: set[int]) -> Request:
    kept = messages.empty(TRACES)
    kept.CopyFrom(request)
    del messages.spans_of(kept)[:]
    messages.spans_of(kept).extend(span for span in messages.spans_of(request) if _id(span) in ids)
    return kept
