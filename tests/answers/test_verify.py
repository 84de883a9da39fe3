"""The comparison finds what nobody knows of, raises no false alarm, and leaves no trace."""

import functools

import pytest
import torch
import torch_tensorrt
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint
from torch_tensorrt.dynamo.lowering.passes import _aten_lowering_pass as lowering

import trt_otel
from tests.answers import cases
from tests.compiler import RELEASE
from tests.compiler.cases import Only
from tests.compiler.models import Chain, compile_model, line_of, torch_compile
from trt_otel.control.verify import tolerance
from trt_otel.nogpu import modules

aten = torch.ops.aten
pytestmark = pytest.mark.usefixtures("no_build")


@pytest.fixture(autouse=True)
def _verify(clean_slate, monkeypatch):
    monkeypatch.setenv("TRT_OTEL_VERIFY", "1")


@pytest.fixture(params=["export", "torch_compile", "aot_autograd"])
def compiled(request, telemetry):
    """Compiles a model, and gives the record."""

    def compile_it(model, *inputs, **settings):
        model = model if isinstance(model, nn.Module) else Only(model)
        with torch.no_grad():
            if request.param == "export":
                compile_model(model, *inputs, **settings)
            else:
                distributed = request.param == "aot_autograd"
                torch_compile(model, use_distributed_mode_trace=distributed, **settings)(*inputs)
        return telemetry.compilations[-1]

    return compile_it


@pytest.fixture
def add_pass(monkeypatch):
    def add(function):
        passes = lowering.ATEN_POST_LOWERING_PASSES
        monkeypatch.setattr(passes, "passes", [*passes.passes, function])

    return add


def replacing(target, function):
    """A pass that puts `function`, written in ATen, in place of each call of `target`."""

    def my_pass(gm, settings):
        for node in gm.graph.find_nodes(op="call_function", target=target):
            with gm.graph.inserting_before(node):
                tracer = torch.fx.proxy.GraphAppendingTracer(gm.graph)
                proxy = functools.partial(torch.fx.Proxy, tracer=tracer)
                args = torch.fx.node.map_arg(node.args, proxy)
                new = function(*args).node
            new.meta["val"] = node.meta["val"]
            node.replace_all_uses_with(new)
            gm.graph.erase_node(node)
        gm.recompile()
        return gm

    return my_pass


def three_steps(x):
    x = x.sin()
    x = x.tanh()  # here
    return x.cos()


@pytest.mark.parametrize("name", [n for n, case in cases.CASES.items() if case.since <= RELEASE])
def test_a_known_cause_is_confirmed_and_not_reported_twice(name, telemetry):
    cases.CASES[name].run()
    (hazard,) = trt_otel.ModelRun.of(telemetry.compilations).hazards
    # These two are right in the call that they are compiled for.
    assert hazard.confirmed != (hazard.cause == "value_frozen" or hazard.subject == "returned")


def test_a_wrong_pass_of_the_users_is_named_with_its_line(compiled, add_pass):
    add_pass(replacing(aten.tanh.default, aten.sigmoid.default))
    record = compiled(three_steps, torch.randn(4, 8))
    (hazard,) = record.hazards
    assert (hazard.key, hazard.confirmed) == ("outputs_differ.my_pass", True)
    assert (hazard.file, hazard.line) == (__file__, line_of(three_steps, "# here"))
    assert "output 0 is wrong by up to" in hazard.detail
    assert (record.verification.result, record.verification.ran_engines) == ("differs", False)


def test_a_pass_that_changes_a_weight_in_place_is_named(telemetry, add_pass):
    def doubles(gm, settings):
        next(gm.parameters()).detach().mul_(2)
        return gm

    add_pass(doubles)
    compile_model(nn.Linear(8, 8, bias=False))
    assert [hazard.key for hazard in telemetry.only.hazards] == ["outputs_differ.doubles"]


def test_a_wrong_decomposition_is_named_with_its_line(compiled):
    def mean_by_group(x):
        scaled = x.tanh() * 3
        scaled = scaled.scatter_reduce(0, torch.tensor([0, 0, 1]), x[:3], "mean")  # here
        return scaled.sin()

    (hazard,) = compiled(mean_by_group, torch.rand(4)).hazards
    assert (hazard.step, hazard.line) == ("decomposition", line_of(mean_by_group, "# here"))
    assert "scatter_reduce" in hazard.subject
    assert "scatter_mean_truncated" in hazard.remedy


