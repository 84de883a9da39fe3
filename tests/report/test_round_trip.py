"""A record that is written as spans and read back equals the original, in every field."""

import dataclasses
from dataclasses import replace
from typing import get_args

import hypothesis
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.report import samples
from trt_otel.advice import catalogue
from trt_otel.records import (
    CacheKey,
    Compilation,
    Dynamo,
    Engine,
    Event,
    Failure,
    Fallback,
    Hazard,
    Partition,
    Phase,
    Section,
    SlowCause,
    UnmatchedExclusion,
)
from trt_otel.storage.reading import read
from trt_otel.telemetry import codec

word = st.text(min_size=1, max_size=8)
name = st.text("ab_.:", min_size=1, max_size=8)
number = st.integers(0, 2**40)
positive = st.integers(1, 2**40)
seconds = st.floats(0, 1e6)
reason = st.sampled_from([*catalogue.reasons(), "new"])
TIMES = {"start_ns": positive, "time_ns": positive, "end_ns": st.integers(2**40, 2**63 - 1)}
VALUES = {
    str: st.text(max_size=8),
    int: number,
    float: seconds,
    bool: st.booleans(),
    tuple[str, float]: st.tuples(word, seconds),
    tuple[str, int]: st.tuples(word, number),
    CacheKey: st.builds(
        CacheKey, digests=st.tuples(word), operators=st.tuples(st.tuples(word, number))
    ),
    Section: st.builds(
        Section, placement=st.just("tensorrt"), node_count=number, engine_id=st.none() | number
    )
    | st.builds(Section, placement=st.just("pytorch"), node_count=number, operator=word),
    UnmatchedExclusion: st.builds(
        UnmatchedExclusion, entry=name, suggestions=st.lists(name, max_size=3).map(tuple)
    ),
}
# Only these are not attributes or events. A field that is in neither place would be lost.
IN_OTHER_PLACES = {
    *TIMES,
    *("trace_id", "omitted_nodes", "Phase.name", "Phase.children", "Partition.fallbacks"),
    *("Compilation.phases", "Compilation.engines", "Compilation.forced_engines"),
}


def few(items, **options):
    return st.lists(items, max_size=3, **options).map(tuple)


def ranked(items):
    distinct = few(items, unique_by=lambda fallback: fallback.key)
    return distinct.map(lambda found: tuple(sorted(found, key=lambda fallback: fallback.rank)))


def records(kind, **chosen):
    """Every declared field gets any value of its type, but for the `chosen` ones."""
    defaults = {field.name: field.default for field in dataclasses.fields(kind)}
    values = {field: TIMES[field] for field in TIMES if field in defaults}
    for field in codec.fields_of(kind):
        one = VALUES[field.item] if field.item in VALUES else records(field.item)
        if field.container is dict:
            keys = field.attributes[0].keys
            one = st.dictionaries(st.sampled_from(keys) if keys else name, word, max_size=3)
        elif field.container is tuple:
            one = few(one)
        elif defaults[field.name] is None:
            one = st.none() | (word if field.item is str else one)
        elif field.attributes[0].if_missing or defaults[field.name] == "off":
            one = word  # Empty text is not written, and would read as that default.
        values[field.name] = reason if field.name == "reason" else one
    return st.builds(kind, **values | chosen)


def phases(children):
    pair = st.builds(Fallback, operator=word, reason=reason, count=positive)
    one = records(
        Phase,
        name=st.sampled_from(["export", "lower", "partition", "convert", "build"]),
        children=children,
        engine=st.none(),
        partition=st.none() | records(Partition, partitioner=word, fallbacks=ranked(pair)),
    )
    distinct = few(one, unique_by=lambda phase: phase.start_ns)
    return distinct.map(lambda found: tuple(sorted(found, key=lambda phase: phase.start_ns)))


@st.composite
def compilations(draw):
    fallbacks = ranked(records(Fallback, operator=word, count=positive))
    hazards = few(records(Hazard, cause=word))  # One without a cause is read as damaged.
    nested = phases(phases(st.just(())))
    lists = {"hazards": hazards, "slow_causes": few(records(SlowCause, cause=word))}
    record = draw(records(Compilation, fallbacks=fallbacks, phases=nested, **lists))
    engines = few(records(Engine, id=number), unique_by=lambda engine: engine.id)
    made = sorted(draw(engines), key=lambda engine: engine.id)
    unbuilt = [Phase(name="engine", start_ns=2**41, end_ns=2**41, engine=e) for e in made]
    if record.outcome == "unknown" or (record.failure and record.failure.swallowed):
        made = []  # As the hooks record it: the engines keep their spans, and none is in use.
    return replace(
        record,
        phases=(*record.phases, *unbuilt),
        engines=tuple(engine for engine in made if not engine.forced),
        forced_engines=tuple(engine for engine in made if engine.forced),
    )


@pytest.mark.parametrize("kind", get_args(Event))
@settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[hypothesis.Phase.generate],  # Shrinking a record this large takes minutes.
    suppress_health_check=[HealthCheck.too_slow],
)
@given(data=st.data())
def test_any_record_reads_back_the_same(kind, tmp_path_factory, data):
    original = data.draw(compilations() if kind is Compilation else records(kind, model_name=word))
    recording = read([samples.record(tmp_path_factory.mktemp("data"), original)])
    assert recording.events == [original]
    assert recording.skipped == []


def test_no_field_lacks_a_place_in_the_spans():
    kinds, undeclared = [*get_args(Event), Phase], []
    for kind in kinds:
        declared = codec.fields_of(kind)
        kinds += [field.item for field in declared if field.inline or field.events]
        names = {field.name for field in dataclasses.fields(kind)} - {f.name for f in declared}
        undeclared += [f"{kind.__name__}.{each}" for each in names - IN_OTHER_PLACES]
    assert {Dynamo, Engine, Failure, Fallback} <= set(kinds)
    assert set(undeclared) - IN_OTHER_PLACES == set()
