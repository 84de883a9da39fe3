"""The rules of the analysis, on traces small enough to add up by eye."""

import io

import pytest
from pytest import approx

from tests.profile.sketch import Sketch, fallback, model, row
from trt_otel.records import UntracedSite
from trt_otel.records.model import ModelRun
from trt_otel.report import console, measured, selection

SORT = "no_converter.torch.ops.aten.sort.default"


def printed(profile):
    console.write(measured.report(profile, selection.TERMINAL), file := io.StringIO())
    return file.getvalue()


@pytest.fixture
def sketch(tmp_path):
    return Sketch(tmp_path)


def between_engines(sketch, *operators):
    with sketch.step():
        sketch.engine()
        for name in operators:
            sketch.operator(name)
        sketch.engine()


def site(reason, line, function="forward"):
    return UntracedSite(
        model_name="net", reason=reason, file="/src/net.py", line=line, function=function
    )


def test_only_a_cut_between_two_engines_costs_a_hand_over(sketch):
    with sketch.step():
        sketch.engine()
        sketch.operator("sort")
        sketch.engine()
        sketch.operator("median")
    profile = sketch.profile()
    assert [(r.operator, r.host_ms) for r in profile.pytorch] == [
        ("aten::sort", 0.11),
        ("aten::median", 0.01),
    ]


def test_collateral_keeps_its_own_time_and_gives_its_gain_to_its_cause(sketch):
    between_engines(sketch, "sort", "relu")
    relu = fallback("relu.default", "block_too_small", caused_by=(SORT,))
    profile = sketch.profile(model(fallback("sort.default"), relu), latency_ms=10)
    sort, relu = profile.pytorch
    assert (relu.gpu_ms, relu.host_ms, relu.gain_ms, relu.charged_to) == (0.005, 0.01, 0, SORT)
    assert (sort.gpu_ms, sort.gain_ms) == (0.005, approx(0.13))
    (cause,) = profile.causes
    assert (cause.rows[0].key, cause.gpu_ms) == (SORT, 0.01)


def test_collateral_of_two_causes_goes_to_the_one_beside_it(sketch):
    with sketch.step():
        for name, gpu in ("sort", 1), ("median", 3):
            sketch.engine()
            sketch.operator(name)
            sketch.operator("relu", gpu)
    sort, median = fallback("sort.default"), fallback("median.dim")
    relu = fallback("relu.default", "block_too_small", caused_by=(sort.key, median.key))
    profile = sketch.profile(model(sort, median, relu))
    charged = {r.charged_to: r.gpu_ms for r in profile.pytorch if r.charged_to}
    assert charged == {sort.key: 0.001, median.key: 0.003}


def test_a_hand_over_that_two_causes_share_is_the_gain_of_neither(sketch):
    between_engines(sketch, "sort", "median")
    records = model(fallback("sort.default"), fallback("median.dim"))
    sort = row(sketch.profile(records, latency_ms=10), "sort")
    assert (sort.host_ms, sort.gain_ms) == (0.06, approx(0.015))


def test_host_time_that_the_gpu_hides_is_no_gain(sketch):
    with sketch.step():
        sketch.engine(gpu=50_000)
        sketch.operator("sort")
        sketch.engine()
    sort = row(sketch.profile(latency_ms=50.01), "sort")
    assert (sort.host_ms, sort.gain_ms) == (0.11, approx(sort.gpu_ms))


def test_waiting_for_the_gpu_is_not_host_time_and_rules_out_capture(sketch):
    with sketch.step():
        sketch.engine()
        sketch.operator("nonzero", gpu=900, waits=True)
    profile = sketch.profile(latency_ms=5)
    assert (profile.bound_by, row(profile, "nonzero").host_ms) == ("host", 0.01)
    assert "cannot capture" in profile.notes[-1]


def test_an_engine_inside_a_custom_operator_is_an_engine(sketch):
    with sketch.step(), sketch.span("CompiledFunction"), sketch.span("mine::wrapper"):
        sketch.engine(gpu=30)
        sketch.operator("sort", gpu=10)
    assert sketch.profile().gpu_share == 0.75


def test_steps_that_are_empty_or_lost_their_kernels_are_not_calls(sketch):
    sketch.engine(gpu=90)  # A warm-up, outside every step.
    sketch.now += 1
    between_engines(sketch, "sort")
    sketch.now += 1
    with sketch.step(), sketch.span("tensorrt::execute_engine"):
        sketch.now += 100
    with sketch.step():
        sketch.now += 100
    profile = sketch.profile()
    assert (profile.calls, profile.engine_calls, profile.gpu_ms) == (1, 2, 0.015)
    assert "no GPU events were left out (1)" in profile.notes[0]


def test_without_step_marks_the_time_between_requests_is_no_hand_over(sketch):
    for _ in range(3):
        sketch.engine(gpu=400)
        sketch.operator("median", gpu=400)
        sketch.now += 1_000_000
    profile = sketch.profile()
    assert (profile.calls, profile.engine_calls, profile.bound_by) == (1, 3, "gpu")
    assert row(profile, "median").host_ms == 0.03
    assert "treated as one call" in profile.notes[0]


