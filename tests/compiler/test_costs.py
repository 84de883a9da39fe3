"""The cost figures and the remedies, checked by doing what they say and compiling again."""

import itertools
import re
from pathlib import Path

import pytest
import torch
import torch_tensorrt

from tests.compiler.cases import CASES, Only, between
from tests.compiler.models import Gamma, compile_case, compile_model, example
from tests.support import counts

pytestmark = pytest.mark.usefixtures("no_build")
both_partitioners = pytest.mark.parametrize("fast", [True, False], ids=["fast", "global"])
F = torch.nn.functional


def boundaries(module):
    """Read from the compiled module, not from our records."""
    calls = [n for n in module.graph.nodes if n.op.startswith("call") and "getitem" not in n.name]
    in_engine = ["_run_on_acc" in str(node.target) for node in calls]
    return sum(a != b for a, b in itertools.pairwise(in_engine))


def strided(x):
    return x.as_strided((0, 2), (1, 1)).sum() + x.sum() + x.exp().sum()


def sqrt_of(x):
    return x.exp().sigmoid().neg().abs().sqrt()


# Each case's middle with its top-ranked operator taken out.
WITHOUT_THE_TOP = {
    "no_converter": ("lgamma", torch.exp),
    "custom_op": ("halve", torch.exp),
    "random_ops": ("rand_like", lambda x: x + x.exp() + torch.randn_like(x)),
    "cond_with_unsupported_branch": ("cond", lambda x: x * (x.sum() > 0)),
    "validator_pool_argument": ("avg_pool2d", lambda x: F.avg_pool2d(F.avg_pool2d(x, 2), 2)),
    "validator_cast_dtype": ("_to_copy", lambda x: x.half().float()),
    "getitem_after_refused_topk": ("topk", lambda x: sum(x.topk(40))),
    "dynamic_shape_converter": ("_cdist_forward", torch.exp),
    "same_op_two_reasons": ("as_strided", strided),
    "executed_ops_string": ("sigmoid", torch.exp),
    "stranded_by_min_block_size": ("digamma", lambda x: sqrt_of(x.lgamma())),
}


@both_partitioners
@pytest.mark.parametrize("name", WITHOUT_THE_TOP)
def test_taking_out_the_top_operator_removes_the_predicted_boundaries(name, fast, telemetry):
    if name.startswith("cond") and not fast:
        pytest.skip("torch.cond crashes the global partitioner")
    case = CASES[name]()
    before = compile_case(case, use_fast_partitioner=fast)
    top = telemetry.only.fallbacks[0]
    operator, case.model.middle = WITHOUT_THE_TOP[name]
    assert operator in top.operator
    after = compile_case(case, use_fast_partitioner=fast)
    assert top.key not in counts(telemetry.compilations[1])
    assert boundaries(before) - boundaries(after) == top.boundaries


@both_partitioners
def test_a_cut_with_two_causes_is_shared(fast, telemetry):
    before = compile_case(CASES["random_ops"](), use_fast_partitioner=fast)
    assert {(f.boundaries, f.shared_boundaries) for f in telemetry.only.fallbacks} == {
        (0, boundaries(before))
    }


def test_the_operator_with_more_cuts_comes_first(telemetry):
    compile_model(Only(lambda x: x.sin().digamma().sin().lgamma().sin().lgamma().sin()))
    ranked = [(f.operator.split(".")[3], f.boundaries) for f in telemetry.only.fallbacks]
    assert ranked == [("lgamma", 4), ("digamma", 2)]


def test_collateral_is_charged_to_its_cause(telemetry):
    compile_case(CASES["stranded_by_min_block_size"]())
    by_name = {fallback.operator.split(".")[3]: fallback for fallback in telemetry.only.fallbacks}
    assert by_name["relu"].caused_by == by_name["sin"].caused_by == (by_name["lgamma"].key,)
    assert by_name["cos"].caused_by == by_name["tanh"].caused_by == (by_name["digamma"].key,)
    assert by_name["lgamma"].stranded_nodes == by_name["digamma"].stranded_nodes == 2
    assert by_name["cos"].boundaries == by_name["cos"].boundary_bytes == 0


