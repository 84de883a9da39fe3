"""The span tree, with the real converters and the real builder."""

import sys
import threading

import pytest
import torch
import torch_tensorrt
from torch_tensorrt.dynamo.conversion._TRTInterpreter import TRTInterpreter
from torch_tensorrt.dynamo.lowering.passes import _aten_lowering_pass as lowering

from tests.compiler.cases import Only
from tests.compiler.models import Gamma, compile_model, convolution, engines_in
from tests.support import Telemetry
from trt_otel.hooks.torch_tensorrt import builder
from trt_otel.runtime.session import session

IMAGE = torch.randn(1, 3, 8, 8)


def names(spans):
    return [span.name.removeprefix("torchtrt.") for span in spans]


def test_the_span_tree(telemetry):
    compiled = compile_model(Gamma())
    root = telemetry.span()
    assert [name for name in names(telemetry.children(root)) if name != "unlift"] == [
        *("export", "lower", "decompose", "lower", "support", "partition"),
        *("prepare", "engine", "prepare", "engine"),
    ]
    passes = telemetry.children(telemetry.spans("torchtrt.lower")[1])
    assert [span.attributes["torchtrt.step.name"] for span in passes] == [
        function.__name__ for function in lowering.ATEN_POST_LOWERING_PASSES.passes
    ]
    for id, (span, module) in enumerate(
        zip(telemetry.spans("torchtrt.engine"), engines_in(compiled), strict=True)
    ):
        assert names(telemetry.children(span))[:3] == ["convert", "build", "cleanup"]
        assert span.attributes["torchtrt.engine.id"] == id
        assert span.attributes["torchtrt.engine.node.count"] == (3, 2)[id]
        assert span.attributes["torchtrt.engine.size"] == len(module.serialized_engine)
        assert span.attributes["torchtrt.input.shapes"] == ("[4, 8]",)
        assert span.attributes["torchtrt.cache.result"] == "off"
    slowest = telemetry.spans("torchtrt.convert")[1].attributes
    assert set(slowest["torchtrt.convert.slowest.operators"]) == {
        "torch.ops.aten.cos.default",
        "torch.ops.aten.tanh.default",
    }
    for parent in telemetry.spans():
        for child in telemetry.children(parent):
            assert parent.start_time <= child.start_time <= child.end_time <= parent.end_time
    assert root.attributes["torchtrt.host.memory.peak"] > 100e6
    assert root.attributes["torchtrt.no_gpu"] is True
    assert root.attributes["torchtrt.torch_tensorrt.version"] == torch_tensorrt.__version__
    assert telemetry.only.settings == {"min_block_size": "1"}


def test_the_histograms_add_up_and_lead_to_the_trace(telemetry):
    compile_model(Gamma())
    points = telemetry.points("torchtrt.phase.duration")
    phases = {point.attributes["torchtrt.phase"]: point for point in points}
    assert {"export", "lower", "partition", "convert", "build", "unattributed"} <= phases.keys()
    trace_id = telemetry.span().context.trace_id
    assert [exemplar.trace_id for exemplar in phases["build"].exemplars] == [trace_id]
    (whole,) = telemetry.points("torchtrt.compile.duration")
    assert sum(point.sum for point in points) == pytest.approx(whole.sum)
    assert (whole.explicit_bounds[0], whole.explicit_bounds[-1]) == (0.1, 4 * 3600)


def test_tensorrts_own_phases_are_nested_in_the_build(telemetry):
    compile_model(convolution(), IMAGE)
    (outer,) = telemetry.children(telemetry.span("torchtrt.build"))
    assert outer.name == "torchtrt.build.building_engine"
    assert "build.building_engine_from_subgraph" in names(telemetry.children(outer))


def test_builder_phases_past_the_cap_are_counted(telemetry, monkeypatch):
    monkeypatch.setattr(builder, "_MOST_PHASES", 2)
    compile_model(convolution(), IMAGE)
    assert sum(name.startswith("build.") for name in names(telemetry.spans())) == 2
    assert telemetry.span("torchtrt.build").attributes["torchtrt.steps.omitted"] > 2


