"""The analysis against the profiler's own sums and the latencies measured on an H200."""

import pytest
from pytest import approx

from tests.profile.sketch import MEASURED, analysed, row
from trt_otel.profiling.causes import traced_name

ENGINE = "tensorrt::execute_engine"
NAMED = [name for name, figures in MEASURED.items() if "engine_calls" in figures]


@pytest.mark.parametrize("name", NAMED)
def test_gpu_times_agree_with_the_profilers_own(name):
    profile, measured = analysed(name), MEASURED[name]
    expected = dict(measured["gpu_ms_by_outermost_operator"])
    assert profile.gpu_share == approx(expected.pop(ENGINE) / measured["gpu_ms"], abs=0.02)
    assert profile.gpu_ms == approx(measured["gpu_ms"], rel=0.05)
    assert (profile.calls, profile.engine_calls) == (5, measured["engine_calls"])
    found = {
        traced_name(each.operator) if each.reason else each.operator: each.gpu_ms
        for each in profile.pytorch
        if each.gpu_ms
    }
    assert found == approx(expected, rel=0.05)
    assert profile.notes == ()


@pytest.mark.parametrize("variant", ["", "-loaded", "-torch_compile", "-python_runtime"])
def test_the_median_ranks_above_three_cheap_cuts(variant):
    median, lgamma = analysed("mixed" + variant).pytorch
    assert (median.key, median.location) == (
        "no_converter.torch.ops.aten.median.dim",
        "models.py:66",
    )
    assert (lgamma.count, lgamma.location) == (3, "models.py:64")
    assert lgamma.host_ms > median.host_ms
    assert "topk" in median.remedy


@pytest.mark.parametrize(
    ("name", "operator", "without"),
    [("resnet18_add_excluded", "add", "resnet18"), ("mixed", "lgamma", "mixed_without_lgamma")],
)
def test_the_gain_from_hand_overs_is_near_what_removing_them_saved(name, operator, without):
    latency = MEASURED[name]["latency_ms"]
    gain = row(analysed(name, latency_ms=latency), operator).gain_ms
    assert gain == approx(latency - MEASURED[without]["latency_ms"], rel=0.3)


@pytest.mark.parametrize(
    ("name", "bound"),
    [("mixed", "gpu"), ("mixed-cuda_graphs", "gpu"), ("resnet18_add_excluded", "host")],
)
def test_what_a_model_is_bound_by(name, bound):
    assert analysed(name).bound_by == bound


def test_the_latency_without_the_profiler_decides_the_bound():
    assert analysed("resnet18").bound_by == "host"
    assert analysed("resnet18", latency_ms=0.74).bound_by == "gpu"  # On a faster host.


def test_work_outside_every_graph_goes_to_its_function():
    (cause,) = analysed("eager_backbone-torch_compile").causes
    first = cause.rows[0]
    assert (cause.name, first.location, first.approximate) == ("forward()", "models.py:132", True)
    assert cause.gpu_ms == approx(0.70, abs=0.01)


def test_engines_of_the_python_runtime_are_inferred_and_marked():
    profile = analysed("mixed-python_runtime")
    assert (profile.engine_calls, profile.gpu_share) == (4, approx(0.122, abs=0.005))
    (note,) = profile.notes
    assert "Python runtime" in note and "inferred" in note


def test_a_cuda_graph_gives_its_busy_time_and_no_share():
    profile = analysed("mixed-cuda_graphs")
    assert profile.gpu_ms == approx(1.65, rel=0.01)
    assert (profile.gpu_share, profile.engine_calls, profile.cuda_graph) == (None, None, True)
    (note,) = profile.notes
    assert "CUDA graph" in note and "gatherMedian" in note
