"""We never change or break a compile, keep nothing alive, and say so when we are blind."""

import contextlib
import gc
import io
import logging
import pickle
import sys
import weakref
from collections import Counter

import pytest
import torch
import torch_tensorrt
from torch_tensorrt.dynamo import partitioning

import trt_otel
from tests.compiler import RELEASE
from tests.compiler.cases import CASES, Only
from tests.compiler.models import (
    Gamma,
    compile_case,
    compile_model,
    example,
    structure,
    torch_compile,
)
from tests.compiler.tour import tour
from tests.support import Telemetry
from trt_otel.advice import lookup
from trt_otel.compare import measuring
from trt_otel.hooks import attachment, source_lines
from trt_otel.hooks.dynamo import frame
from trt_otel.records import reasons
from trt_otel.runtime import patching

UNREACHABLE = ("save",)  # It needs a cross-compile for Windows that has finished.


def breaking(observe, when, broken):
    def faulty(call):
        steps = observe(call)
        if when == "after":
            next(steps, None)
            yield
            next(steps, None)
        broken.append(True)
        raise ZeroDivisionError("injected")

    return faulty


@pytest.fixture(scope="module")
def without_us():
    trt_otel.uninstrument()
    return tour()


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_fault_in_any_hook_leaves_the_compile_intact(when, without_us, faults, caplog):
    """A broken hook hides those inside it, so each round mends the ones that it reached."""
    telemetry = Telemetry()
    attached = [h for h in attachment.HOOKS if attachment.states[h.name] == attachment.ATTACHED]
    broken = {hook.name: [] for hook in attached}
    waiting = [hook for hook in attached if hook.name not in UNREACHABLE]
    while waiting:
        with pytest.MonkeyPatch.context() as patch:
            for hook in waiting:
                patch.setattr(hook, "observe", breaking(hook.observe, when, broken[hook.name]))
            assert tour() == without_us
        assert any(broken[hook.name] for hook in waiting), [hook.name for hook in waiting]
        waiting = [hook for hook in waiting if not broken[hook.name]]
    errors = telemetry.counts("torchtrt.instrumentation.errors", "torchtrt.hook")
    logged = [record.args[0] for record in caplog.records if "hook failed" in record.getMessage()]
    assert errors == Counter(faults)
    assert sorted(logged) == sorted(errors)
    for name, times in broken.items():  # A hook can also fail for want of a broken one's result.
        assert errors.get(name, 0) >= len(times)
    assert "full" not in {c.outcome for c in telemetry.compilations if c.model_name == "Gamma"}


@pytest.mark.parametrize(
    "target",
    [
        "analysis.layout:lay_out",
        "runtime.stack:caller",
        "hooks.result:compilation",
        "hooks.circumstances:versions",
        "analysis.source:place_of",
        "runtime.phase_timeline:PhaseTimeline.open",
        "runtime.phase_timeline:PhaseTimeline.close",
        "hooks.torch_tensorrt.exit_watch:ExitWatch._on_event",
        "telemetry.spans:SpanWriter.write",
        "telemetry.metrics:MetricWriter.write",
    ],
)
def test_a_fault_deeper_in_our_code(target, faults, no_build, monkeypatch):
    expected = structure(compile_case(CASES["validator_pool_argument"]()))
    telemetry = Telemetry()
    monkeypatch.setattr(*patching.resolve(f"trt_otel.{target}"), lambda *_: 1 / 0)
    assert structure(compile_case(CASES["validator_pool_argument"]())) == expected
    assert sum(telemetry.counts("torchtrt.instrumentation.errors").values()) == len(faults) > 0
    assert {compilation.outcome for compilation in telemetry.compilations} <= {"partial", "unknown"}
    assert sys.getprofile() is None


def test_a_fault_in_a_tap(faults, no_build, monkeypatch):
    for tap in source_lines.TAPS:
        monkeypatch.setattr(tap, "note", lambda *_: 1 / 0)
    monkeypatch.setattr(source_lines.origins, "note", lambda *_, **__: 1 / 0)
    telemetry = Telemetry()
    x = example()
    torch.testing.assert_close(compile_model(Gamma())(x), torch_compile(Gamma())(x))
    assert set(faults) == {"whole_stacks", *(["origins"] if RELEASE < (2, 15) else [])}
    assert [compilation.outcome for compilation in telemetry.compilations] == ["partial"] * 2


def test_the_engine_is_not_serialized_again_for_its_size(telemetry, monkeypatch):
    from torch_tensorrt.dynamo.runtime import TorchTensorRTModule

    readers = []

    def note_the_reader(module, name):
        if name == "serialized_engine":
            readers.append(sys._getframe(1).f_code.co_filename)
        return object.__getattribute__(module, name)

    monkeypatch.setattr(TorchTensorRTModule, "__getattribute__", note_the_reader)
    compile_model(Gamma())
    assert all(engine.size_bytes > 0 for engine in telemetry.only.engines)
    assert readers and not any("/trt_otel/hooks/" in file for file in readers)


def test_a_fault_in_a_callback(telemetry, faults, no_build, caplog):
    later = []
    broken = trt_otel.on_compilation(lambda compilation: 1 / 0)
    trt_otel.on_compilation(later.append)
    compile_model(Gamma())
    compile_model(Gamma())
    broken.remove()
    compile_model(Gamma())
    assert len(later) == len(telemetry.spans("torchtrt.compile")) == 3
    assert telemetry.counts("torchtrt.instrumentation.errors", "torchtrt.hook") == {"callback": 2}
    assert caplog.text.count("'callback' hook failed") == 1


