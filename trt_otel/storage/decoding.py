"""Span attributes to records: `telemetry.attributes` in reverse.

A value of the wrong type raises `ValueError`.
"""

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from trt_otel.records import (
    Compilation,
    Dynamo,
    Engine,
    Failure,
    Fallback,
    OperatorTime,
    Partition,
    Profile,
    SavedModule,
    Section,
    UnmatchedExclusion,
    UntracedSite,
)
from trt_otel.storage import otlp
from trt_otel.storage.otlp import Attributes
from trt_otel.telemetry import schema
from trt_otel.telemetry.fields import FIELDS

Record = TypeVar("Record")


@dataclass(frozen=True, kw_only=True, slots=True)
class PhaseFields:
    """A phase without its times and children, which many spans have in common."""

    name: str
    step: str = ""
    error_type: str = ""
    engine: Engine | None = None
    partition: Partition | None = None
    cache_result: str = ""
    slowest_converters: tuple[tuple[str, float], ...] = ()
    omitted_steps: int = 0


@dataclass(frozen=True, slots=True)
class Totals:
    """The root span's own counts, which hold even when events or child spans were lost."""

    engines: int = 0
    fallback_nodes: int = 0


_FIELDS = FIELDS | {
    Totals: {"engines": schema.ENGINE_COUNT, "fallback_nodes": schema.FALLBACK_COUNT},
    PhaseFields: {
        "step": schema.STEP,
        "error_type": schema.ERROR_TYPE,
        "cache_result": schema.CACHE_RESULT,
        "omitted_steps": schema.STEPS_OMITTED,
    },
}

# A low limit on attributes can leave these off.
_ROOT_DEFAULTS = {"model_name": "", "frontend": "", "outcome": "unknown"}


def compilation(span: otlp.Span) -> tuple[Compilation, Totals]:
    """All but the phases and the engines, which are in other spans."""
    values = otlp.attributes(span.attributes)
    totals = _record(Totals, values)
    fallbacks = _fallbacks(values, otlp.events(span.events))
    if not values.get(schema.NO_GPU) and any(fallback.cpu_artifact for fallback in fallbacks):
        fallbacks = _ranked(map(_unexcused, fallbacks))
    fields = _ROOT_DEFAULTS | {
        **_extent(span),
        "fallbacks": fallbacks,
        "omitted_nodes": max(0, totals.fallback_nodes - sum(f.count for f in fallbacks)),
        "sections": tuple(map(_section, _texts(values, schema.SECTIONS))),
        "unmatched_exclusions": tuple(map(_unmatched, _texts(values, schema.UNMATCHED_EXCLUSIONS))),
        "versions": {name: values[key] for name, key in schema.VERSIONS.items() if key in values},
        "settings": _under(schema.SETTINGS_PREFIX, values),
    }
    if schema.ERROR_TYPE in values:
        fields["failure"] = _record(Failure, values, category="other")
    if schema.RECOMPILATION in values or schema.COMPILE_ID in values:
        fields["dynamo"] = _record(Dynamo, values, compile_id="")
    return _record(Compilation, values, **fields), totals


def site(span: otlp.Span) -> UntracedSite:
    """From a `torchtrt.untraced` or a `torchtrt.recompile_limit` span."""
    values = otlp.attributes(span.attributes)
    when = {"time_ns": span.start_time_unix_nano, "trace_id": span.trace_id.lower()}
    if span.name == schema.RECOMPILE_LIMIT_SPAN:  # All that the first release wrote of any site.
        values[schema.REASON] = "recompile_limit"
        values[schema.DETAIL] = values.get(schema.RECOMPILE_REASON, "")
    return _record(UntracedSite, values, model_name="", **when)


def profile(span: otlp.Span) -> Profile:
    """With a row for each of the span's events."""
    rows = tuple(
        _record(OperatorTime, otlp.attributes(event.attributes), operator="")
        for event in otlp.events(span.events)
        if event.name == schema.OPERATOR_TIME_EVENT
    )
    return _record(Profile, otlp.attributes(span.attributes), pytorch=rows, **_extent(span))


