import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import trt_otel
from trt_otel.settings.engine_ids import EngineIds

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
spaces = st.sampled_from(["", " ", "\t", "  "])
ranges = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 5), spaces), max_size=8)


@seeded
@given(ranges)
def test_a_list_means_the_union_of_its_items(items):
    text = ",".join(
        f"{gap}{first}{gap}" + (f"-{gap}{first + more}" if more else "")
        for first, more, gap in items
    )
    expected = {id for first, more, _ in items for id in range(first, first + more + 1)}
    parsed = EngineIds.parse(text)
    assert {id for id in range(60) if id in parsed} == expected
    assert EngineIds.parse(str(parsed)) == parsed == EngineIds.of(expected)
    assert {id for id in range(60) if id not in EngineIds.all_but(expected)} == expected


@seeded
@given(st.text("0123456789,- x.\n٣", max_size=12))
def test_any_text_is_parsed_or_refused_by_name(text):
    try:
        parsed = EngineIds.parse(text)
    except trt_otel.SettingError as error:
        assert "TRT_OTEL_FORCE_FALLBACK" in str(error)
    else:
        assert EngineIds.parse(str(parsed)) == parsed


def test_a_huge_range_is_two_numbers():
    assert EngineIds.parse(f"5-{10**30}, 3,").ranges == ((3, 3), (5, 10**30))


@pytest.mark.parametrize("text", ["a", "-1", "5-3", "1-", "1 2", "1.5", "1-2-3", "9" * 5000])
def test_a_malformed_list_is_refused_before_anything_compiles(text, monkeypatch):
    monkeypatch.setenv("TRT_OTEL_FORCE_FALLBACK", text)
    with pytest.raises(trt_otel.SettingError, match=r"TRT_OTEL_FORCE_FALLBACK.*such as 1,3-5"):
        trt_otel.instrument()
