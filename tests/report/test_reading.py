import random
from dataclasses import replace

import pytest

from tests.report import samples
from trt_otel.records import Fallback
from trt_otel.storage.reading import MAX_SPAN_DEPTH, read
from trt_otel.telemetry import schema

FIRST = samples.compilation()
SECOND = samples.later(samples.compilation(model_name="other"), 60)


@pytest.fixture
def spans(tmp_path):
    return samples.spans_in(samples.record(tmp_path / "original", FIRST, SECOND))


@pytest.fixture
def read_spans(tmp_path):
    def write_and_read(spans):
        (tmp_path / "edited.jsonl").write_text(samples.line_of(spans))
        return read([tmp_path / "edited.jsonl"])

    return write_and_read


def roots(spans):
    return [span for span in spans if span["name"] == schema.COMPILE_SPAN]


def test_spans_may_be_scattered_repeated_and_share_a_trace(tmp_path, spans):
    outer = {"name": "nightly job", "traceId": "ab" * 16, "spanId": "cd" * 8, "attributes": 5}
    for root in roots(spans):
        root["parentSpanId"] = outer["spanId"]
    spans = [span | {"traceId": outer["traceId"]} for span in spans] * 2 + [outer]
    random.Random(1).shuffle(spans)
    (tmp_path / "in").mkdir()
    for index in range(3):
        lines = [samples.line_of([span]) for span in spans[index::3]]
        (tmp_path / "in" / f"{index}.json").write_text("".join(lines))
    recording = read([tmp_path / "in"])
    assert samples.untraceable(recording.compilations) == [FIRST, SECOND]
    assert recording.skipped == []


def test_integers_may_be_numbers_and_other_attributes_are_ignored(spans, read_spans):
    for span in spans:
        span["startTimeUnixNano"] = int(span["startTimeUnixNano"])
        span.setdefault("attributes", []).append({"key": "k8s", "value": {"kvlistValue": {}}})
    assert samples.untraceable(read_spans(spans).compilations) == [FIRST, SECOND]


def test_metrics_and_logs_are_passed_over_in_silence(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"resourceMetrics": []}\n{"resourceLogs": []}\n{"a": 1}\n')
    assert [(s.line, s.cause) for s in read(tmp_path).skipped] == [
        (3, "not an OTLP export request")
    ]


def test_without_events_the_counts_come_from_the_attributes(spans, read_spans):
    for span in spans:
        span.pop("events", None)
    bare = {Fallback(operator=f.operator, reason=f.reason, count=f.count) for f in FIRST.fallbacks}
    assert set(read_spans(spans).compilations[0].fallbacks) == bare


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        (schema.NODE_COUNT, {"stringValue": "many"}, "node_count"),
        (schema.NODE_COUNT, {"intValue": "9" * 400}, "intValue"),
        (schema.FALLBACK_COUNT, {"stringValue": "9" * 400}, schema.FALLBACK_COUNT),
        ("torchtrt.coverage.flops", {"stringValue": "nan"}, "flops_coverage"),
        ("torchtrt.sections", {"arrayValue": {"values": [{"stringValue": "x"}]}}, "sections"),
    ],
)
def test_a_malformed_span_costs_only_its_own_compilation(spans, read_spans, key, value, cause):
    wrong = {"key": key, "value": value}
    roots(spans)[0]["attributes"].append(wrong)
    recording = read_spans(spans)
    assert samples.untraceable(recording.compilations) == [SECOND]
    assert cause in recording.skipped[0].cause


def test_lost_child_spans_are_reported_and_the_engines_still_counted(spans, read_spans):
    recording = read_spans([span for span in spans if span["name"] != "torchtrt.engine"])
    assert [len(compilation.engines) for compilation in recording.compilations] == [2, 2]
    causes = " ".join(skipped.cause for skipped in recording.skipped)
    assert "2 of its engines have no span" in causes
    assert "parent is missing" in causes