def test_two_threads_own_their_own_launches(sketch):
    with sketch.step():
        sketch.engine(gpu=30)
        sketch.thread, sketch.now = 2, 50
        sketch.operator("sort", gpu=10)
        sketch.thread, sketch.now = 1, 200
    assert sketch.profile().gpu_share == 0.75


def test_kernels_with_no_owner_are_not_taken_for_an_engines(sketch):
    with sketch.step():
        sketch.engine(gpu=10)
        sketch.launch(gpu=25, kernel="cupy_sort")
        sketch.operator("sort", gpu=15)
    profile = sketch.profile()
    assert (profile.gpu_ms, profile.gpu_share) == (0.05, None)
    assert profile.notes[0].startswith("50% of the GPU's time")


def test_stacks_name_the_engines_of_the_python_runtime(sketch):
    with sketch.step():
        with sketch.frame("nn.Module: PythonTorchTensorRTModule_0"):
            sketch.launch(gpu=30)
        sketch.operator("sort", gpu=10)
    profile = sketch.profile()
    assert (profile.engine_calls, profile.gpu_share) == (1, 0.75)


def test_a_cuda_graph_inside_an_engine_is_noticed_and_hides_nothing(sketch):
    with sketch.step():
        with sketch.span("tensorrt::execute_engine"):
            sketch.launch(gpu=30, api="cudaGraphLaunch")
        sketch.operator("sort", gpu=10)
    profile = sketch.profile(model(fallback("sort.default"), engines=1), latency_ms=1)
    assert (profile.cuda_graph, profile.gpu_share, profile.notes) == (True, 0.75, ())
    assert "already replays a CUDA graph" in printed(profile).splitlines()[1]
    assert "Left in PyTorch, " in printed(profile)


def test_operators_that_the_profiler_did_not_follow_are_not_said_to_be_absent(sketch):
    with sketch.step():
        with sketch.frame("nn.Module: TorchTensorRTModule_0"):
            sketch.launch(gpu=1000)
        sketch.launch(gpu=10)
    assert "No operator ran in PyTorch." not in printed(sketch.profile())


def test_each_part_of_a_broken_function_goes_to_the_site_that_ends_it(sketch):
    with sketch.step(), sketch.frame("net.py(10): forward"):
        with sketch.frame("net.py(3): forward"):  # Another module's, called at line 12.
            sketch.operator("conv2d")
        with sketch.frame("net.py(12): torch_dynamo_resume_in_forward_at_12"):
            with sketch.frame("<eval_with_key>.1(4): forward"):
                sketch.engine()
                sketch.operator("sort")
            sketch.operator("gru")
    sites = [site("compiler_disabled", 12), site("frame_skipped", 15), site("graph_break", 9, "f")]
    profile = sketch.profile(model(fallback("sort.default"), fallback("gru.input"), sites=sites))
    assert {r.operator: (r.reason, r.line) for r in profile.pytorch} == {
        "aten::conv2d": ("compiler_disabled", 12),
        "torch.ops.aten.sort.default": ("no_converter", 0),
        "aten::gru": ("frame_skipped", 15),
    }


def test_a_break_in_a_helper_costs_a_hand_over_though_it_runs_no_operator(sketch):
    with sketch.step(), sketch.span("Torch-Compiled Region: 0/0"), sketch.frame("net.py(9): f"):
        sketch.engine()
        with sketch.span("Torch-Compiled Region: 1/0"), sketch.frame("net.py(1): helper"):
            sketch.engine()
        sketch.now += 1
    (cause,) = sketch.profile(model(sites=[site("graph_break", 3, "helper")])).causes
    assert (cause.name, cause.rows[0].line, cause.host_ms) == ("helper()", 3, 0.1)


def test_without_stacks_a_lone_site_is_a_marked_guess(sketch):
    with sketch.span("Torch-Compiled Region: 0/0"):
        between_engines(sketch, "conv2d")
    (conv,) = sketch.profile(model(sites=[site("compiler_disabled", 12)])).pytorch
    assert (conv.reason, conv.line, conv.approximate) == ("compiler_disabled", 12, True)
    two = model(sites=[site("compiler_disabled", 12), site("graph_break", 14)])
    assert "with_stack=True" in sketch.profile(two).notes[-1]


def test_the_records_of_another_model_are_called_into_question(sketch):
    between_engines(sketch, "sort")
    profile = sketch.profile(model(fallback("median.dim")))
    assert row(profile, "sort").reason == ""
    assert "another model" in profile.notes[0]


def test_an_earlier_attempt_at_the_same_model_raises_no_doubt(sketch):
    with sketch.step():
        sketch.engine()
    attempts = model(fallback("median.dim")).events + model(engines=1).events
    assert sketch.profile(ModelRun.of(attempts)).notes == ()


def test_an_operator_with_two_reasons_is_said_to_have_them(sketch):
    between_engines(sketch, "sort")
    records = model(fallback("sort.default"), fallback("sort.stable", "excluded_op"))
    assert "more than one way" in sketch.profile(records).notes[0]
