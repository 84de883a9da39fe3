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
    for field in fields_of(kind):
        value = getattr(record, field.name)
        if not value and (value != 0 or field.attributes[0].quiet):
            continue
        if field.inline:
            values |= attributes_of(value)
        elif field.attributes:
            _write(field, value, values)
    return values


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
    read: dict[str, Any] = {}
    for field in _inline_first(kind):
        if field.inline:
            own, shared = _names(kind, field)
            if not own.isdisjoint(values):
                read[field.name] = record_of(field.item, values)
                values = {name: value for name, value in values.items() if name not in shared}
        elif (value := _read(field, values)) is not None:
            read[field.name] = value
    return msgspec.convert(read | others, kind)


@cache
def _inline_first(kind: type) -> list[Declared]:
    """An attribute that both records have is the inner one's."""
    fields = (field for field in fields_of(kind) if not field.events)
    return sorted(fields, key=lambda field: not field.inline)


@cache
def _names(kind: type, inline: Declared) -> tuple[set[str], set[str]]:
    """The attributes that only the inner record has, and those that the outer one has too."""
    inner = {each.name for field in within(inline.item) for each in field.attributes}
    outer = {each.name for field in fields_of(kind) for each in field.attributes}
    return inner - outer, inner & outer


def _read(field: Declared, values: Attributes) -> Any:
    first = field.attributes[0]
    if field.container is None:
        return values.get(first.name, first.if_missing)
    if field.container is dict:
        keyed = zip(first.keys, first.names, strict=False)
        return {k: values[name] for k, name in keyed if name in values} or under(first.name, values)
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
