"""The gate fails when work leaves the engines, though there is no new finding."""

import shutil
from dataclasses import replace

import pytest

from tests.report import samples
from tests.report.samples import BREAK, CUMSUM, graph


def working(nodes=100, flops=1000, half=0, rows=8, **changes):
    dtype = "float16" if half else "float32"
    engines = [replace(e, input_shapes=(f"[{rows}, 8]",), dtypes=(dtype,)) for e in graph().engines]
    phases = tuple(samples.phase("engine", 3, 4, engine=engine) for engine in engines)
    work = {"node_count": nodes, "engine_flops": flops, "half_precision_flops": half}
    return graph(**work, phases=phases, **changes)


@pytest.mark.parametrize(
    ("after", "without_sites", "with_a_site"),
    [
        pytest.param(working(97, 850), 0, 0, id="one operator removed"),
        pytest.param(working(98, 20), 1, 1, id="the one operator that does the work"),
        pytest.param(working(100, 20), 1, 1, id="that operator swapped for another"),
        pytest.param(working(100, 250, rows=2), 0, 0, id="a smaller batch"),
        pytest.param(working(60, 990), 0, 1, id="a tidier graph"),
        pytest.param(working(95, 850), 1, 1, id="a few layers"),
        pytest.param(working(50, 1000, rows=16), 1, 1, id="half the layers at twice the batch"),
    ],
)
def test_work_that_is_no_longer_in_engines(gate, after, without_sites, with_a_site, tmp_path):
    for sites, expected in (([], without_sites), ([BREAK], with_a_site)):
        code, out = gate([working(), *sites], [after, *sites])
        assert (code, "the work in engines is down" in out) == (expected, bool(expected))
        assert ("/src/model.py:30" in out) == bool(sites and expected)
        for side in ("before", "after"):
            shutil.rmtree(tmp_path / side)


def test_a_known_fallback_that_now_has_the_heavy_work_fails(gate):
    before = working(flops=990, fallbacks=(CUMSUM,), flops_coverage=0.99)
    code, out = gate([before], [replace(before, engine_flops=300, flops_coverage=0.3)])
    assert (code, "down from an estimated 990 to 300 FLOPs" in out) == (1, True)


def test_the_last_engine_may_not_go_however_small(gate):
    code, out = gate([working(2, 10), BREAK], [BREAK])
    assert (code, "engines are down from 2 to 0" in out, "better" in out) == (1, True, False)


def test_more_work_in_engines_is_an_improvement(gate):
    code, out = gate([working()], [working(150, 1500, half=1500)])
    assert (code, out.count("better")) == (0, 2)


@pytest.mark.parametrize(("half", "expected"), [(950, 0), (600, 1), (0, 1)])
def test_half_precision_that_is_lost_fails(gate, half, expected):
    code, out = gate([working(half=1000)], [working(half=half)])
    assert (code, "half precision is down from 100%" in out) == (expected, bool(expected))


def test_an_older_recording_is_judged_by_its_nodes_and_dtypes(gate):
    engines = [replace(engine, dtypes=("float32",)) for engine in graph().engines]
    phases = tuple(samples.phase("engine", 3, 4, engine=engine) for engine in engines)
    code, out = gate([graph()], [graph(node_count=50, phases=phases)])
    assert (code, "from 100 to 50 nodes" in out, "from 100% to 0%" in out) == (1, True, True)


@pytest.mark.parametrize(("before", "after"), [(None, 9), (9, None), (None, None), (9, 9)])
def test_flops_that_a_side_lacks_are_said_to_be_missing(gate, before, after):
    code, out = gate([working(flops=before)], [working(flops=after)])
    assert (code, "does not record FLOPs" in out) == (0, None in (before, after))


def test_the_order_of_repeats_does_not_matter(gate):
    large, small = working(flops=1000), working(flops=100)
    before, after = [small, samples.later(large, 60)], [large, samples.later(small, 60)]
    assert gate([*before, BREAK], [*after, BREAK])[0] == 0


def test_an_older_baseline_is_judged_on_what_it_holds(against_version_1):
    code, out = against_version_1({"detector": {"engines": 2}}, working(5, 10))
    assert (code, "detector: the baseline does not record how much work" in out) == (0, True)
    code, out = against_version_1({"head": {"engines": 1}}, replace(BREAK, model_name="head"))
    assert (code, "FAIL head: engines are down from 1 to 0" in out) == (1, True)


def test_an_earlier_run_in_the_folder_hides_no_loss(gate, tmp_path):
    samples.record(tmp_path / "after", working(half=1000))
    code, out = gate([working(half=1000)], [samples.later(working(), 60)])
    assert (code, "half precision is down" in out) == (1, True)


@pytest.mark.parametrize(("halves", "expected"), [([9] * 6, 0), ([9], 1), ([9, 0, 0, 0, 0, 0], 1)])
def test_like_blocks_that_are_exported_one_by_one_all_count(gate, halves, expected):
    def blocks(halves):
        return [working(5, 9, half, dynamo=None, frontend="export") for half in halves]

    assert gate(blocks([9] * 6), blocks(halves))[0] == expected


def test_fewer_ranks_do_the_same_work(gate, tmp_path):
    exported = working(dynamo=None, frontend="export")
    samples.record(tmp_path / "before", exported)
    assert gate([exported], [exported])[0] == 0


def test_a_folder_passes_the_baseline_that_it_wrote(cli, tmp_path):
    samples.record(tmp_path / "runs", working())
    samples.record(tmp_path / "runs", replace(BREAK, time_ns=BREAK.time_ns + 10**11))
    assert (cli("check", "runs", "--update")[0], cli("check", "runs")[0]) == (0, 0)
