import pytest

from tests.export.jobs import compile_once
from tests.support import Telemetry, pairs
from trt_otel.records import Failure, Fallback, Section
from trt_otel.telemetry import limits, schema


def fallbacks(number, reason="no_converter", prefix="op"):
    return tuple(Fallback(operator=f"{prefix}{n}", reason=reason, count=2) for n in range(number))


@pytest.mark.parametrize("cap", [None, 20])
def test_past_the_cap_on_a_span_refused_operators_are_kept_and_the_total_is_exact(monkeypatch, cap):
    if cap:
        monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", str(cap))
    telemetry = Telemetry()
    compile_once(fallbacks=fallbacks(200, "block_too_small") + fallbacks(3), node_count=500)

    span = telemetry.span()
    assert (span.dropped_attributes, span.dropped_events) == (0, 0)
    assert len(span.attributes) == (cap or 128)
    assert {f"no_converter.op{n}" for n in range(3)} <= pairs(span).keys()
    assert span.attributes[schema.FALLBACK_COUNT] == 406
    assert span.attributes[schema.FALLBACK_OMITTED] == 203 - len(pairs(span))
    assert sum(telemetry.fallback_counts().values()) == 406


def test_the_cap_on_events(monkeypatch):
    monkeypatch.setenv("OTEL_SPAN_EVENT_COUNT_LIMIT", "2")
    telemetry = Telemetry()
    compile_once(fallbacks=fallbacks(5))
    span = telemetry.span()
    assert (len(span.events), span.dropped_events) == (2, 0)
    assert span.attributes[schema.FALLBACK_OMITTED] == 3


def test_models_past_the_cap_are_counted_together(monkeypatch):
    monkeypatch.setenv("TRT_OTEL_MAX_MODELS", "2")
    telemetry = Telemetry()
    for model in "abcda":
        compile_once(model)
    counts = telemetry.counts("torchtrt.compilations", schema.MODEL_NAME)
    assert counts == {"a": 2, "b": 1, "_other": 2}
    assert [
        span.attributes[schema.MODEL_NAME] for span in telemetry.spans("torchtrt.compile")
    ] == list("abcda")


def test_collateral_operators_leave_room_for_refused_ones_that_come_later(monkeypatch):
    monkeypatch.setenv("TRT_OTEL_MAX_OPERATORS", "6")
    telemetry = Telemetry()
    compile_once(fallbacks=fallbacks(10, "block_too_small", "small"), node_count=50)
    compile_once(fallbacks=fallbacks(3), node_count=50)
    counts = telemetry.fallback_counts()
    assert counts["block_too_small._other"] == 12
    assert [counts[f"no_converter.{name}"] for name in ("op0", "op1", "_other")] == [2, 2, 2]
    assert sum(counts.values()) == 26


def test_a_new_reason_shows_even_past_the_cap_on_series(monkeypatch):
    monkeypatch.setenv("TRT_OTEL_MAX_FALLBACK_SERIES", "3")
    telemetry = Telemetry()
    compile_once(fallbacks=fallbacks(5))
    compile_once(fallbacks=fallbacks(1, "rank_limit"))
    counts = telemetry.fallback_counts()
    assert (len(counts), counts["no_converter._other"], counts["rank_limit._other"]) == (5, 4, 2)


def test_the_default_caps_keep_the_sdk_from_dropping_labels(telemetry):
    for model in range(110):
        compile_once(f"model{model}", fallbacks=fallbacks(20), node_count=50)
    points = telemetry.points("torchtrt.fallback.nodes")
    assert len(points) == 1501 and all(schema.REASON in point.attributes for point in points)
    assert sum(point.value for point in points) == 110 * 40


def test_error_types_past_the_cap_are_counted_together(telemetry):
    for number in range(30):
        failure = Failure(error_type=f"Error{number}", category="other")
        compile_once(outcome="failed", failure=failure)
    counts = telemetry.counts("torchtrt.compilations", schema.ERROR_TYPE)
    assert (len(counts), counts["_other"]) == (limits.ERROR_TYPES + 1, 30 - limits.ERROR_TYPES)


def test_long_labels_are_cut_and_stay_distinct(telemetry):
    for name in ("x" * 500 + "a", "x" * 500 + "b", "lone \udc80"):
        compile_once(name)
    labels = list(telemetry.counts("torchtrt.compilations", schema.MODEL_NAME))
    assert [len(label) for label in labels[:2]] == [128] * 2
    assert labels[2] == "lone \\udc80"


def test_a_low_cap_keeps_the_line_and_the_ignored_settings_before_the_sections(monkeypatch):
    monkeypatch.setenv("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "15")
    telemetry = Telemetry()
    sections = (Section(placement="pytorch", node_count=2),)
    compile_once(sections=sections, ignored_settings=("opt_level",), file="a.py", line=3)
    kept = telemetry.span().attributes
    assert "torchtrt.sections" not in kept
    assert (kept["torchtrt.ignored_settings"], kept["code.line.number"]) == (("opt_level",), 3)
