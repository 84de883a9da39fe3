"""Puts compilations together from spans that come in any order, some of them twice."""

import os
from array import array
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby
from typing import Any

from trt_otel.records import Compilation, Engine, Event, Phase, UntracedSite, reasons
from trt_otel.records.job import Job
from trt_otel.storage import decoding, journal, lines, migrations, otlp
from trt_otel.storage.lines import FileLine, InputError, Skipped, StrPath
from trt_otel.storage.recording import Recording
from trt_otel.telemetry import schema, span_ids

__all__ = ["InputError", "Recording", "read"]

MAX_SPAN_DEPTH = 64
_MAX_MISSING_ENGINES = 10_000
_PROCESS = "service.instance.id"
_CONVERT_SPAN = schema.SPAN_PREFIX + "convert"

_RECORD_SPANS = {*decoding.KINDS, schema.RECOMPILE_LIMIT_SPAN}
_Fields = dict[str, Any]  # Of a phase.


def read(paths: Iterable[StrPath] | StrPath, *, detailed: int | None = None) -> Recording:
    """Raises `InputError` for a path that is missing or cannot be opened.

    With `detailed`, only so many of the newest compilations keep their lowering passes, slowest
    converters and builder phases. Those are most of a recording, and no total needs them.
    """
    spans = _Spans(detailed)
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    skipped: list[Skipped] = []
    recordings = set()
    # First, since a compilation that ends meanwhile has its spans written before its journal goes.
    unended = [journal.read(path, spans.skipped) for path in lines.journals(paths)]
    for place, request in lines.requests(paths, skipped, otlp.parse_spans):
        recordings.add(place.file)
        for resource_spans in request:
            spans.add(resource_spans, place)
    spans.skipped[:0] = [*_one_for_each_foreign_file(skipped, recordings), *lines.losses(paths)]
    return spans.assemble(list(filter(None, unended)))


def _one_for_each_foreign_file(skipped: list[Skipped], recordings: set[str]) -> Iterator[Skipped]:
    for file, group in groupby(skipped, key=lambda each: each.file):
        entries = list(group)
        yield from entries if file in recordings else [min(entries, key=lambda e: e.harmless)]


@dataclass(slots=True)
class _Root:
    compilation: Compilation
    engine_count: int
    version: int
    key: int
    process: Hashable
    place: FileLine


class _Siblings:
    """The children of one span. Packed, since all must be held until the last line is read."""

    __slots__ = ("fields", "numbers", "place")

    def __init__(self, place: FileLine) -> None:
        self.place = place
        self.fields: list[_Fields | bytes] = []  # Bytes for a convert span not yet decoded.
        self.numbers = array("q")  # Key, start and end of each.