def saved_module(span: otlp.Span) -> SavedModule | None:
    """None for the phase of a cross-compilation, whose span has the same name."""
    values = otlp.attributes(span.attributes)
    return _record(SavedModule, values, **_extent(span)) if schema.MODEL_NAME in values else None


# Most spans differ from an earlier one in their times alone.
@lru_cache(maxsize=4096)
def phase_fields(span_name: str, attributes: bytes) -> PhaseFields:
    """All of a phase that its name and attributes give."""
    values = otlp.attributes(attributes)
    fields: dict[str, Any] = {"name": span_name.split(".")[1]}
    if schema.ENGINE_NODES in values:
        fields["engine"] = _record(Engine, values)
        values.pop(schema.CACHE_RESULT, None)
    if schema.PARTITIONER in values:
        fields["partition"] = _record(Partition, values, fallbacks=_pairs(values))
    if operators := _texts(values, schema.SLOWEST_OPERATORS):
        durations = msgspec.convert(values.get(schema.SLOWEST_DURATIONS, ()), tuple[float, ...])
        fields["slowest_converters"] = tuple(zip(operators, durations, strict=False))
    return _record(PhaseFields, values, **fields)


def _extent(span: otlp.Span) -> dict[str, Any]:
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    return {"start_ns": start, "end_ns": max(start, end), "trace_id": span.trace_id.lower()}


def _record(kind: type[Record], values: Attributes, **defaults: Any) -> Record:
    fields = {field: values[name] for field, name in _FIELDS[kind].items() if name in values}
    return msgspec.convert(defaults | fields, kind)


def _fallbacks(values: Attributes, events: Iterable[otlp.Event]) -> tuple[Fallback, ...]:
    """From the events; from the attributes alone where a pipeline has dropped the events."""
    described = [_event(bytes(e.attributes)) for e in events if e.name == schema.FALLBACK_EVENT]
    if sum(fallback.count for fallback in described) != values.get(schema.FALLBACK_COUNT):
        known = {fallback.key for fallback in described}
        described += (pair for pair in _pairs(values) if pair.key not in known)
    return _ranked(described)


def _ranked(fallbacks: Iterable[Fallback]) -> tuple[Fallback, ...]:
    return tuple(sorted(fallbacks, key=lambda fallback: fallback.rank))


def _unexcused(fallback: Fallback) -> Fallback:
    """The first release called a fallback an artefact even where it was the real result."""
    return replace(fallback, cpu_artifact=False, remedy="") if fallback.cpu_artifact else fallback


@lru_cache(maxsize=4096)
def _event(attributes: bytes) -> Fallback:
    return _record(Fallback, otlp.attributes(attributes), operator="")


def _pairs(values: Attributes) -> tuple[Fallback, ...]:
    pairs = []
    for key, count in _under(schema.FALLBACK_NODES_PREFIX, values).items():
        reason, _, operator = key.partition(".")
        fields = {"reason": reason, "operator": sys.intern(operator), "count": count}
        pairs.append(msgspec.convert(fields, Fallback))
    return tuple(pairs)


@lru_cache(maxsize=4096)
def _section(text: str) -> Section:
    match = re.fullmatch(r"(\w+):([0-9]{1,18}):(.*)", text, re.DOTALL)
    if match is None:
        raise ValueError(f"{schema.SECTIONS} holds {text[:40]!r}")
    placement, nodes, last = match.groups()
    if placement == "tensorrt":
        engine_id = int(last) if last else None
        return Section(placement=placement, node_count=int(nodes), engine_id=engine_id)
    return Section(placement=placement, node_count=int(nodes), operator=last)


def _unmatched(text: str) -> UnmatchedExclusion:
    entry, arrow, suggestions = text.rpartition(" -> ")
    if not arrow:
        return UnmatchedExclusion(entry=text)
    return UnmatchedExclusion(entry=entry, suggestions=tuple(suggestions.split(", ")))


def _texts(values: Attributes, name: str) -> tuple[str, ...]:
    return msgspec.convert(values[name], tuple[str, ...]) if name in values else ()


def _under(prefix: str, values: Attributes) -> Attributes:
    return {name[len(prefix) :]: value for name, value in values.items() if name.startswith(prefix)}