def test_a_cycle_or_an_endless_chain_of_spans_ends(spans, read_spans):
    root = roots(spans)[0]
    ids = [root["spanId"], *map(str, range(5000))]
    link = {"name": "torchtrt.build", "traceId": root["traceId"]}
    chain = [link | {"parentSpanId": ids[i], "spanId": ids[i + 1]} for i in range(5000)]
    recording = read_spans([root, *chain, link | {"parentSpanId": "3", "spanId": "1"}])
    assert len(list(recording.compilations[0].phases[0].walk())) == MAX_SPAN_DEPTH + 1
    assert "levels deep" in recording.skipped[-1].cause


def test_latest_is_each_models_last_process(tmp_path):
    again = [samples.later(replace(FIRST, node_count=200 + i), 100 + i) for i in range(2)]
    samples.record(tmp_path, FIRST, SECOND)
    samples.record(tmp_path, *again)
    recording = read([tmp_path])
    assert samples.untraceable(recording.compilations) == [FIRST, SECOND, *again]
    assert [samples.untraceable(run.events) for run in recording.latest] == [again, [SECOND]]


def test_older_compilations_can_go_without_their_steps(tmp_path):
    recording = read(samples.record(tmp_path, FIRST, SECOND), detailed=1)
    older, newest = samples.untraceable(recording.compilations)
    assert newest == SECOND
    assert not any(span.step for phase in older.phases for span in phase.walk())
    assert (older.phase_seconds(), older.engines) == (FIRST.phase_seconds(), FIRST.engines)
    assert recording.skipped == []


def test_sites_profiles_and_saves_read_back(tmp_path):
    limit = replace(samples.BREAK, reason="recompile_limit", time_ns=samples.START + 2)
    records = [FIRST, samples.BREAK, limit, samples.PROFILE, samples.SAVED]
    file = samples.record(tmp_path, *records)
    file.write_bytes(file.read_bytes() * 2)
    recording = read(tmp_path)
    assert (samples.untraceable(recording.events), recording.skipped) == (records, [])


def test_a_recompile_limit_of_the_first_release_is_a_site(tmp_path, read_spans):
    limit = replace(samples.BREAK, reason="recompile_limit")
    spans = samples.spans_in(samples.record(tmp_path / "new", limit))
    (site,) = read_spans([s for s in spans if s["name"] == schema.RECOMPILE_LIMIT_SPAN]).untraced
    assert (site.reason, site.location, site.detail) == (limit.reason, limit.location, limit.detail)


def test_later_graphs_of_a_call_are_not_phases_of_the_first(tmp_path):
    dynamo = replace(samples.graph().dynamo, call_id="call")
    graphs = [samples.later(samples.graph(dynamo=dynamo), seconds) for seconds in (0, 20)]
    recording = read(samples.record(tmp_path, *graphs, replace(samples.BREAK, call_id="call")))
    assert samples.untraceable(recording.compilations) == graphs
    assert len({event.trace_id for event in recording.events}) == 1


def test_a_profile_from_another_process_joins_the_run_that_compiled_the_model(tmp_path):
    samples.record(tmp_path, FIRST)
    samples.record(tmp_path, samples.PROFILE)
    (run,) = read(tmp_path).runs
    assert (len(run.compilations), run.profile.gpu_share) == (1, 0.12)
    samples.record(tmp_path, samples.later(FIRST, 60))
    assert read(tmp_path).latest[0].profile is None


def test_no_part_of_a_newer_recording_passes_for_the_whole(tmp_path):
    file = samples.record(tmp_path, FIRST, replace(samples.BREAK, reason="recompile_limit"))
    version = 'format.version","value":{"intValue":"%d"'
    file.write_text(file.read_text().replace(version % 4, version % 5))
    assert read(file).runs == []


def test_a_record_in_a_newer_format_is_a_loss_that_says_why(spans, read_spans):
    first, second = sorted(roots(spans), key=lambda span: span["startTimeUnixNano"])
    version = {"key": "torchtrt.format.version", "value": {"intValue": "4"}}
    assert version in first["attributes"]
    second["attributes"].remove(version)
    second["attributes"].append(version | {"value": {"intValue": "5"}})
    recording = read_spans(spans)
    assert samples.untraceable(recording.compilations) == [FIRST]
    assert "format 5, which needs a newer release" in str(recording.losses[0])
