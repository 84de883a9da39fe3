"""Any record to attributes and back, by what its fields declare."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from types import UnionType
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import msgspec

from trt_otel.records import Section, UnmatchedExclusion
from trt_otel.records.declaring import LIST_LENGTH, TEXT_LENGTH, Attribute, Inline, SpanEvents
from trt_otel.telemetry import limits

Attributes = dict[str, Any]


class Declared(NamedTuple):
    """A field that has a place in telemetry."""

    name: str
    container: Any  # `tuple`, `dict` or None.
    item: Any  # Its type, without that container and without None.
    attributes: tuple[Attribute, ...]
    events: str  # The name of the events that its records are.
    inline: bool


@cache
def fields_of(kind: type) -> tuple[Declared, ...]:
    """The others, such as times and children, are the span's own."""
    declared = []
    for field in dataclasses.fields(kind):
        if get_origin(field.type) is Annotated:
            inner, *marks = get_args(field.type)
            origin = get_origin(inner)
            declared.append(
                Declared(
                    field.name,
                    container=None if origin is UnionType else origin,
                    item=get_args(inner)[0] if origin else inner,
                    attributes=tuple(mark for mark in marks if isinstance(mark, Attribute)),
                    events=next((mark.name for mark in marks if isinstance(mark, SpanEvents)), ""),
                    inline=Inline() in marks,
                )
            )
    return tuple(declared)


def name_of(kind: type, field_name: str) -> str:
    """The name of a field's attribute, or of its events."""
    (field,) = (field for field in fields_of(kind) if field.name == field_name)
    return field.events or field.attributes[0].name


def within(kind: type) -> Iterator[Declared]:
    """The record's fields, with those of the records that stand on the same span."""
    for field in fields_of(kind):
        yield from within(field.item) if field.inline else (field,)


def attributes_of(record: Any) -> Attributes:
    """Within their limits, and without what is unknown or empty."""
    values: Attributes = {}
    kind: type = type(record)
    for name, keeps_zero, field in _written(kind):
        if not (value := getattr(record, name)) and not (keeps_zero and value == 0):
            continue
        if field.inline:
            values |= attributes_of(value)
        else:
            _write(field, value, values)
    return values


@cache
def _written(kind: type) -> list[tuple[str, bool, Declared]]:
    """This runs for every span, so what is asked of each field is at hand."""
    fields = (field for field in fields_of(kind) if not field.events)
    return [(f.name, f.item in (bool, int, float) and not f.attributes[0].quiet, f) for f in fields]


def events_of(record: Any) -> dict[str, Sequence[Any]]:
    """The records that are its span's events, by the events' name."""
    kind: type = type(record)
    return {field.events: getattr(record, field.name) for field in fields_of(kind) if field.events}


def _write(field: Declared, value: Any, values: Attributes) -> None:
    first = field.attributes[0]
    if field.container is None:
        values[first.name] = _bounded(value, first.limit)
    elif field.container is dict:
        template = first.name if first.keys else first.name + "{}"
        values |= {template.format(k): _bounded(v, first.limit) for k, v in value.items() if v}
    else:
        items = value[:LIST_LENGTH]
        if field.item in _AS_TEXT:
            items = map(_AS_TEXT[field.item].write, items)
        columns = zip(*items, strict=True) if len(field.attributes) > 1 else (items,)
        for attribute, column in zip(field.attributes, columns, strict=True):
            values[attribute.name] = tuple([_bounded(item, attribute.limit) for item in column])


def _bounded(value: Any, limit: int) -> Any:
    if not isinstance(value, str):
        return value
    return limits.text(value, limit) if limit >= TEXT_LENGTH else limits.label(value, limit)


