"""The known causes are found from the graphs alone."""

import logging
from unittest import mock

import pytest
import torch
import torch_tensorrt
from torch import nn
from torch.nn.functional import scaled_dot_product_attention
from torch_tensorrt.dynamo.backend import backends
from torch_tensorrt.dynamo.lowering.passes import _aten_lowering_pass as lowering

from tests.answers import cases
from tests.answers.cases import CASES, CONTROLS, thrice
from tests.compiler import RELEASE
from tests.compiler.cases import Only
from tests.compiler.models import compile_model, line_of, torch_compile
from trt_otel import ModelRun
from trt_otel.analysis.hazards import writes
from trt_otel.compare import gate, measuring
from trt_otel.hooks.hook import fit
from trt_otel.storage.baseline import Baseline

pytestmark = pytest.mark.usefixtures("no_build")


def run_of(telemetry):
    run = ModelRun.of(telemetry.compilations)
    telemetry.compilations.clear()
    torch._dynamo.reset()
    assert run.hazards_watched
    return run


def agree(results):
    try:
        torch.testing.assert_close(*results, atol=1e-2, rtol=1e-2)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize("name", CASES)
def test_a_hazard_is_reported_if_and_only_if_the_answer_is_wrong(name, telemetry):
    run, cause, since = CASES[name]
    is_right = agree(run())
    hazards = run_of(telemetry).hazards
    assert is_right == (since > RELEASE) == (not hazards)
    if hazards:
        (hazard,) = hazards
        place = f"{cases.__file__}:{line_of(run, '# here')}"
        assert (hazard.cause, hazard.location, hazard.confirmed) == (cause, place, False)
        assert f"`{hazard.step}`" in hazard.detail
        assert "trt-otel explain" in hazard.remedy
    assert agree(run(fixed=True))
    assert run_of(telemetry).hazards == []


@pytest.mark.parametrize("name", CONTROLS)
def test_a_control_is_silent(name, telemetry):
    assert agree(CONTROLS[name]())
    assert run_of(telemetry).hazards == []


def test_a_mask_that_is_causal_this_time_is_still_a_hazard(telemetry, monkeypatch):
    monkeypatch.setenv("TRT_OTEL_VERIFY", "1")

    def attend(query, mask):
        return scaled_dot_product_attention(query, query, query, mask)

    mask = torch.full((2, 2, 16, 16), -torch.inf).triu(1)
    assert agree(thrice(torch_compile(attend), attend, torch.randn(2, 2, 16, 16), mask))
    (hazard,) = telemetry.only.hazards
    assert (hazard.key, hazard.confirmed) == ("attention_mask_changed.replaced", False)
    assert telemetry.only.verification.result == "same"


def test_a_release_that_fixes_its_passes_goes_quiet(telemetry, monkeypatch):
    passes = lowering.ATEN_POST_LOWERING_PASSES
    harmless = [each for each in passes.passes if "force_causal" not in each.__name__]
    monkeypatch.setattr(passes, "passes", harmless)
    assert agree(cases.padding_mask())
    assert run_of(telemetry).hazards == []

    def writes_back(gm, *args, **kwargs):
        compiled = compile_module(gm, *args, **kwargs)
        (steps, _), graph = compiled.graph.find_nodes(op="placeholder"), compiled.graph
        with graph.inserting_before(graph.output_node()):
            graph.call_function(torch.ops.aten.add_.Tensor, (steps, 1))
        compiled.recompile()
        return compiled

    compile_module = backends.compile_module
    with mock.patch.object(backends, "compile_module", writes_back):
        assert agree(cases.counter_in_a_buffer())
    assert run_of(telemetry).hazards == []


def test_a_pass_of_the_users_that_drops_a_mask_is_named(telemetry, monkeypatch):
    def forget_the_mask(gm, settings):
        for node in list(gm.graph.nodes):
            if "attention" in str(node.target):
                with gm.graph.inserting_after(node):
                    plain = gm.graph.call_function(node.target, node.args[:3])
                plain.meta = node.meta
                node.replace_all_uses_with(plain)
                gm.graph.erase_node(node)
        return gm

    passes = lowering.ATEN_PRE_LOWERING_PASSES
    monkeypatch.setattr(passes, "passes", [forget_the_mask, *passes.passes])
    model = Only(lambda x: scaled_dot_product_attention(x, x, x, x))
    compile_model(model, torch.randn(2, 2, 16, 16))
    (hazard,) = telemetry.only.hazards
    assert (hazard.cause, hazard.step) == ("attention_mask_changed", "forget_the_mask")


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Module()
        self.layer.register_buffer("keys", torch.zeros(1, 2, 8, 4))

    def forward(self, x, position):
        self.layer.keys.index_copy_(2, position, x)
        return (self.layer.keys.sum(2),)


@pytest.mark.skipif(RELEASE < (2, 14), reason="no engine updates a cache")
@pytest.mark.parametrize("how", ["built", "not built", "dry run"])
@pytest.mark.parametrize("frontend", ["export", "torch_compile"])
def test_a_cache_that_an_engine_updates_is_no_hazard(frontend, how, telemetry, monkeypatch):
    monkeypatch.setenv("TRT_OTEL_VERIFY", "1")
    monkeypatch.setattr("trt_otel.nogpu.engines._wants_builds", lambda: how == "built")
    x, dryrun, eager = torch.ones(1, 2, 1, 4), how == "dry run", Cache()
    if frontend == "export":
        compiled = compile_model(Cache(), x, torch.tensor([0]), dryrun=dryrun)
    else:
        compiled = torch_compile(Cache(), dryrun=dryrun)
    results = [[each(x, torch.tensor([i])) for i in range(3)] for each in (compiled, eager)]
    assert dryrun or agree(results)
    assert (telemetry.only.hazards, telemetry.only.verification.result) == ((), "same")


