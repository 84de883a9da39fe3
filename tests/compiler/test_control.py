"""Forbidding and forcing fallback."""

import pytest
import torch
from torch_tensorrt.dynamo.conversion import impl

import trt_otel
from tests.compiler import RELEASE, RTX
from tests.compiler.cases import CASES, Only, between
from tests.compiler.models import (
    LGAMMA,
    Chain,
    Gamma,
    compile_case,
    compile_model,
    convolution,
    engines_in,
    example,
    line_of,
    torch_compile,
)
from tests.support import cli, counts, pairs
from trt_otel import FallbackError
from trt_otel.control import policy
from trt_otel.storage import baseline

both_partitioners = pytest.mark.parametrize("fast", [True, False], ids=["fast", "global"])
both_frontends = pytest.mark.parametrize("frontend", ["export", "torch_compile"])


def compile_and_run(frontend, model, x, **settings):
    if frontend == "export":
        return compile_model(model, x, **settings)(x)
    return torch_compile(model, **settings)(x)


@pytest.fixture
def forbidden(telemetry):
    assert trt_otel.set_fallback_allowed(False) is True
    return telemetry


@both_partitioners
@both_frontends
def test_forbidden_fallback_raises_before_any_engine_is_built(frontend, fast, forbidden):
    with pytest.raises(FallbackError) as raised:
        compile_and_run(frontend, Gamma(), example(), use_fast_partitioner=fast)
    assert "torch.ops.aten.lgamma.default x1: no_converter at " in str(raised.value)
    assert f"models.py:{line_of(Gamma, 'the cut')}" in str(raised.value)
    assert [fallback.key for fallback in raised.value.fallbacks] == [LGAMMA]
    assert forbidden.spans("torchtrt.convert") == []
    assert forbidden.only.failure.category == "fallback_forbidden"
    assert pairs(forbidden.span()) == {LGAMMA: 1}


def test_it_gets_past_suppress_errors(forbidden):
    with torch._dynamo.config.patch(suppress_errors=True), pytest.raises(FallbackError):
        torch_compile(Gamma())(example())


@pytest.mark.parametrize("name", ["random_ops", "graph_too_small", "nothing_supported"])
def test_what_require_full_compilation_lets_through(name, forbidden):
    with pytest.raises(FallbackError):
        compile_case(CASES[name]())


def test_a_build_failure_that_would_be_swallowed_is_raised(forbidden):
    with pytest.raises(FallbackError, match="compile_failed") as raised:
        torch_compile(convolution(), workspace_size=1)(torch.randn(1, 3, 32, 32))
    assert isinstance(raised.value.__cause__, RuntimeError | AssertionError)
    assert (forbidden.only.failure.category, forbidden.only.failure.swallowed) == ("build", False)


def test_requested_fallback_and_its_collateral_are_allowed(forbidden, no_build):
    case = between(lambda x: sum(x.topk(2)).exp().neg().abs().sqrt(), min_block_size=5)
    compile_case(case, torch_executed_ops={"torch.ops.aten.topk.default"})
    reasons = {fallback.reason for fallback in forbidden.only.fallbacks}
    assert reasons == {"excluded_op", "parent_fallback", "block_too_small"}


def test_the_variable_wins_over_the_setter(forbidden, no_build, monkeypatch):
    monkeypatch.setenv("TRT_OTEL_FALLBACK", " Yes ")
    compile_model(Gamma())
    trt_otel.set_fallback_allowed(True)
    monkeypatch.setenv("TRT_OTEL_FALLBACK", "0")
    with pytest.raises(FallbackError):
        compile_model(Gamma())


@both_partitioners
@both_frontends
def test_forced_engines_stay_in_pytorch(frontend, fast, telemetry, monkeypatch):
    monkeypatch.setenv("TRT_OTEL_FORCE_FALLBACK", " 1, 3 - 999999999999")
    x = example()
    output = compile_and_run(frontend, Chain(4), x, use_fast_partitioner=fast)
    torch.testing.assert_close(output, Chain(4)(x))
    result = telemetry.only
    assert sorted(engine.id for engine in result.engines) == [0, 2]
    assert all(engine.size_bytes for engine in result.engines)
    assert [engine.id for engine in result.forced_engines] == [1, 3]
    assert counts(result) == {LGAMMA: 3} | {
        f"forced.torch.ops.aten.{name}": 1
        for name in ("sigmoid.default", "add.Tensor", "sin.default", "cos.default")
    }
    assert len(telemetry.spans("torchtrt.build")) == 2
    spans = telemetry.spans("torchtrt.engine")
    assert sorted(span.attributes["torchtrt.engine.id"] for span in spans) == [0, 1, 2, 3]


