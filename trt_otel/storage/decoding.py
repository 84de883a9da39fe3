"""OTLP spans to records: `telemetry.trees` in reverse. A malformed span raises `ValueError`."""

import sys
from collections.abc import Iterable
from dataclasses import fields, replace
from functools import lru_cache
from typing import Any, NamedTuple, get_args

import msgspec

from trt_otel.records import (
    Compilation,
    Event,
    Fallback,
    Hazard,
    Phase,
    SavedModule,
    SlowCause,
    UntracedSite,
)
from trt_otel.records.job import Job
from trt_otel.storage import otlp
from trt_otel.telemetry import codec, schema
from trt_otel.telemetry.codec import Attributes

# By the name of its span.
KINDS: dict[str, Any] = {kind.SPAN: kind for kind in (*get_args(Event), Job)}
_FIELDS = {kind: {field.name for field in fields(kind)} for kind in KINDS.values()}


class NewerFormatError(ValueError):
    """The message is the whole cause."""


class Decoded(NamedTuple):
    record: Event | Job  # A compilation lacks its phases and its engines, which are in other spans.
    engine_count: int  # The span's own count, which holds even when those were lost.
    version: int  # Of its format, or 0 if it names none.


def record(span: otlp.Span) -> Decoded | None:
    """None for the `save` phase of a cross-compilation, whose span has a record's name."""
    kind, values = KINDS[span.name], otlp.attributes(span.attributes)
    if kind is SavedModule and schema.MODEL_NAME not in values:
        return None
    version = _version(values)
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    own = {"start_ns": start, "time_ns": start, "end_ns": max(start, end)}
    others: dict[str, Any] = {name: own[name] for name in own.keys() & _FIELDS[kind]}
    events = otlp.events(span.events)
    for field in codec.fields_of(kind):
        if field.events:
            rows = (bytes(event.attributes) for event in events if event.name == field.events)
            others[field.name] = tuple(_row(field.item, row) for row in rows)
    if kind is Compilation:
        others |= _fallbacks(values, others["fallbacks"])
        others["hazards"] = _caused(Hazard, schema.HAZARD_HAS_PREFIX, values, others["hazards"])
        slow = others["slow_causes"]
        others["slow_causes"] = _caused(SlowCause, schema.SLOW_CAUSE_HAS_PREFIX, values, slow)
    read = codec.record_of(kind, values, trace_id=span.trace_id.lower(), **others)
    return Decoded(read, _count(values, schema.ENGINE_COUNT), version)


def site_at_the_limit(span: otlp.Span) -> UntracedSite:
    """From a `torchtrt.recompile_limit` span, which is all that some recordings have of it."""
    values = otlp.attributes(span.attributes)
    _version(values)
    site: UntracedSite = codec.record_of(
        UntracedSite,
        values,
        reason="recompile_limit",
        detail=values.get(schema.RECOMPILE_REASON, ""),
        time_ns=span.start_time_unix_nano,
        trace_id=span.trace_id.lower(),
    )
    return site


# Most spans differ from an earlier one in their times alone.
@lru_cache(maxsize=4096)
def phase(span_name: str, attributes: bytes) -> dict[str, Any]:
    """The fields of a phase that its name and attributes give, where they say anything."""
    values, name = otlp.attributes(attributes), span_name.split(".")[1]
    read = codec.record_of(Phase, values, name=name, start_ns=0, end_ns=0)
    if read.partition:
        read = replace(read, partition=replace(read.partition, fallbacks=_pairs(values)))
    given = ((field.name, getattr(read, field.name)) for field in codec.fields_of(Phase))
    return {"name": name} | {field: value for field, value in given if value}


@lru_cache(maxsize=4096)
def _row(kind: type, attributes: bytes) -> Any:
    return codec.record_of(kind, otlp.attributes(attributes))


def _fallbacks(values: Attributes, described: Iterable[Fallback]) -> dict[str, Any]:
    """From the events, and from the attributes alone where a pipeline has dropped the events."""
    found, total = list(described), _count(values, schema.FALLBACK_COUNT)
    if sum(fallback.count for fallback in found) != values.get(schema.FALLBACK_COUNT):
        known = {fallback.key for fallback in found}
        found += (pair for pair in _pairs(values) if pair.key not in known)
    return {
        "fallbacks": tuple(sorted(found, key=lambda fallback: fallback.rank)),
        "omitted_nodes": max(0, total - sum(fallback.count for fallback in found)),
    }


def _caused(kind: Any, prefix: str, values: Attributes, described: Any) -> tuple[Any, ...]:
    """Where a pipeline has dropped the events, the attributes still have the causes."""
    known = {each.cause for each in described}
    lacking = (cause for cause in codec.under(prefix, values) if cause not in known)
    return (*described, *(kind(cause=cause) for cause in lacking))


def _pairs(values: Attributes) -> tuple[Fallback, ...]:
    pairs = []
    for key, count in codec.under(schema.FALLBACK_NODES_PREFIX, values).items():
        reason, _, operator = key.partition(".")
        pair = {"reason": reason, "operator": sys.intern(operator), "count": count}
        pairs.append(msgspec.convert(pair, Fallback))
    return tuple(pairs)


def _version(values: Attributes) -> int:
    version = _count(values, schema.FORMAT)
    if version > schema.FORMAT_VERSION:
        raise NewerFormatError(
            f"a record in format {version}, which needs a newer release of trt_otel"
        )
    return version


def _count(values: Attributes, name: str) -> int:
    if type(count := values.get(name, 0)) is not int:
        raise ValueError(f"{name} is not a whole number")
    return count
