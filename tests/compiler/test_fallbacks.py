"""What is said about each fallback, beyond its reason and count."""

import cProfile
import dataclasses
import logging
import sys
from pathlib import Path

import pytest
import torch
from torch_tensorrt.dynamo.conversion._ConverterRegistry import (
    DYNAMO_ATEN_CONVERTERS,
    DYNAMO_CONVERTERS,
    ConverterSupport,
)

from tests.compiler import RELEASE, RTX, models
from tests.compiler.cases import CASES, Only, between, halve
from tests.compiler.models import Gamma, compile_case, compile_model, line_of, torch_compile
from tests.support import counts
from trt_otel.nogpu import mode

pytestmark = pytest.mark.usefixtures("no_build")
from_2_15 = pytest.mark.skipif(RELEASE < (2, 15), reason="the check is new in 2.15")


class Outer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList([torch.nn.ReLU(), Gamma()])

    def forward(self, x):
        return self.blocks[1](self.blocks[0](x))


@pytest.mark.parametrize("frontend", ["export", "torch_compile"])
def test_a_fallback_has_its_inputs_module_and_line(frontend, telemetry):
    x = torch.randn(3, 5, dtype=torch.float16)
    compile_model(Outer(), x) if frontend == "export" else torch_compile(Outer())(x)
    (event,) = telemetry.span().events
    assert event.name == "torchtrt.fallback"
    assert event.attributes["torchtrt.input.dtypes"] == ("float16",)
    assert event.attributes["torchtrt.input.shapes"] == ("[3, 5]",)
    assert event.attributes["torchtrt.module.path"] == "blocks.1"
    assert event.attributes["code.file.path"] == models.__file__
    assert event.attributes["code.line.number"] == line_of(Gamma, "the cut")


def test_a_model_made_only_of_torchs_modules_points_at_the_compile_call(telemetry):
    model = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.AvgPool2d(2, ceil_mode=True))
    compile_model(model, torch.randn(1, 2, 5, 5))
    (fallback,) = telemetry.only.fallbacks
    assert (fallback.file, fallback.module_path) == (models.__file__, "1")
    assert fallback.line == line_of(compile_model, "torch_tensorrt.compile")


def test_torch_compile_gives_the_line_of_a_decomposed_call(telemetry):
    def spectrum(x):
        return torch.special.multigammaln(x.exp() + 2, 2).sin()  # Decomposes into lgamma.

    torch_compile(spectrum)(models.example())
    fallback = next(f for f in telemetry.only.fallbacks if f.reason == "no_converter")
    assert fallback.file == __file__
    assert fallback.line - spectrum.__code__.co_firstlineno == 1
    assert telemetry.only.model_name == "spectrum"


@torch.library.custom_op("field::bump_", mutates_args=("x",))
def bump(x: torch.Tensor) -> None:
    x.add_(1)


def test_a_mutating_custom_operator_goes_by_its_own_name(telemetry):
    def body(x):
        y = x.relu().sin()
        bump(y)
        return y.cos()

    compile_model(Only(body))
    assert "no_converter.torch.ops.field.bump_.default" in counts(telemetry.only)
    assert not any("auto_functionalized" in f.key + f.detail for f in telemetry.only.fallbacks)


def test_cond_names_the_operator_in_its_branch_and_getitem_its_parent(telemetry):
    compile_case(CASES["cond_with_unsupported_branch"]())
    cond, getitem = telemetry.only.fallbacks
    assert "torch.ops.aten.lgamma.default" in cond.detail
    assert getitem.detail == "torch.ops.higher_order.cond"


def test_an_exclusion_by_target(telemetry):
    compile_case(between(torch.sigmoid, torch_executed_ops={torch.ops.aten.sigmoid.default}))
    assert counts(telemetry.only) == {"excluded_op.torch.ops.aten.sigmoid.default": 1}
    assert telemetry.only.unmatched_exclusions == ()


def test_exclusions_that_match_nothing_get_the_spelling_that_does(telemetry, caplog):
    case = CASES["executed_ops_no_match"]()
    compile_case(case, torch_executed_ops={*case.settings["torch_executed_ops"], "nonsense"})
    found = {u.entry: u.suggestions for u in telemetry.only.unmatched_exclusions}
    assert found["aten.sigmoid.default"] == ("torch.ops.aten.sigmoid.default",)
    assert found["torch.ops.aten.exp"] == ("torch.ops.aten.exp.default",)
    assert "torch.ops.aten._softmax.default" in found["torch.ops.aten.log_softmax.int"]
    assert found["nonsense"] == ()
    assert "'torch.ops.aten.exp' in torch_executed_ops matched no node; use " in caplog.text

    suggested = {name for names in found.values() for name in names}
    compile_case(case, torch_executed_ops=suggested)
    assert {fallback.operator for fallback in telemetry.compilations[1].fallbacks} == suggested


def test_the_summary_has_each_operator_its_count_and_its_reasons(telemetry, caplog):
    with caplog.at_level(logging.INFO, "trt_otel"):
        compile_case(CASES["same_op_two_reasons"]())
    (summary,) = [record.getMessage() for record in caplog.records if record.name == "trt_otel"]
    assert summary.startswith("Between [no-GPU mode]: 3 of ")
    assert summary.endswith(
        "beside 2 TensorRT engines: torch.ops.aten.as_strided.default x3 "
        "(dynamic_shape x2, converter_rejected x1: zero_output_validator)"
    )


@pytest.fixture
def register(monkeypatch):
    def converter_for_halve(*_):
        raise AssertionError("nothing is built here")

    def add(**fields):
        entry = [ConverterSupport(converter_for_halve, **fields)]
        monkeypatch.setitem(DYNAMO_ATEN_CONVERTERS, torch.ops.field.halve.default, entry)

    return add