class _Spans:
    """A span's key is a 64-bit hash of its trace id and span id, in whatever encoding."""

    def __init__(self, detailed: int | None) -> None:
        self._detailed = detailed
        self.skipped: list[Skipped] = []
        self._roots: dict[int, _Root] = {}
        self._children: dict[int, _Siblings] = {}
        self._others: dict[int, tuple[Hashable, Event]] = {}  # Each with its process.
        self._jobs: dict[int, Job] = {}
        self._recompile_limits: list[tuple[Hashable, UntracedSite]] = []

    def add(self, resource_spans: otlp.ResourceSpans, place: FileLine) -> None:
        resource = resource_spans.resource
        if resource_spans.cut:
            self.skipped.append(Skipped(*place, resource_spans.cut))
        for scope in resource_spans.scope_spans or ():
            for span in scope.spans or ():
                try:
                    if span.name in _RECORD_SPANS:
                        self._add_record(
                            span, _process(bytes(resource.attributes) if resource else b"[]"), place
                        )
                    elif span.name.startswith(schema.SPAN_PREFIX):
                        self._add_phase(span, place)
                except (ValueError, RecursionError) as error:
                    cause = f"a malformed {span.name[:80]} span ({str(error)[:200]})"
                    is_newer = isinstance(error, decoding.NewerFormatError)
                    self.skipped.append(Skipped(*place, str(error) if is_newer else cause))
                    if len(self.skipped) > lines.MAX_SKIPPED:
                        many = f"more than {lines.MAX_SKIPPED:,} spans cannot be read"
                        raise InputError(f"{many}, which is the limit: {self.skipped[0]}") from None

    def _add_record(self, span: otlp.Span, process: Hashable, place: FileLine) -> None:
        key = hash((span.trace_id, span.span_id))
        if span.name == schema.RECOMPILE_LIMIT_SPAN:
            self._recompile_limits.append((process, decoding.site_at_the_limit(span)))
        elif (decoded := decoding.record(span)) is None:
            self._add_phase(span, place)
        elif isinstance(decoded.record, Compilation):
            self._roots[key] = _Root(decoded.record, *decoded[1:], key, process, place)
        elif isinstance(decoded.record, Job):
            self._jobs[key] = decoded.record
        else:
            self._others[key] = (process, decoded.record)

    def _add_phase(self, span: otlp.Span, place: FileLine) -> None:
        attributes = bytes(span.attributes)
        is_put_off = self._detailed is not None and span.name == _CONVERT_SPAN
        fields = attributes if is_put_off else decoding.phase(span.name, attributes)
        parent = hash((span.trace_id, span.parent_span_id))
        siblings = self._children.get(parent)
        if siblings is None:
            siblings = self._children[parent] = _Siblings(place)
        siblings.fields.append(fields)
        key = hash((span.trace_id, span.span_id))
        siblings.numbers.fromlist([key, span.start_time_unix_nano, span.end_time_unix_nano])

    def assemble(self, journals: list[journal.Journal]) -> Recording:
        detailed = self._detailed
        unended = self._unended(journals)
        roots = sorted(self._roots.values(), key=lambda root: root.compilation.start_ns)
        for age, root in enumerate(reversed(roots)):
            root.compilation = self._complete(root, steps=detailed is None or age < detailed)
        jobs = [
            replace(job, phases=self._phases(key, [], True, 1)) if key in self._children else job
            for key, job in sorted(self._jobs.items(), key=lambda pair: pair[1].start_ns)
        ]
        for place in dict.fromkeys(siblings.place for siblings in self._children.values()):
            cause = (
                "spans whose parent is missing, as it is while a compile runs and after its host "
                f"is lost, or that are over {MAX_SPAN_DEPTH} levels deep"
            )
            self.skipped.append(Skipped(*place, cause))
        graphs = [(root.process, root.compilation) for root in roots]
        others = self._others.values()
        sites = _undescribed(self._recompile_limits, others)
        return replace(Recording.of([*graphs, *unended, *others, *sites], self.skipped), jobs=jobs)

    def _unended(self, journals: list[journal.Journal]) -> list[tuple[Hashable, Compilation]]:
        """A journal has every phase, so it replaces the spans of a killed or running compile."""
        found: dict[int, tuple[Hashable, Compilation]] = {}
        for each in journals:
            trace_id, graph = each.header.trace_id, each.compilation
            key = hash((trace_id, each.header.span_id))
            root = self._roots.get(key)
            failure = root.compilation.failure if root else None
            if root is None or (failure and failure.category == reasons.KILLED):
                self._roots.pop(key, None)
                self._forget_below(trace_id, int(each.header.span_id, 16), graph.phases)
                found[key] = str(each.header.resource.get(_PROCESS)), graph
        return list(found.values())

    def _forget_below(self, trace_id: str, span_id: int, phases: Iterable[Phase]) -> None:
        self._children.pop(hash((trace_id, f"{span_id:016x}")), None)
        for phase in phases:
            own_id = span_ids.of_a_phase(span_id, phase.start_ns)
            self._forget_below(trace_id, own_id, phase.children)

    def _complete(self, root: _Root, steps: bool) -> Compilation:
        found: list[Engine] = []
        phases = self._phases(root.key, found, steps, 1) if root.key in self._children else ()
        found.sort(key=lambda engine: engine.id or 0)
        failure = root.compilation.failure
        if root.compilation.outcome == "unknown" or (failure and failure.swallowed):
            found = []  # Whatever was built is not known to be in use.
        engines = [engine for engine in found if not engine.forced]
        if (missing := root.engine_count - len(engines)) > 0:
            cause = f"{missing} of its engines have no span"
            self.skipped.append(Skipped(*root.place, cause, harmless=True))
            engines += [Engine()] * min(missing, _MAX_MISSING_ENGINES)
        forced = tuple(engine for engine in found if engine.forced)
        whole = replace(
            root.compilation, phases=phases, engines=tuple(engines), forced_engines=forced
        )
        return whole if root.version else migrations.of(whole)

    def _phases(
        self, parent: int, engines: list[Engine], steps: bool, depth: int
    ) -> tuple[Phase, ...]:
        # Taking them out frees the memory, ends any cycle and leaves only the orphans behind.
        siblings = self._children.pop(parent)
        numbers = siblings.numbers
        rows = zip(numbers[1::3], numbers[2::3], siblings.fields, strict=True)
        phases = []
        for key, (start, end, fields) in dict(zip(numbers[::3], rows, strict=True)).items():
            if isinstance(fields, bytes):
                fields = self._convert_fields(fields if steps else b"[]", siblings.place)
            nested = key in self._children and depth < MAX_SPAN_DEPTH
            children = self._phases(key, engines, steps, depth + 1) if nested else ()
            if "step" in fields and not steps:
                continue
            if "engine" in fields:
                engines.append(fields["engine"])
            phases.append(
                Phase(start_ns=start, end_ns=max(start, end), children=children, **fields)
            )
        return tuple(sorted(phases, key=_running_order))

    def _convert_fields(self, attributes: bytes, place: FileLine) -> _Fields:
        try:
            return decoding.phase(_CONVERT_SPAN, attributes)
        except (ValueError, RecursionError) as error:
            cause = f"a malformed {_CONVERT_SPAN} span ({str(error)[:200]})"
            self.skipped.append(Skipped(*place, cause, harmless=True))
            return {"name": "convert"}


def _undescribed(
    at_the_limit: Iterable[tuple[Hashable, UntracedSite]], others: Iterable[tuple[Hashable, Event]]
) -> list[tuple[Hashable, UntracedSite]]:
    """Those of the sites that have no `torchtrt.untraced` span as well. Each has its process."""
    described = {
        (process, site.model_name, site.reason, site.location)
        for process, site in others
        if isinstance(site, UntracedSite)
    }
    return [
        (process, site)
        for process, site in at_the_limit
        if (process, site.model_name, site.reason, site.location) not in described
    ]


def _running_order(phase: Phase) -> tuple[int, int, int]:
    return phase.start_ns, phase.end_ns, (phase.engine.id or 0) if phase.engine else 0


@lru_cache(maxsize=64)
def _process(resource: bytes) -> Hashable:
    return otlp.attributes(resource).get(_PROCESS)