def record_of(kind: Any, values: Attributes, **others: Any) -> Any:
    """`others` are fields that no attribute holds. A value of the wrong type is a `ValueError`."""
    plan = _plan(kind)
    read = plan.if_missing.copy()
    for field, own, shared in plan.inline:
        if not own.isdisjoint(values):
            read[field.name] = record_of(field.item, values)
            values = {name: value for name, value in values.items() if name not in shared}
    read |= {plan.single[name]: value for name, value in values.items() if name in plan.single}
    for field in plan.several:
        if several := _read(field, values):
            read[field.name] = several
    return msgspec.convert(read | others, kind)


class _Plan(NamedTuple):
    """How to read one kind of record, worked out once."""

    single: dict[str, str]  # The fields that hold one value, by their attribute.
    if_missing: dict[str, Any]
    several: list[Declared]
    # Each with the attributes that only it has, and those that it takes from the outer record.
    inline: list[tuple[Declared, set[str], set[str]]]


@cache
def _plan(kind: type) -> _Plan:
    plan = _Plan({}, {}, [], [])
    outer = {each.name for field in fields_of(kind) for each in field.attributes}
    for field in fields_of(kind):
        if field.inline:
            inner = {each.name for nested in within(field.item) for each in nested.attributes}
            plan.inline.append((field, inner - outer, inner & outer))
        elif field.container is None:
            plan.single[field.attributes[0].name] = field.name
            if field.attributes[0].if_missing is not None:
                plan.if_missing[field.name] = field.attributes[0].if_missing
        elif not field.events:
            plan.several.append(field)
    return plan


def _read(field: Declared, values: Attributes) -> Any:
    first = field.attributes[0]
    if first.keys:
        keyed = zip(first.keys, first.names, strict=True)
        return {key: values[name] for key, name in keyed if name in values}
    if field.container is dict:
        return under(first.name, values)
    if first.name not in values:
        return None
    columns = [_list(values.get(attribute.name, ())) for attribute in field.attributes]
    if field.item in _AS_TEXT:
        return tuple(map(_AS_TEXT[field.item].read, msgspec.convert(columns[0], tuple[str, ...])))
    if len(columns) > 1:
        return tuple(zip(*msgspec.convert(columns, list[tuple[Any, ...]]), strict=False))
    return columns[0]


def _list(value: Any) -> Any:
    """Jaeger has no lists, and gives each back as JSON text."""
    return msgspec.json.decode(value) if isinstance(value, str) else value


def under(prefix: str, values: Attributes) -> Attributes:
    """Those whose name starts with `prefix`, by the rest of it."""
    return {name[len(prefix) :]: value for name, value in values.items() if name.startswith(prefix)}


class _Text(NamedTuple):
    """How a small record is one item of a list of strings."""

    write: Callable[[Any], str]
    read: Callable[[str], Any]


def _section_text(section: Section) -> str:
    engine = "" if section.engine_id is None else section.engine_id
    last = engine if section.placement == "tensorrt" else section.operator
    return f"{section.placement}:{section.node_count}:{last}"


@lru_cache(maxsize=4096)
def _section(text: str) -> Section:
    match = re.fullmatch(r"(\w+):([0-9]{1,18}):(.*)", text, re.DOTALL)
    if match is None:
        raise ValueError(f"torchtrt.sections holds {text[:40]!r}")
    placement, nodes, last = match.groups()
    if placement == "tensorrt":
        engine_id = int(last) if last else None
        return Section(placement=placement, node_count=int(nodes), engine_id=engine_id)
    return Section(placement=placement, node_count=int(nodes), operator=last)


def _unmatched_text(unmatched: UnmatchedExclusion) -> str:
    return " -> ".join(filter(None, (unmatched.entry, ", ".join(unmatched.suggestions))))


def _unmatched(text: str) -> UnmatchedExclusion:
    entry, arrow, suggestions = text.rpartition(" -> ")
    if not arrow:
        return UnmatchedExclusion(entry=text)
    return UnmatchedExclusion(entry=entry, suggestions=tuple(suggestions.split(", ")))


_AS_TEXT = {
    Section: _Text(_section_text, _section),
    UnmatchedExclusion: _Text(_unmatched_text, _unmatched),
}
