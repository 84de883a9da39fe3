"""Every way into the compiler gives exactly one root."""

import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch_tensorrt
from torch_tensorrt.dynamo._compiler import compile_module
from torch_tensorrt.dynamo._settings import CompilationSettings
from torch_tensorrt.dynamo.lowering.passes import _aten_lowering_pass as lowering

import trt_otel
from tests.compiler import RTX
from tests.compiler.cases import Only
from tests.compiler.models import (
    LGAMMA,
    Chain,
    Gamma,
    compile_model,
    convolution,
    example,
    torch_compile,
)
from tests.support import Telemetry, counts, pairs

IMAGE = torch.randn(1, 3, 8, 8)


def program(model=None, x=None):
    return torch.export.export(model or Gamma(), (example() if x is None else x,))


def summary(telemetry):
    assert [span.name for span in telemetry.spans() if span.parent is None] == [
        "torchtrt.compile"
    ] * len(telemetry.compilations)
    return [(c.frontend, c.model_name, c.outcome) for c in telemetry.compilations]


def test_compile(telemetry):
    compile_model(Gamma())
    assert summary(telemetry) == [("export", "Gamma", "partial")]
    assert telemetry.counts(
        "torchtrt.compilations", "torchtrt.model.name", "torchtrt.frontend", "torchtrt.outcome"
    ) == {"Gamma.export.partial": 1}
    assert telemetry.counts("torchtrt.graph.nodes", "torchtrt.placement") == {
        "tensorrt": 5,
        "pytorch": 1,
    }


def test_dynamo_compile(telemetry):
    torch_tensorrt.dynamo.compile(exported_program=program(), inputs=[example()], min_block_size=1)
    assert summary(telemetry) == [("export", "Gamma", "partial")]


def test_the_serialized_engine_api(telemetry):
    convert = torch_tensorrt.dynamo.convert_exported_program_to_serialized_trt_engine
    engine = convert(program(convolution(), IMAGE), arg_inputs=[IMAGE])
    torch_tensorrt.convert_method_to_trt_engine(convolution(), arg_inputs=[IMAGE], ir="dynamo")
    assert summary(telemetry) == [("serialized_engine", "Sequential", "full")] * 2
    assert telemetry.compilations[0].engines[0].size_bytes == len(engine)


def test_the_serialized_engine_api_names_what_it_cannot_convert(telemetry):
    with pytest.raises(Exception, match=r"not currently fully supported|interpreter_result"):
        torch_tensorrt.convert_method_to_trt_engine(Gamma(), arg_inputs=[example()], ir="dynamo")
    failure = telemetry.only.failure
    assert (failure.phase, failure.operators) == ("convert", ("torch.ops.aten.lgamma.default",))


def test_cross_compilation(telemetry, tmp_path):
    """It needs TensorRT's library for Windows, so here it ends in upstream's own refusal."""
    with pytest.raises(NotImplementedError):
        torch_tensorrt.cross_compile_for_windows(Gamma(), tmp_path / "m.ep", inputs=[example()])
    assert summary(telemetry) == [("cross_compile", "Gamma", "failed")]


@pytest.mark.skipif(RTX, reason="the RTX flavour does not cross-compile")
def test_cross_compilation_up_to_the_build(telemetry, no_build, monkeypatch):
    features = sys.modules["torch_tensorrt._features"]
    enabled = features.ENABLED_FEATURES._replace(windows_cross_compile=True)
    monkeypatch.setattr(features, "ENABLED_FEATURES", enabled)
    torch_tensorrt.dynamo.cross_compile_for_windows(program(), [example()], min_block_size=1)
    assert summary(telemetry) == [("cross_compile", "Gamma", "partial")]


def test_refit(telemetry):
    old, new = convolution(), convolution()
    compiled = compile_model(old, IMAGE, immutable_weights=False)
    refitted = torch_tensorrt.dynamo.refit_module_weights(compiled, program(new, IMAGE), (IMAGE,))
    assert summary(telemetry) == [(name, "Sequential", "full") for name in ("export", "refit")]
    assert "refit" in telemetry.compilations[1].phase_seconds()
    torch.testing.assert_close(refitted(IMAGE), new(IMAGE))
    torch.testing.assert_close(compiled(IMAGE), old(IMAGE))


def test_the_mutable_module(telemetry):
    mutable, new = (
        torch_tensorrt.MutableTorchTensorRTModule(convolution(), min_block_size=1),
        convolution(),
    )
    mutable(IMAGE)
    mutable(IMAGE)
    mutable.load_state_dict(new.state_dict())
    torch.testing.assert_close(mutable(IMAGE), new(IMAGE))
    assert summary(telemetry) == [(name, "Sequential", "full") for name in ("mutable", "refit")]
    assert "export" in telemetry.compilations[0].phase_seconds()


