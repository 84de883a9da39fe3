"""A record that is written as spans and read back equals the original."""

from dataclasses import replace

import hypothesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.report import samples
from trt_otel.records import (
    Compilation,
    Dynamo,
    Engine,
    Failure,
    Fallback,
    Partition,
    Phase,
    Section,
    UnmatchedExclusion,
    reasons,
)
from trt_otel.storage.reading import read

text = st.text(max_size=8)
word = st.text(min_size=1, max_size=8)
name = st.text("ab_.:", min_size=1, max_size=8)
number = st.integers(0, 2**40)
positive = st.integers(1, 2**40)
seconds = st.floats(0, 1e6)


def few(items, **options):
    return st.lists(items, max_size=3, **options).map(tuple)


def ranked(items):
    distinct = few(items, unique_by=lambda fallback: fallback.key)
    return distinct.map(lambda found: tuple(sorted(found, key=lambda fallback: fallback.rank)))


pair = {"operator": word, "reason": st.sampled_from([*reasons.CATALOGUE, "new"]), "count": positive}
fallbacks = st.builds(
    Fallback,
    **pair,
    **dict.fromkeys(("detail", "module_path", "file", "remedy"), text),
    **dict.fromkeys(("call", "root", "explanation", "condition"), text),
    approximate=st.booleans(),
    **dict.fromkeys(("input_dtypes", "input_shapes", "locations", "caused_by"), few(text)),
    **dict.fromkeys(("line", "boundaries", "shared_boundaries"), number),
    **dict.fromkeys(("boundary_bytes", "stranded_nodes"), number),
    cpu_artifact=st.booleans(),
)
engines = st.builds(
    Engine,
    id=number,
    name=text,
    node_count=number,
    size_bytes=st.none() | number,
    cache_result=st.sampled_from(["hit", "miss", "off"]),
    forced=st.booleans(),
    **dict.fromkeys(("input_shapes", "operators", "locations"), few(text)),
)
partitions = st.builds(
    Partition,
    partitioner=word,
    node_count=st.none() | number,
    engine_count=st.none() | number,
    fallbacks=ranked(st.builds(Fallback, **pair)),  # Its span has the counts alone.
    supported_operators=few(text),
    unsupported_operators=few(text),
)
sections = st.builds(
    Section, placement=st.just("tensorrt"), node_count=number, engine_id=st.none() | number
) | st.builds(Section, placement=st.just("pytorch"), node_count=number, operator=text)


def phases(children):
    one = st.builds(
        Phase,
        name=st.sampled_from(["export", "lower", "partition", "convert", "build"]),
        start_ns=positive,
        end_ns=st.integers(2**40, 2**63 - 1),
        children=children,
        partition=st.none() | partitions,
        slowest_converters=few(st.tuples(text, seconds)),
        omitted_steps=number,
        **dict.fromkeys(("step", "error_type", "cache_result"), text),
    )
    distinct = few(one, unique_by=lambda phase: phase.start_ns)
    return distinct.map(lambda found: tuple(sorted(found, key=lambda phase: phase.start_ns)))


@st.composite
def compilations(draw):
    record = draw(
        st.builds(
            Compilation,
            model_name=text,
            model_version=st.none() | word,
            frontend=word,
            outcome=st.sampled_from(list(reasons.OUTCOMES)),
            start_ns=positive,
            end_ns=st.integers(2**40, 2**63 - 1),
            node_count=st.none() | number,
            fallbacks=ranked(fallbacks),
            sections=few(sections),
            flops_coverage=st.none() | st.floats(0, 1),
            engine_flops=st.none() | number,
            half_precision_flops=st.none() | number,
            phases=phases(phases(st.just(()))),
            failure=st.none()
            | st.builds(
                Failure,
                error_type=word,
                category=word,
                operators=few(text),
                swallowed=st.booleans(),
                **dict.fromkeys(("phase", "message", "tensorrt_message", "remedy"), text),
            ),
            dynamo=st.none()
            | st.builds(
                Dynamo,
                compile_id=text,
                recompilation=st.booleans(),
                recompile_reason=text,
                reused_from=text,
                unfit_hooks=few(name),
            ),
            unmatched_exclusions=few(
                st.builds(UnmatchedExclusion, entry=name, suggestions=few(name))
            ),
            dry_run=st.booleans(),
            no_gpu=st.booleans(),
            peak_memory_bytes=st.none() | number,
            file=text,
            line=number,
            gpu=text,
            versions=st.dictionaries(st.sampled_from(["torch", "tensorrt"]), word),
            settings=st.dictionaries(name, word, max_size=3),
        )
    )
    made = sorted(draw(few(engines, unique_by=lambda engine: engine.id)), key=lambda e: e.id)
    unbuilt = [Phase(name="engine", start_ns=2**41, end_ns=2**41, engine=e) for e in made]
    if record.outcome == "unknown" or (record.failure and record.failure.swallowed):
        made = []  # As the hooks record it: the engines keep their spans, and none is in use.
    return replace(
        record,
        no_gpu=record.no_gpu or any(fallback.cpu_artifact for fallback in record.fallbacks),
        phases=(*record.phases, *unbuilt),
        engines=tuple(engine for engine in made if not engine.forced),
        forced_engines=tuple(engine for engine in made if engine.forced),
    )


@settings(
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    phases=[hypothesis.Phase.generate],  # Shrinking a record this large takes minutes.
    suppress_health_check=[HealthCheck.too_slow],
)
@given(original=compilations())
def test_any_record_reads_back_the_same(tmp_path_factory, original):
    recording = read([samples.record(tmp_path_factory.mktemp("data"), original)])
    assert samples.untraceable(recording.compilations) == [original]
    assert recording.skipped == []