def test_ids_count_through_the_process(telemetry, no_build, monkeypatch, caplog):
    monkeypatch.setenv("TRT_OTEL_FORCE_FALLBACK", "0,2-3,6-8")
    modules = [compile_model(Gamma()) for _ in range(3)]
    assert [len(engines_in(module)) for module in modules] == [1, 0, 2]
    assert [c.outcome for c in telemetry.compilations] == ["partial", "none", "partial"]
    policy.report_unused_ids()
    assert "TRT_OTEL_FORCE_FALLBACK names 6-8, which never came up" in caplog.text


def test_forcing_a_required_full_compilation(forbidden, monkeypatch):
    monkeypatch.setenv("TRT_OTEL_FORCE_FALLBACK", "0")
    case = CASES["full_compilation_passes"]()
    compiled = compile_case(case)
    assert engines_in(compiled) == []
    torch.testing.assert_close(compiled(*case.inputs), case.model(*case.inputs))
    assert forbidden.only.settings["require_full_compilation"] == "True"


@pytest.mark.skipif(RTX, reason="only the standard builder needs a GPU")
def test_check_works_with_the_standard_flavour(tmp_path):
    torch.export.save(torch.export.export(Gamma(), (example(),)), tmp_path / "gamma.pt2")
    result = cli("check", "gamma.pt2", "--set", "min_block_size=1", "--update", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    (allowed,) = baseline.read(tmp_path / "trt-otel-baseline.json").models["Gamma"]
    assert (allowed.engines, allowed.fallbacks) == (2, {LGAMMA: 1})


@both_partitioners
@both_frontends
def test_a_forced_engine_keeps_its_folded_constants(
    frontend, fast, telemetry, no_build, monkeypatch
):
    monkeypatch.setenv("TRT_OTEL_FORCE_FALLBACK", "0")
    model, x = Only(lambda x: (x.abs() + torch.arange(8) + 1).lgamma().sin()), example()
    output = compile_and_run(frontend, model, x, use_fast_partitioner=fast)
    torch.testing.assert_close(output, model(x))
    assert len(telemetry.only.forced_engines) == 1


def test_an_error_that_only_dynamo_swallows(telemetry, monkeypatch):
    def broken(*args, **kwargs):
        raise ValueError("the backend does not catch this type")

    monkeypatch.setattr(impl.unary, "sin", broken)
    with torch._dynamo.config.patch(suppress_errors=True):
        torch_compile(Gamma())(example())
        assert telemetry.fallback_counts() == {"compile_failed.graph": 6}
        torch._dynamo.reset()
        trt_otel.set_fallback_allowed(False)
        with pytest.raises(FallbackError, match="does not catch this type"):
            torch_compile(Only(torch.sin))(example())


def test_reaching_the_recompile_limit_is_forbidden_too(forbidden, no_build):
    compiled = torch_compile(Only(torch.sin))
    with torch._dynamo.config.patch(recompile_limit=1):
        compiled(torch.randn(2))
        with pytest.raises(FallbackError, match="recompile limit"):
            compiled(torch.randn(3))


def test_an_exclusion_does_not_excuse_a_graph_that_is_too_small_anyway(forbidden):
    model = Only(lambda x: (x.exp(), x.sin().cos()))
    with pytest.raises(FallbackError, match="graph_too_small"):
        compile_model(model, min_block_size=5, torch_executed_ops={torch.ops.aten.exp.default})


@pytest.mark.skipif(RELEASE < (2, 14), reason="complex graphs are lowered differently")
def test_an_excluded_operator_is_allowed_though_an_earlier_check_refuses_it(forbidden, no_build):
    excluded = {torch.ops.aten._fft_r2c.default, "torch.ops.aten.view_as_real.default"}
    compile_case(CASES["complex_dtype"](), torch_executed_ops=excluded)
    assert {fallback.reason for fallback in forbidden.only.fallbacks} == {"complex_dtype"}