def test_every_hook_fits_this_release(telemetry):
    assert attachment.misfits() == []
    assert telemetry.counts("torchtrt.instrumentation.errors") == {}


def test_a_release_that_has_moved_a_hook_point_is_never_reported_clean(
    no_build, monkeypatch, caplog
):
    original = partitioning.fast_partition
    monkeypatch.setattr(partitioning, "fast_partition", lambda module, **k: original(module, **k))
    telemetry = Telemetry()
    trt_otel.instrument()
    compile_model(Only(lambda x: x.relu().sin()))
    torch_compile(Gamma())(example())
    assert [compilation.outcome for compilation in telemetry.compilations] == ["unknown"] * 2
    assert "lower" in telemetry.compilations[0].phase_seconds()
    errors = telemetry.counts("torchtrt.instrumentation.errors", "torchtrt.hook")
    assert errors == {"fast_partition": 1}
    (warning,) = [r for r in caplog.records if (r.name, r.levelno) == ("trt_otel", logging.WARNING)]
    assert "fast_partition (TypeError: fast_partition has no parameter gm)" in warning.getMessage()


@pytest.mark.parametrize("name", frame.SITE_HOOKS)
def test_a_hook_for_sites_that_does_not_fit_cannot_pass_the_gate(name, no_build, monkeypatch):
    (hook,) = [hook for hook in attachment.HOOKS if hook.name == name]
    trt_otel.uninstrument()
    monkeypatch.setattr(hook, "targets", ("torch._dynamo:moved",))
    telemetry = Telemetry()
    torch_compile(Gamma())(example())
    with pytest.raises(measuring.UndecidableError, match="does not fit"):
        measuring.models(telemetry.compilations)


def attributes_of_the_compiler():
    found = {}
    for name, module in list(sys.modules.items()):
        if name.startswith(
            ("torch_tensorrt", "torch.fx.passes", "torch.export", "torch._dynamo.conv")
        ):
            for key, value in list(vars(module).items()):
                owners = vars(value).items() if isinstance(value, type | logging.Logger) else ()
                found |= {(name, key, k): v for k, v in [("", value), *owners] if callable(v)}
    return found


def test_uninstrument_puts_every_original_back(no_build):
    before = attributes_of_the_compiler()
    telemetry = Telemetry()
    trt_otel.instrument()
    held = torch_tensorrt.compile
    assert held is not before["torch_tensorrt", "compile", ""]
    compile_model(Gamma())
    trt_otel.uninstrument()
    after = attributes_of_the_compiler()
    assert [key for key in before if after[key] is not before[key]] == []
    assert [key for key in after.keys() - before.keys() if hasattr(after[key], "__wrapped__")] == []
    held(Gamma(), inputs=[example()])
    assert len(telemetry.compilations) == 1


def test_nothing_of_ours_runs_at_inference(telemetry):
    exported, jitted, x = compile_model(Gamma()), torch_compile(Gamma()), example()
    jitted(x)
    files = set()
    sys.setprofile(lambda frame, event, argument: files.add(frame.f_code.co_filename))
    try:
        exported(x), jitted(x)
    finally:
        sys.setprofile(None)
    ours = {file for file in files if "/trt_otel/" in file}
    stand_ins = {"nogpu/modules.py", "nogpu/programs.py"}
    assert {file.rpartition("/trt_otel/")[2] for file in ours} == stand_ins


def test_nothing_of_ours_is_left_in_the_module(no_build):
    def saved():
        module = compile_model(Gamma(), dryrun=True)
        file = io.BytesIO()
        torch.save(module, file)
        parts = [m for m in module.modules() if isinstance(m, torch.fx.GraphModule)]
        marks = [(sorted(vars(n)), sorted(n.meta)) for m in parts for n in m.graph.nodes]
        return file.getvalue(), marks, [(sorted(vars(m)), sorted(m.meta)) for m in parts]

    _, *plain = saved()
    Telemetry()
    content, *instrumented = saved()
    assert instrumented == plain
    assert b"trt_otel" not in content


@pytest.mark.parametrize("require_full_compilation", [False, True], ids=["returns", "raises"])
def test_no_graph_module_or_tensor_is_kept_alive(require_full_compilation, telemetry):
    def graphs():
        gc.collect()
        return sum(type(thing) is torch.fx.Graph for thing in gc.get_objects())

    def compile_once():
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), Gamma()).eval()
        with contextlib.suppress(AssertionError):
            compile_model(model, require_full_compilation=require_full_compilation)
        return weakref.ref(model), weakref.ref(model[0].weight)

    references = compile_once()
    compile_once()  # torch itself remembers the latest export.
    before = graphs()
    compile_once()
    assert graphs() == before
    assert [reference() for reference in references] == [None, None]
    assert pickle.loads(pickle.dumps(telemetry.compilations)) == telemetry.compilations
    assert b"ctorch" not in pickle.dumps(telemetry.compilations, 0)


def test_our_wrappers_pickle_as_the_functions_do(telemetry):
    assert pickle.loads(pickle.dumps(torch_tensorrt.compile)) is torch_tensorrt.compile


def test_an_unreadable_catalogue_costs_only_the_advice(telemetry, faults, no_build, monkeypatch):
    """As after a job has dropped its privileges."""

    def unreadable(*_):
        raise PermissionError

    for name in ("for_operator", "for_validators", "in_library"):
        monkeypatch.setattr(lookup, name, unreadable)
    monkeypatch.setattr(reasons, "describe", unreadable)
    compile_case(CASES["validator_pool_argument"]())
    assert (telemetry.only.outcome, len(set(faults))) == ("partial", 1)
    assert telemetry.span().events[0].attributes["torchtrt.fallback.kind"] == "refused"