def test_a_known_cause_hides_no_other(telemetry, add_pass):
    add_pass(replacing(aten.relu.default, aten.neg.default))
    cases.counter_in_a_buffer()
    found = [hazard.key for hazard in telemetry.only.hazards]
    assert found == ["state_update_dropped.steps", "outputs_differ.my_pass"]


def test_wrong_state_is_found_though_every_output_is_right(telemetry, add_pass):
    def step(x, total):
        total.add_(x.tanh())
        return x.sin()

    add_pass(replacing(aten.tanh.default, aten.sigmoid.default))
    torch_compile(step, use_distributed_mode_trace=True)(torch.randn(4), torch.zeros(4))
    (hazard,) = telemetry.only.hazards
    assert ("`total` is wrong" in hazard.detail, "output" in hazard.detail) == (True, False)


def test_a_wrong_engine_is_named_and_points_to_bisect(telemetry, monkeypatch):
    def forward(self, *inputs):
        return modules._forward(self, *inputs) + (self.name == "_run_on_acc_2")

    for name in ("TorchTensorRTModule", "PythonTorchTensorRTModule"):
        if kind := vars(torch_tensorrt.dynamo.runtime).get(name):
            monkeypatch.setattr(kind, "forward", forward)
    compile_model(Chain(3))
    (hazard,) = telemetry.only.hazards
    assert (hazard.key, hazard.approximate) == ("outputs_differ.engine", True)
    assert "engine 1 (`_run_on_acc_2`)" in hazard.detail
    assert "trt-otel bisect" in hazard.remedy


def last_of_the_largest(x, dim):
    return aten.rsub.Scalar(aten.argmax.default(aten.flip.default(x, [dim]), dim), 7)


# A model, its input, an operator, and another right way to compute that.
FREEDOMS = {
    "a tie": (
        lambda x: x.argmax(1),
        lambda: torch.randn(4, 8).round().clamp(max=0),
        (aten.argmax.default, last_of_the_largest),
    ),
    "a tie of whole numbers": (
        lambda x: x.argmax(1),
        lambda: torch.randint(2, (4, 8)),
        (aten.argmax.default, last_of_the_largest),
    ),
    "a sign": (
        lambda x: torch.linalg.eigh(x @ x.T)[1][:, 0],
        lambda: torch.randn(4, 8),
        (aten.select.int, lambda *args: aten.neg.default(aten.select.int(*args))),
    ),
    "an order": (
        lambda x: x.topk(3, sorted=False)[0].sin(),
        lambda: torch.randn(4, 8),
        (aten.sin.default, lambda x: aten.sin.default(aten.flip.default(x, [1]))),
    ),
    "random numbers": (
        lambda x: x + torch.rand_like(x),
        lambda: torch.randn(4, 8),
        (aten.rand_like.default, lambda x: aten.rsub.Scalar(aten.rand_like.default(x), 1)),
    ),
    "uninitialized memory": (
        lambda x: x + torch.empty_like(x).sin(),
        lambda: torch.randn(4, 8),
        (aten.add.Tensor, lambda x, y: aten.add.Tensor(x, 1e20)),
    ),
    "cancellation": (
        lambda x: x + 1000.1 - 1000.1,
        lambda: torch.randn(4, 8) / 10,
        (aten.sub.Tensor, lambda x, y: aten.sub.Tensor(aten.mul.Tensor(x, 1 + 2e-7), y)),
    ),
}


@pytest.mark.parametrize("name", FREEDOMS)
def test_what_a_right_compiler_may_do_is_no_hazard(name, telemetry, add_pass):
    function, make_input, rewrite = FREEDOMS[name]
    x = make_input()
    add_pass(replacing(*rewrite))
    module = compile_model(Only(function), x)
    assert not torch.equal(module(x), function(x))
    assert telemetry.only.hazards == ()
    assert name == "cancellation" or telemetry.only.verification.result == "not_compared"