def test_bytes_are_counted_at_the_optimum_shape(telemetry):
    rows = torch.export.Dim("rows", min=2, max=64)
    program = torch.export.export(Gamma(), (example(),), dynamic_shapes=({0: rows},))
    given = torch_tensorrt.Input(min_shape=(2, 8), opt_shape=(32, 8), max_shape=(64, 8))
    torch_tensorrt.dynamo.compile(program, [given], min_block_size=1)
    assert telemetry.only.fallbacks[0].boundary_bytes == 2 * 32 * 8 * 4


def test_coverage_by_flops_differs_from_coverage_by_nodes(telemetry):
    model = torch.nn.Sequential(torch.nn.Linear(8, 256), Gamma()).eval()
    matmuls = {f"torch.ops.aten.{name}.default" for name in ("linear", "addmm", "mm")}
    compile_model(model, torch_executed_ops=matmuls)
    linear, elementwise = 2 * 4 * 8 * 256, 4 * 256
    assert telemetry.only.coverage > 0.6
    assert telemetry.only.flops_coverage == pytest.approx(
        5 * elementwise / (linear + 6 * elementwise), abs=0.04
    )


LAYERS = torch.nn.Sequential(torch.nn.Linear(8, 8), Only(lambda x: sqrt_of(x.lgamma())))
WITH_WEIGHTS = between(LAYERS, min_block_size=5)
SMALL_GRAPH = between(torch.lgamma, min_block_size=5)
SMALL_TUPLE = between(lambda x: sum(x.lgamma().exp().split(4, 1)).digamma(), min_block_size=5)


@both_partitioners
@pytest.mark.parametrize(
    "case",
    [
        CASES["stranded_by_min_block_size"](),
        CASES["graph_too_small"](),
        SMALL_GRAPH,
        SMALL_TUPLE,
        WITH_WEIGHTS,
    ],
)
def test_the_suggested_min_block_size_recovers_the_nodes(case, fast, telemetry):
    compile_case(case, use_fast_partitioner=fast)
    stranded = [f for f in telemetry.only.fallbacks if f.reason.endswith("_too_small")]
    sizes = {f.operator: int(re.search(r"min_block_size=(\d+)", f.remedy)[1]) for f in stranded}
    assert sizes
    for size in set(sizes.values()):
        compile_case(case, use_fast_partitioner=fast, min_block_size=size)
        left = {fallback.operator for fallback in telemetry.compilations[-1].fallbacks}
        assert not left & {operator for operator in sizes if sizes[operator] == size}


@pytest.mark.parametrize("name", ["dynamic_shape_converter", "same_op_two_reasons"])
def test_assuming_dynamic_shape_support_is_suggested_only_where_it_helps(name, telemetry):
    compile_case(CASES[name]())
    compile_case(CASES[name](), assume_dynamic_shape_support=True)
    before, after = telemetry.compilations
    others = {f.key for f in before.fallbacks if "assume_dynamic_shape_support" not in f.remedy}
    assert counts(after).keys() == others != counts(before).keys()


@pytest.mark.parametrize(
    ("name", "condition"),
    [
        ("validator_pool_argument", "ceil_mode is not False"),
        ("validator_cast_dtype", "kwargs['dtype']"),
        ("getitem_after_refused_topk", "k > 3840"),
    ],
)
def test_avoiding_the_validators_condition_removes_the_fallback(name, condition, telemetry):
    case = CASES[name]()
    compile_case(case)
    remedy = telemetry.only.fallbacks[0].condition
    file, line = re.search(r"\((torch_tensorrt/.*):(\d+)\)", remedy).groups()
    source = (Path(torch_tensorrt.__file__).parent.parent / file).read_text().splitlines()
    assert condition in remedy
    assert "return " in source[int(line) - 1]
    case.model.middle = WITHOUT_THE_TOP[name][1]
    compile_case(case)
    assert telemetry.compilations[1].outcome == "full"