def test_the_torch_compile_ir_records_nothing_until_it_is_called(telemetry):
    compiled = torch_tensorrt.compile(Gamma(), ir="torch_compile", min_block_size=1)
    assert summary(telemetry) == []
    compiled(example())
    assert summary(telemetry) == [("torch_compile", "Gamma", "partial")]


def test_names_imported_before_instrumenting(monkeypatch):
    user = types.ModuleType("users_module")
    monkeypatch.setitem(sys.modules, user.__name__, user)
    exec("from torch_tensorrt import compile as early", vars(user))
    local = torch_tensorrt.dynamo.compile  # No patch can reach this one.
    telemetry = Telemetry()
    user.early(Gamma(), inputs=[example()], min_block_size=1)
    local(program(), inputs=[example()], min_block_size=1)
    assert summary(telemetry) == [("export", "Gamma", "partial")] * 2
    assert "export" in telemetry.compilations[0].phase_seconds()


def test_beside_the_debugger(telemetry, tmp_path):
    passes = list(lowering.ATEN_POST_LOWERING_PASSES.passes)
    with torch_tensorrt.dynamo.Debugger(log_level="error", logging_dir=str(tmp_path)):
        compile_model(Gamma())
    compile_model(Gamma())
    assert summary(telemetry) == [("export", "Gamma", "partial")] * 2
    assert len(telemetry.spans("torchtrt.build.building_engine")) == 4
    assert lowering.ATEN_POST_LOWERING_PASSES.passes == passes


def test_a_compile_inside_a_users_pass_is_a_root_of_its_own(telemetry, no_build, monkeypatch):
    inner = [program(Only(torch.lgamma))]

    def compiles_something(module, settings):
        if inner:
            torch_tensorrt.dynamo.compile(inner.pop(), inputs=[example()])
        return module

    manager = lowering.ATEN_POST_LOWERING_PASSES
    monkeypatch.setattr(manager, "passes", [*manager.passes, compiles_something])
    compile_model(Gamma())
    assert summary(telemetry) == [("export", "Only", "none"), ("export", "Gamma", "partial")]
    assert len(telemetry.spans("torchtrt.lower.compiles_something")) == 2


def test_model_names(telemetry, no_build, monkeypatch):
    monkeypatch.setenv("TRT_OTEL_MODEL", " from the job ")
    with trt_otel.model("detector", version=3):
        torch_compile(Gamma())(example())
    compile_model(Gamma())
    assert [(c.model_name, c.model_version) for c in telemetry.compilations] == [
        ("detector", "3"),
        ("from the job", None),
    ]


def test_our_root_joins_the_active_span(telemetry, no_build):
    with telemetry.tracer_provider.get_tracer("app").start_as_current_span("job") as job:
        compile_model(Gamma())
    assert telemetry.span().parent.span_id == job.get_span_context().span_id


def test_threads_never_mix(telemetry, monkeypatch):
    """torch's tracing is not thread-safe, so the graphs are made first. The builds overlap."""
    sizes = (2, 3, 4, 5)
    graphs = {n: program(Chain(n)).run_decompositions().module(check_guards=False) for n in sizes}
    all_at_once = threading.Barrier(len(sizes), timeout=120)
    compiler = sys.modules["torch_tensorrt.dynamo._compiler"]
    tracker, display = compiler.DryRunTracker, compiler.dryrun_stats_display
    monkeypatch.setattr(compiler, "DryRunTracker", lambda: (all_at_once.wait(), tracker())[1])
    monkeypatch.setattr(
        compiler, "dryrun_stats_display", lambda *a: (all_at_once.wait(), display(*a))
    )

    def compile_chain(size):
        with trt_otel.model(f"chain-{size}"):
            inputs = [torch_tensorrt.Input((4, 8))]
            compile_module(graphs[size], inputs, settings=CompilationSettings(min_block_size=1))

    with ThreadPoolExecutor(len(sizes)) as pool:
        list(pool.map(compile_chain, sizes))

    roots = {s.attributes["torchtrt.model.name"]: s for s in telemetry.spans("torchtrt.compile")}
    for size in sizes:
        root = roots[f"chain-{size}"]
        assert pairs(root) == {LGAMMA: size - 1}
        engines = [span for span in telemetry.children(root) if span.name == "torchtrt.engine"]
        assert [len(telemetry.children(span)) for span in engines] == [3] * size
    assert telemetry.counts("torchtrt.fallback.nodes", "torchtrt.model.name") == {
        f"chain-{size}": size - 1 for size in sizes
    }
    ids = [engine.id for compilation in telemetry.compilations for engine in compilation.engines]
    assert sorted(ids) == list(range(sum(sizes)))
    assert all(counts(compilation).keys() == {LGAMMA} for compilation in telemetry.compilations)