def test_a_tie_or_a_random_output_excuses_no_other(telemetry, add_pass):
    add_pass(replacing(aten.argmax.default, aten.argmin.default))
    x = torch.randn(64, 8)
    x[0] = 0
    compile_model(Only(lambda x: (x.argmax(1), torch.rand_like(x))), x)
    (hazard,) = telemetry.only.hazards
    assert "output 0 is wrong" in hazard.detail


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_the_same_until_it_is_wrong(dtype, telemetry, add_pass):
    layers = [nn.Sequential(nn.Linear(32, 32), nn.SiLU(), nn.LayerNorm(32)) for _ in range(4)]
    model, x = nn.Sequential(*layers, nn.Tanh()).eval().to(dtype), torch.randn(8, 32).to(dtype)
    assert not torch.equal(compile_model(model, x)(x), model(x))
    add_pass(replacing(aten.tanh.default, aten.sigmoid.default))
    compile_model(model, x)
    assert [each.verification.result for each in telemetry.compilations] == ["same", "differs"]


@pytest.mark.parametrize(
    ("expected", "actual", "differs"),
    [
        ([torch.nan, torch.inf, 1.0], [torch.nan, torch.inf, 1.00001], False),
        ([1.0, 1e-9, -1.0], [1.0, 1e-5, -1.0], False),
        ([1.0, 2.0], [1.0, torch.nan], True),
        ([torch.inf], [-torch.inf], True),
        ([-3e38, 0.5, 0.25], [-3e38, 0.5, 0.5], True),
        ([1e-8, 2e-8], [2e-8, 1e-8], True),
        ([2**60], [2**60 + 1], True),
        ([1.0, 1.0], [[1.0, 1.0]], True),
    ],
)
def test_the_tolerance(expected, actual, differs):
    gap = tolerance.gap(torch.tensor(expected), torch.tensor(actual), 1e-4)
    assert bool(gap.elements) == differs


def test_an_answer_of_nothing_but_nans_is_not_called_the_same(compiled):
    result = compiled(lambda x: x.log().sin(), -torch.ones(4)).verification
    assert (result.result, result.detail) == (
        "not_compared",
        "The value of output 0 is NaN throughout.",
    )


def test_shapes_get_seeded_inputs_that_the_model_can_take(telemetry, add_pass):
    class Table(nn.Module):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(1, 8)

        def forward(self, x, index):
            return (x.log() + self.table(index)).tanh()

    add_pass(replacing(aten.tanh.default, aten.sigmoid.default))
    model = Table()
    for _ in range(2):
        ranged = torch_tensorrt.Input(min_shape=(2, 8), opt_shape=(4, 8), max_shape=(8, 8))
        compile_model(model, ranged, torch_tensorrt.Input((8, 1), dtype=torch.int64))
    first, second = (each.hazards[0].detail for each in telemetry.compilations)
    assert first == second


