"""A record as a tree of spans: its own fields, what is worked out from them, and the caps."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from trt_otel.records import Compilation, Event, Fallback, Phase, UntracedSite, reasons
from trt_otel.records.declaring import LIST_LENGTH
from trt_otel.records.job import Job
from trt_otel.settings.variables import Limits
from trt_otel.telemetry import codec, limits, schema
from trt_otel.telemetry.codec import Attributes

# A cap on attributes cuts from the end, so these go first.
_FIRST = (
    *(schema.MODEL_NAME, schema.MODEL_VERSION, schema.FRONTEND, schema.OUTCOME, schema.DRY_RUN),
    *(schema.NO_GPU, schema.NODE_COUNT, schema.FALLBACK_COUNT, schema.ENGINE_COUNT, schema.FORMAT),
)
_VERSION = {schema.FORMAT: schema.FORMAT_VERSION}


class SpanTree(NamedTuple):
    name: str
    start_ns: int
    end_ns: int
    attributes: Attributes
    error: str | None = None  # The description of an ERROR status.
    events: Sequence[tuple[str, Attributes]] = ()
    children: Iterable["SpanTree"] = ()  # Made as they are asked for, once.


def of(event: Event | Job, caps: Limits) -> SpanTree:
    values, error = _VERSION | described(event), None
    rows = codec.events_of(event)
    if isinstance(event, Compilation):
        values, rows[schema.FALLBACK_EVENT] = _with_pairs(
            _of_compilation(event, values), event.fallbacks, caps
        )
        error = limits.text(event.failure.message) if event.failure else None
    elif isinstance(event, UntracedSite):
        values[schema.FALLBACK_HAS_PREFIX + event.reason] = True
    elif isinstance(event, Job) and event.exit_code:
        error = f"The command ended with exit code {event.exit_code}"
    events = [(name, described(row)) for name in rows for row in rows[name]][: caps.span_events]
    children = (of_phase(phase, caps) for phase in getattr(event, "phases", ()))
    return SpanTree(event.SPAN, event.start_ns, event.end_ns, values, error, events, children)


def of_recompile_limit(site: UntracedSite) -> SpanTree:
    """The span that a site at Dynamo's recompile limit has beside its own."""
    own = codec.attributes_of(site)
    own[schema.RECOMPILE_REASON] = limits.text(site.detail)
    names = (schema.MODEL_NAME, schema.FILE, schema.LINE, schema.RECOMPILE_REASON)
    values = {name: own[name] for name in names if own.get(name)}
    return SpanTree(schema.RECOMPILE_LIMIT_SPAN, site.time_ns, site.time_ns, values | _VERSION)


def described(record: Any) -> Attributes:
    """The record's fields, and the kind of its reason."""
    values = codec.attributes_of(record)
    if isinstance(record, Fallback | UntracedSite):
        values[schema.KIND] = record.kind
    return values


def _of_compilation(compilation: Compilation, own: Attributes) -> Attributes:
    if compilation.node_count is not None:
        own[schema.FALLBACK_COUNT] = compilation.fallback_count
        own[schema.ENGINE_COUNT] = len(compilation.engines)
    own[schema.UNATTRIBUTED] = compilation.unattributed_seconds
    if len(compilation.sections) > LIST_LENGTH:
        own[schema.SECTIONS_OMITTED] = len(compilation.sections) - LIST_LENGTH
    values = {name: own[name] for name in _FIRST if name in own}
    values |= {schema.HAZARD_HAS_PREFIX + hazard.cause: True for hazard in compilation.hazards}
    values |= {schema.SLOW_CAUSE_HAS_PREFIX + each.cause: True for each in compilation.slow_causes}
    if compilation.failure:
        values |= codec.attributes_of(compilation.failure)
    nodes: Counter[str] = Counter()
    for fallback in compilation.fallbacks:
        nodes[fallback.reason] += fallback.count
    values |= {schema.FALLBACK_REASONS_PREFIX + reason: count for reason, count in nodes.items()}
    values |= {schema.FALLBACK_HAS_PREFIX + reason: True for reason in nodes}
    if compilation.dynamo:
        values |= codec.attributes_of(compilation.dynamo)
    return values | own


def of_phase(phase: Phase, caps: Limits) -> SpanTree:
    values = codec.attributes_of(phase)
    if partition := phase.partition:
        if partition.node_count is not None:
            values[schema.FALLBACK_COUNT] = sum(each.count for each in partition.fallbacks)
        values, _ = _with_pairs(values, partition.fallbacks, caps)
    children = [of_phase(child, caps) for child in phase.children] if phase.children else ()
    name, error = _span_name(phase.name, phase.step), "" if phase.error_type else None
    return SpanTree(name, phase.start_ns, phase.end_ns, values, error, (), children)


def _with_pairs(
    values: Attributes, fallbacks: Sequence[Fallback], caps: Limits
) -> tuple[Attributes, list[Fallback]]:
    """Adds as many pairs as fit. SDKs differ in what they drop, so we never let them."""
    room = max(0, caps.span_attributes - 1)  # One is for the count of omitted pairs.
    values = dict(islice(values.items(), room))
    ranked = sorted(fallbacks, key=lambda fallback: fallback.rank)
    kept = ranked[: min(room - len(values), caps.span_events)]
    values |= {schema.FALLBACK_NODES_PREFIX + limits.text(each.key): each.count for each in kept}
    if len(ranked) > len(kept):
        values[schema.FALLBACK_OMITTED] = len(ranked) - len(kept)
    return values, kept


@lru_cache(maxsize=512)
def _span_name(phase: str, step: str) -> str:
    return schema.SPAN_PREFIX + phase + (f".{reasons.slug(step)}" if step else "")