def test_a_users_own_validator_is_named_with_its_condition(telemetry, register):
    def only_vectors(node, settings):
        if node.meta["val"].ndim > 1:
            return False
        return bool(settings)

    register(capability_validator=only_vectors)
    compile_model(Only(halve))  # Skipped whole, so the validator is asked just once.
    (fallback,) = telemetry.only.fallbacks
    assert (fallback.reason, fallback.detail) == ("converter_rejected", "only_vectors")
    assert "`node.meta['val'].ndim > 1`" in fallback.remedy
    assert f"{__file__}:{line_of(only_vectors, 'return False')}" in fallback.remedy


def test_a_users_profiler_is_not_displaced(telemetry):
    with cProfile.Profile() as profile:
        before = sys.getprofile()
        compile_case(CASES["validator_pool_argument"]())
        assert sys.getprofile() is before
    seen = {getattr(entry.code, "co_name", "") for entry in profile.getstats()}
    assert {"avg_pool_param_validator", "dryrun_stats_display"} <= seen
    assert telemetry.only.fallbacks[0].detail == "avg_pool_param_validator"


def test_a_debugger_or_coverage_tracer_is_not_displaced(telemetry):
    seen = set()

    def tracer(frame, event, argument):
        seen.add(frame.f_code.co_name)

    previous = sys.gettrace()
    sys.settrace(tracer)
    try:
        compile_case(CASES["validator_pool_argument"]())
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(previous)
    assert "avg_pool_param_validator" in seen
    assert sys.getprofile() is None


@from_2_15
def test_uint8(telemetry):
    compile_case(between(lambda x: (x.to(torch.uint8) + 1).float()))
    assert "uint8_tensor" in {fallback.reason for fallback in telemetry.only.fallbacks}


@from_2_15
def test_pytorch_plugin(telemetry, register):
    register(requires_pytorch_plugin=True)
    compile_case(between(halve, fallback_pytorch_plugin_ops=True))
    assert counts(telemetry.only) == {"pytorch_plugin.torch.ops.field.halve.default": 1}


@from_2_15
@pytest.mark.skipif(not RTX, reason="only the RTX flavour has the check")
def test_bfloat16_on_turing(telemetry, monkeypatch):
    monkeypatch.setattr(mode, "current", dataclasses.replace(mode.current, capability=(7, 5)))
    compile_case(between(lambda x: x.bfloat16().exp().float()))
    assert {fallback.reason for fallback in telemetry.only.fallbacks} == {"bf16_unsupported"}


@from_2_15
def test_a_reason_text_that_we_do_not_know_becomes_its_own_reason(telemetry, monkeypatch):
    from trt_otel.hooks import releases

    monkeypatch.delitem(releases.UPSTREAM_TEXTS, "tensor rank exceeds TensorRT limit")
    compile_case(CASES["rank_above_eight"]())
    assert {(f.reason, f.kind) for f in telemetry.only.fallbacks} == {
        ("tensor_rank_exceeds_tensorrt_limit", "refused")
    }


def test_a_node_that_torch_added_is_not_located_in_torch(telemetry):
    case = between(lambda x: x.lgamma().reshape(x.shape[0] * 2, -1), dynamic_axis=0)
    compile_case(case, min_block_size=50)
    assert "torch.ops.aten.sym_size.int" in {f.operator for f in telemetry.only.fallbacks}
    assert {Path(f.file).parent for f in telemetry.only.fallbacks} == {Path(__file__).parent}
    assert {fallback.module_path for fallback in telemetry.only.fallbacks} == {""}


def test_torch_compile_never_lends_a_fallback_the_line_of_a_namesake(telemetry):
    def body(x):
        x = (x * x * x).sin().cos().exp()  # in the engine
        x = x.lgamma()
        return torch.addcmul(x, x, x, value=2)  # Decomposes into as many stranded `mul` nodes.

    torch_compile(body, min_block_size=5)(models.example())
    (mul,) = [fallback for fallback in telemetry.only.fallbacks if ".mul." in fallback.operator]
    assert mul.line != line_of(body, "in the engine")


def test_dynamos_name_for_the_root_is_not_in_the_module_path(telemetry):
    torch_compile(torch.nn.Sequential(torch.nn.ReLU(), Gamma()))(models.example())
    assert telemetry.only.fallbacks[0].module_path == "1"


def test_an_exclusion_that_matched_an_earlier_graph_is_not_reported(telemetry):
    def body(x):
        x = x.sigmoid().sin()
        torch._dynamo.graph_break()
        return x.cos()

    torch_compile(body, torch_executed_ops={"torch.ops.aten.sigmoid.default"})(models.example())
    assert [each.unmatched_exclusions for each in telemetry.compilations] == [(), ()]


def test_a_validator_that_asks_about_its_input_has_no_branch(telemetry, register):
    def after_a_converted_node(node, settings):
        return node.args[0] in DYNAMO_CONVERTERS

    register(capability_validator=after_a_converted_node)
    compile_case(between(lambda x: halve(x.lgamma())))
    assert {f.detail for f in telemetry.only.fallbacks} == {"", "after_a_converted_node"}


class Cache(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("keys", torch.zeros(1, 2, 8, 4))

    def forward(self, x):
        self.keys[:, :, 1:3] = x
        return self.keys.sum(2) + 1


@pytest.mark.skipif(RELEASE < (2, 14), reason="mutated buffers are not lifted yet")
def test_a_key_value_cache_compiles_with_no_engine_to_alias_it(telemetry):
    compile_model(Cache(), torch.rand(1, 2, 2, 4))
    assert telemetry.only.outcome == "full"
