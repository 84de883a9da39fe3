from dataclasses import replace

import pytest

from tests.report import samples
from tests.report.samples import ATTENTION, CUMSUM, DEFORM, RELU, compilation


@pytest.fixture
def diff(cli, tmp_path):
    def record_and_diff(before, after):
        samples.record(tmp_path / "before", *before)
        samples.record(tmp_path / "after", *after)
        result = cli("diff", tmp_path / "before", tmp_path / "after")
        result.out = " ".join(result.out.split())
        return result

    return record_and_diff


def test_it_lists_what_is_new_gone_and_changed(diff):
    before = compilation(fallbacks=(DEFORM, RELU))
    after = compilation(
        fallbacks=(replace(DEFORM, count=1, boundaries=2), CUMSUM),
        engines=before.engines[:1],
        phases=before.phases[:3],
        versions={"torch": "2.15.0"},
        settings={"debug": "True"},
    )
    result = diff([before], [after])
    assert result.code == 1
    assert result.out.startswith("FAIL")
    for words in (
        f"FAIL detector: {CUMSUM.operator} x1 is a new fallback (converter_rejected: cumsum_",
        "at head.py:7",
        f"{RELU.key} is down from 3 to 0",
        f"{DEFORM.key} is down from 2 to 1",
        "engines 2 -> 1",
        "coverage 95.0% -> 98.0%",
        "build 6.0 s -> 3.0 s",
        "torch 2.14.1 -> 2.15.0",
        "debug default -> True",
        "min_block_size 4 -> default",
    ):
        assert words in result.out


@pytest.mark.parametrize(
    ("after", "code"),
    [
        ((DEFORM,), 0),
        ((), 0),
        ((replace(DEFORM, line=99),), 0),
        ((DEFORM, ATTENTION), 0),
        ((replace(DEFORM, count=3),), 1),
        ((replace(DEFORM, reason="dynamic_shape"),), 1),
    ],
)
def test_only_more_real_fallback_is_a_finding(diff, after, code):
    assert (
        diff([compilation(fallbacks=(DEFORM,))], [compilation(fallbacks=after, no_gpu=True)]).code
        == code
    )


def test_what_a_cap_left_unnamed_cannot_be_judged(diff):
    assert diff([compilation()], [compilation(omitted_nodes=5)]).code == 2


def test_changes_of_milliseconds_are_left_out(diff):
    slower = (samples.phase("export", 0, 2.04), *compilation().phases[1:])
    after = compilation(phases=slower, end_ns=compilation().end_ns + 40_000_000, engine_flops=9)
    assert diff([compilation(engine_flops=9)], [after]).out == "No new fallback."


def test_a_new_failure_is_a_finding_and_loses_no_fallback(diff):
    result = diff([compilation()], [samples.failed()])
    assert result.code == 1
    assert "Error Code 10" in result.out
    assert "gone" not in result.out


def test_a_mended_failure_is_no_finding(diff):
    assert diff([samples.failed()], [compilation()]).code == 0


def test_earlier_runs_in_a_folder_do_not_add_up(diff, tmp_path):
    samples.record(tmp_path / "after", samples.later(compilation(), -60))
    assert diff([compilation()], [compilation()]).code == 0


def test_models_are_paired_by_name(diff):
    a, b, c = (compilation(model_name=name) for name in "abc")
    result = diff([a, b], [b, c])
    assert result.code == 1
    assert "a: is in BEFORE, but was not compiled" in result.out
    assert result.out.endswith("Worse than before: c, a.")


def test_a_lone_model_may_be_renamed(diff):
    result = diff(*([compilation(model_name=name, engine_flops=9)] for name in ("old", "new\x1b")))
    assert result.code == 0
    assert result.out.startswith(r"old -> new\x1b")


def test_a_missing_side_is_bad_input(cli, tmp_path):
    assert cli("diff", samples.record(tmp_path, compilation()), tmp_path / "absent").code == 2


@pytest.mark.parametrize("graphs", [[compilation()], []], ids=["with graphs", "alone"])
def test_two_profiles_are_compared_and_decide_nothing(diff, graphs):
    slower = replace(samples.PROFILE, gpu_ms=4.0, gpu_share=0.06)
    result = diff([*graphs, samples.PROFILE], [*graphs, slower])
    assert (result.code, "2.00 ms -> 4.00 ms" in result.out) == (0, True)