def test_the_users_state_random_numbers_and_results_stay_as_they_were(compiled, monkeypatch):
    class Noisy(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.weight = nn.BatchNorm1d(8), nn.Parameter(torch.ones(8))

        def forward(self, x):
            x += self.weight.clone().mul_(2)
            return nn.functional.dropout(self.norm(x) + torch.randn_like(x))

    def everything(verify):
        monkeypatch.setenv("TRT_OTEL_VERIFY", verify)
        torch.manual_seed(1)
        torch._dynamo.reset()
        model, x = Noisy(), torch.randn(4, 8)
        compiled(model, x)
        return x, model.state_dict(), torch.rand(4), torch.is_grad_enabled()

    without = everything("0")
    torch.testing.assert_close(everything("1"), without, atol=0, rtol=0)


def test_a_graph_that_raises_inside_a_block_leaves_it(telemetry):
    def function(x, index):
        with torch.autocast("cpu"), sdpa_kernel(SDPBackend.MATH):
            return torch.vmap(lambda row: row[index])(x @ x.T)

    with pytest.raises(IndexError):
        torch_compile(function)(torch.randn(4, 4), torch.tensor([9]))
    assert "The original graph raised IndexError" in telemetry.only.verification.detail
    assert torch.backends.cuda.flash_sdp_enabled()
    torch.autocast_increment_nesting()
    assert torch.autocast_decrement_nesting() == 0


def test_a_coarse_output_or_a_nan_in_an_input_excuses_no_other(telemetry, add_pass):
    add_pass(replacing(aten.tanh.default, aten.sigmoid.default))
    model = Only(lambda x: (x.nan_to_num().tanh() + 100, x.nan_to_num().bfloat16().sin().float()))
    compile_model(model, torch.full((8,), torch.nan))
    assert telemetry.only.verification == trt_otel.Verification(result="differs")


def test_inputs_that_torch_merges_are_not_compared(telemetry):
    base = torch.zeros(8)
    function = torch_compile(lambda x, y: x.add_(1) * 2 + y, use_distributed_mode_trace=True)
    function(base[:4], base[2:6])
    assert (telemetry.only.hazards, telemetry.only.verification.result) == ((), "not_compared")


CALLS = []


@torch.library.custom_op("answers::counted", mutates_args=())
def counted(x: torch.Tensor) -> torch.Tensor:
    CALLS.append(1)
    return x + 1


counted.register_fake(torch.empty_like)


def test_a_custom_operator_is_not_run(telemetry):
    compile_model(Only(lambda x: counted(x).sin()))
    result = telemetry.only.verification
    assert (result.result, "answers.counted" in result.detail, CALLS) == ("not_compared", True, [])


@pytest.mark.parametrize(
    ("limit", "said"), [("1", "take 3 MB, and TRT_OTEL_MAX_VERIFY_MB allows 1"), ("x", "not valid")]
)
def test_a_model_past_the_limit_is_not_compared(limit, said, telemetry, monkeypatch, caplog):
    monkeypatch.setenv("TRT_OTEL_MAX_VERIFY_MB", limit)
    compile_model(nn.Linear(512, 512), torch.randn(4, 512))
    result = telemetry.only.verification
    assert (result.result, said in result.detail, said in caplog.text) == (
        "not_compared",
        True,
        True,
    )


def test_a_fault_in_the_comparison_keeps_the_known_hazards(telemetry, faults, monkeypatch):
    monkeypatch.setattr(tolerance, "gap", lambda *_: 1 / 0)
    cases.counter_in_a_buffer()
    assert (faults, telemetry.only.verification.result) == (["verify"], "not_compared")
    assert [hazard.confirmed for hazard in telemetry.only.hazards] == [False]


def test_nothing_is_run_unless_asked(telemetry, monkeypatch):
    monkeypatch.delenv("TRT_OTEL_VERIFY")
    compile_model(Only(torch.sin))
    assert (telemetry.only.verification, telemetry.spans("torchtrt.verify")) == (None, [])


class Varied(nn.Module):
    def forward(self, x, pair, *, scale):
        with torch.no_grad():
            x = x * scale
        x = torch.cond(x.sum() > 0, lambda x: x.sin(), lambda x: x.cos(), (x,))
        x = checkpoint(torch.tanh, x, use_reentrant=False)
        return {"sum": x + pair[0], "rest": (pair[1].tanh(), x.shape[0] * x)}


def test_branches_keywords_containers_and_dynamic_sizes(telemetry):
    def inputs(rows):
        return (torch.randn(rows, 8), [torch.randn(8), torch.randn(3)]), {"scale": torch.rand(8)}

    shapes = {"x": {0: torch.export.Dim("rows", max=16)}, "pair": [None, None], "scale": None}
    program = torch.export.export(Varied(), *inputs(4), dynamic_shapes=shapes)
    args, kwargs = inputs(6)
    torch_tensorrt.dynamo.compile(program, arg_inputs=args, kwarg_inputs=kwargs, min_block_size=1)
    with torch.inference_mode():
        args, kwargs = inputs(6)
        torch._dynamo.mark_dynamic(args[0], 0)
        torch.compile(Varied(), backend="tensorrt")(*args, **kwargs)
    assert [each.verification.result for each in telemetry.compilations] == ["same", "same"]


def test_the_other_ways_into_the_compiler(telemetry):
    model, x = nn.Linear(8, 8), torch.randn(4, 8)
    torch_tensorrt.convert_method_to_trt_engine(model, arg_inputs=[x], ir="dynamo")
    torch_tensorrt.MutableTorchTensorRTModule(model, min_block_size=1)(x)
    compile_model(model, x, require_full_compilation=True)
    compile_model(model, x, use_fast_partitioner=False)
    compile_model(model, x, min_block_size=50)
    assert [each.verification.result for each in telemetry.compilations] == ["same"] * 5


@pytest.mark.skipif(RELEASE < (2, 12), reason="it takes no complex input")
def test_complex_numbers_are_followed_through_their_lowering(telemetry, add_pass):
    model, x = Only(lambda x: x * x), torch.randn(4, dtype=torch.complex64)
    compile_model(model, x)
    add_pass(replacing(aten.mul.Tensor, aten.add.Tensor))
    compile_model(model, x)
    same, wrong = telemetry.compilations
    assert (same.verification.result, wrong.hazards[0].key) == ("same", "outputs_differ.my_pass")