@pytest.fixture
def users_monitor(monkeypatch):
    """Set before instrumenting, where `Debugger` sets its own."""
    base = sys.modules["tensorrt"].IProgressMonitor

    class Monitor(base):
        def __init__(self):
            base.__init__(self)
            self.calls, self.go_on, self.on_start = [], True, lambda: None

        def phase_start(self, name, parent, steps):
            self.calls.append("start")
            self.on_start()

        def phase_finish(self, name):
            self.calls.append("finish")

        def step_complete(self, name, step):
            self.calls.append("step")
            return self.go_on

    monitor, populate = Monitor(), TRTInterpreter._populate_trt_builder_config

    def with_monitor(*args, **kwargs):
        config = populate(*args, **kwargs)
        config.progress_monitor = monitor
        return config

    monkeypatch.setattr(TRTInterpreter, "_populate_trt_builder_config", with_monitor)
    return monitor


def test_a_monitor_that_is_already_there_sees_everything_and_can_cancel(users_monitor):
    compile_model(convolution(), IMAGE)
    alone, users_monitor.calls = users_monitor.calls, []
    telemetry = Telemetry()
    compile_model(convolution(), IMAGE)
    assert users_monitor.calls == alone
    assert sum(name.startswith("build.") for name in names(telemetry.spans())) == alone.count(
        "start"
    )
    users_monitor.go_on = False
    with pytest.raises((RuntimeError, AssertionError)):
        compile_model(convolution(), IMAGE)


def test_a_fault_in_our_monitor_does_not_cancel_the_build(telemetry, faults, monkeypatch):
    monkeypatch.setattr(builder._Monitor, "_start", lambda *_: 1 / 0)
    compile_model(convolution(), IMAGE)
    assert telemetry.only.outcome == "full"
    assert set(faults) == {"builder_phases"}


def test_a_running_compile_shows_its_phase_to_another_thread(users_monitor):
    telemetry = Telemetry()
    seen = []

    def look():
        seen.append(
            telemetry.counts("torchtrt.compile.elapsed", "torchtrt.model.name", "torchtrt.phase")
        )

    def look_from_another_thread():
        thread = threading.Thread(target=look)
        thread.start()
        thread.join()

    users_monitor.on_start = look_from_another_thread
    compile_model(convolution(), IMAGE)
    look()
    assert 0 < seen[0]["Sequential.build"] < seen[-2]["Sequential.build"] < telemetry.only.seconds
    assert seen[-1] == {"Sequential.build": 0}
    assert session.running() == []


def test_a_cache_miss_and_then_a_hit(telemetry, tmp_path):
    for _ in range(2):
        compile_model(
            Only(lambda x: x.relu().sin()),
            immutable_weights=False,
            cache_built_engines=True,
            reuse_cached_engines=True,
            engine_cache_dir=str(tmp_path),
        )
    miss, hit = telemetry.spans("torchtrt.engine")
    assert [span.attributes["torchtrt.cache.result"] for span in (miss, hit)] == ["miss", "hit"]
    assert names(telemetry.children(miss))[0] == "cache"
    assert names(telemetry.children(hit)) == ["cache"]
    assert telemetry.counts("torchtrt.engines", "torchtrt.cache.result") == {"miss": 1, "hit": 1}


def test_a_dry_run_is_marked_and_its_engines_have_ids(telemetry):
    compile_model(Gamma(), dryrun=True)
    assert telemetry.span().attributes["torchtrt.dry_run"] is True
    spans = telemetry.spans("torchtrt.engine")
    assert [span.attributes["torchtrt.engine.id"] for span in spans] == [0, 1]
    assert telemetry.spans("torchtrt.build") == []


def test_a_dry_run_of_a_required_full_compilation_is_full(telemetry):
    compile_model(Only(lambda x: x.relu().sin()), dryrun=True, require_full_compilation=True)
    assert (telemetry.only.outcome, len(telemetry.only.engines)) == ("full", 1)