def test_every_way_to_write_is_seen(telemetry):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm = nn.BatchNorm1d(4).train()
            self.table = nn.Embedding(2, 3, max_norm=1.0).requires_grad_(False)

        def forward(self, a, b, c, d, e, f, untouched):
            a[0] = 1.0
            torch.add(untouched, 1, out=b)
            nn.functional.leaky_relu(c, 0.1, True)
            torch.ops.aten.mul_(d.t(), 2)
            torch._foreach_add_([e], 1.0)
            with torch.no_grad():
                f.unbind()[1].zero_()
            return self.norm(untouched) + self.table(untouched.gt(0).long()).sum(2)

    expected = {*"abcdef", "running_mean", "running_var", "num_batches_tracked", "weight"}
    inputs = [torch.randn(2, 4) for _ in range(7)]
    program = torch.export.export(Block(), tuple(inputs))
    torch_tensorrt.dynamo.compile(program, inputs, dryrun=True)
    assert {hazard.subject for hazard in run_of(telemetry).hazards} == expected
    with torch.no_grad():
        torch_compile(Block(), dryrun=True)(*inputs)
    assert {hazard.subject for hazard in run_of(telemetry).hazards} == expected


def test_a_graph_that_the_backend_gave_up_on_has_the_hazards_of_what_it_returns(
    telemetry, monkeypatch
):
    monkeypatch.setenv("TRT_OTEL_VERIFY", "1")
    with mock.patch.object(backends, "compile_module", side_effect=RuntimeError("no engine")):
        assert not agree(cases.counter_in_a_buffer())
        (hazard,) = run_of(telemetry).hazards
        assert (hazard.cause, hazard.confirmed) == ("state_update_dropped", True)
        # 2.11 falls back to the lowered graph, and later releases to Dynamo's.
        assert agree(cases.padding_mask()) == (RELEASE > (2, 11)) == (not run_of(telemetry).hazards)


def test_a_frame_that_runs_eagerly_after_an_error_has_no_hazard(telemetry):
    with (
        torch._dynamo.config.patch(suppress_errors=True),
        mock.patch.object(backends, "compile_module", side_effect=ValueError("no engine")),
    ):
        assert agree(cases.counter_in_a_buffer())
    assert run_of(telemetry).hazards == []


def test_an_update_through_a_view_is_seen_in_a_program_that_was_loaded(telemetry, tmp_path):
    def first_row(x):
        x[0] += 1
        return x.sin()

    torch.export.save(torch.export.export(Only(first_row), (torch.ones(2, 4),)), tmp_path / "a.pt2")
    torch_tensorrt.dynamo.compile(torch.export.load(tmp_path / "a.pt2"), [torch.ones(2, 4)])
    assert [hazard.key for hazard in telemetry.only.hazards] == ["state_update_dropped.x"]


def test_a_serialized_engine_loses_an_update_too(telemetry):
    model = Only(lambda x: x.add_(1).sin())
    torch_tensorrt.convert_method_to_trt_engine(model, arg_inputs=[torch.ones(4)], ir="dynamo")
    assert [hazard.key for hazard in telemetry.only.hazards] == ["state_update_dropped.x"]


def test_a_key_of_the_users_is_not_recorded(telemetry):
    def function(sessions):
        for state in sessions.values():
            state.add_(1)
        return state.sin()

    torch_compile(function)({"alice@example.com": torch.ones(4)})
    (hazard,) = telemetry.only.hazards
    assert (hazard.subject, "alice" in repr(hazard)) == ("sessions", False)


def test_it_is_an_event_a_count_and_one_warning(telemetry, caplog):
    for _ in range(2):
        torch._dynamo.reset()
        cases.counter_in_a_buffer()
    span = telemetry.spans("torchtrt.compile")[0]
    (event,) = span.events
    assert (event.name, event.attributes["torchtrt.hazard.confirmed"]) == ("torchtrt.hazard", False)
    assert span.attributes["torchtrt.hazard.has.state_update_dropped"] is True
    assert span.attributes["torchtrt.outcome"] == "full"
    counted = telemetry.counts("torchtrt.hazards", "torchtrt.model.name", "torchtrt.hazard.cause")
    assert counted == {"Counter.state_update_dropped": 2}
    (warning,) = (r for r in caplog.records if (r.name, r.levelno) == ("trt_otel", logging.WARNING))
    assert telemetry.compilations[0].hazards[0].location in warning.getMessage()


@pytest.mark.parametrize("trouble", ["fault", "unfit hook"])
def test_a_search_that_failed_does_not_pass_the_gate(trouble, telemetry, faults, monkeypatch):
    if trouble == "fault":
        monkeypatch.setattr(writes, "updates", lambda *_: 1 / 0)
    else:
        monkeypatch.setattr(fit, "unfit", {"passes"})
    compile_model(Only(torch.sin))
    assert (telemetry.only.outcome, telemetry.only.hazards_watched) == ("full", False)
    with pytest.raises(measuring.UndecidableError, match="search for hazards"):
        gate.judge([ModelRun.of(telemetry.compilations)], Baseline(), "command")
