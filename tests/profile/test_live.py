"""`trt_otel.profile` on the real compiler with no GPU, and its GPU path on a recorded trace."""

import copy
import cProfile
import dataclasses
import gzip
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from pytest import approx
from torch import nn

import trt_otel
from tests.compiler import RELEASE, torch_tensorrt
from tests.compiler.conftest import no_build  # noqa: F401
from tests.compiler.whole_model import CASES
from tests.profile.sketch import row, trace_of
from tests.recordings import write_compilations
from trt_otel.nogpu import mode
from trt_otel.profiling import timing
from trt_otel.runtime import naming
from trt_otel.storage.reading import read

CudaGraphsTorchTensorRTModule = import_module(
    "torch_tensorrt.dynamo.runtime._CudaGraphsTorchTensorRTModule"
).CudaGraphsTorchTensorRTModule
pytestmark = pytest.mark.usefixtures("no_build")


class Cut(nn.Module):
    """Engines do a quarter of the work, if the convolution is excluded."""

    def __init__(self):
        super().__init__()
        self.linear, self.conv = nn.Linear(8, 8), nn.Conv1d(8, 8, 3, padding=1)
        self.eval().requires_grad_(False)

    def forward(self, x):
        return self.conv(self.linear(x).relu()).tanh().median(dim=1).values


def compile_cut():
    model, x = Cut(), torch.randn(2, 8, 8)
    excluded = {torch.ops.aten.convolution.default}
    compiled = torch_tensorrt.dynamo.compile(
        torch.export.export(model, (x,)), [x], min_block_size=2, torch_executed_ops=excluded
    )
    return (lambda: compiled(x)), (lambda: model(x)), compiled


@pytest.mark.parametrize("name", CASES)
def test_work_share_counts_what_dynamo_left_out(name, telemetry):
    torch._dynamo.reset()
    case = CASES[name]()
    compiled = torch.compile(
        case.model, backend="tensorrt", dynamic=False, options={"min_block_size": 1}
    )
    with torch._dynamo.config.patch(recompile_limit=1 if len(case.calls) > 1 else 8):
        for x in case.calls[-2:]:
            compiled(x)
        compilations = len(telemetry.compilations)
        profile = trt_otel.profile(lambda: compiled(x))
    torch._dynamo.reset()
    assert len(telemetry.compilations) == compilations
    if name == "recurrent" and RELEASE >= (2, 15):  # Dynamo now resumes after an RNN.
        case = dataclasses.replace(case, reason="graph_break", work=0.4)
    assert profile.work_share == approx(case.work)
    assert profile.model_name == type(case.model).__name__
    expected = {(case.reason, case.line)} if case.reason else set()
    assert {(each.reason, each.line) for each in profile.pytorch} == expected


@pytest.mark.parametrize("name", ["branching", "disabled_body"])
def test_an_eager_call_is_not_taken_for_the_compiled_model(name, telemetry):
    torch._dynamo.reset()
    case = CASES[name]()
    torch.compile(case.model, backend="tensorrt", options={"min_block_size": 1})(*case.calls)
    published = []
    with trt_otel.runtime.events.on_event(published.append):
        profile = trt_otel.profile(lambda: case.model(*case.calls))
    assert "entered no compiled code" in profile.notes[0]
    assert (published, {each.reason for each in profile.pytorch}) == ([], {""})


def test_a_graph_with_no_engine_is_still_compiled_code(telemetry):
    x = torch.randn(2, 8, 8)
    compiled = torch_tensorrt.dynamo.compile(
        torch.export.export(Cut(), (x,)), [x], min_block_size=99
    )
    assert "No TensorRT engine ran in this call." in trt_otel.profile(lambda: compiled(x)).notes
    assert telemetry.span("torchtrt.profile")


def test_a_recompile_in_the_warm_up_is_noted_with_its_reason(telemetry):
    torch._dynamo.reset()
    case = CASES["no_break"]()
    compiled = torch.compile(case.model, backend="tensorrt")
    with torch.no_grad():
        compiled(*case.calls)
    (note,) = trt_otel.profile(lambda: compiled(*case.calls)).notes
    assert "compile the model again" in note and "grad_mode" in note
    assert trt_otel.profile(lambda: compiled(*case.calls)).notes == ()


def test_an_exported_model_with_no_gpu(telemetry, tmp_path):
    with trt_otel.model("cut", 3):
        call, eager, compiled = compile_cut()
    published = []
    with trt_otel.runtime.events.on_event(published.append):
        profile = trt_otel.profile(call, eager)

    assert (profile.model_name, profile.model_version) == ("cut", "3")
    assert (profile.work_share, profile.engine_calls) == (0.25, 1)
    assert profile.max_output_difference < 1e-6
    assert profile.pytorch[0].key == "excluded_op.torch.ops.aten.convolution.default"
    assert Path(row(profile, "median").file) == Path(__file__)
    assert row(profile, "tanh").charged_to

    times = [profile.gpu_ms, profile.gpu_share, profile.latency_ms, profile.speedup]
    times += [ms for r in profile.pytorch for ms in (r.gpu_ms, r.host_ms, r.gain_ms)]
    assert set(times) == {None}
    assert "25.0% of the model's multiply-adds" in str(profile) and " ms" not in str(profile)

    (link,) = telemetry.span("torchtrt.profile").links
    assert link.context.span_id == telemetry.span().context.span_id
    assert [point.value for point in telemetry.points("torchtrt.profile.work_share")] == [0.25]
    write_compilations(published, tmp_path)
    (stored,) = read(tmp_path).events
    assert dataclasses.replace(stored, trace_id="") == published[0]

    assert not any(module._forward_pre_hooks for module in compiled.modules())
    assert sys.getprofile() is None and not torch.autograd._profiler_enabled()


def test_it_works_with_nothing_instrumented():
    call, _, _ = compile_cut()
    with trt_otel.model("served"):
        profile = trt_otel.profile(call)
    assert (profile.model_name, profile.work_share) == ("served", 0.25)
    assert row(profile, "median").operator == "aten::median"
    assert "instrument" in profile.notes[0]

    with ThreadPoolExecutor(1) as pool:
        elsewhere = trt_otel.profile(lambda: (UNIT @ UNIT, pool.submit(call).result()))
    assert elsewhere.work_share is None and "another thread" in elsewhere.notes[0]


@pytest.fixture
def whole(telemetry):
    """A model that leaves nothing in PyTorch, and so nothing in a trace to know it by."""
    x = torch.randn(2, 8)
    program = torch.export.export(nn.Linear(8, 8).requires_grad_(False), (x,))
    with trt_otel.model("whole", 2):
        return torch_tensorrt.dynamo.compile(program, [x], min_block_size=1), x


def test_a_module_that_replays_a_whole_cuda_graph_has_its_models_name(whole):
    compiled, x = whole
    # Capturing needs a GPU. Like a replay, this calls none of the modules inside.
    wrapper = CudaGraphsTorchTensorRTModule.__new__(CudaGraphsTorchTensorRTModule)
    nn.Module.__init__(wrapper)
    wrapper.compiled_module, wrapper.cudagraph = compiled, None
    wrapper.forward = torch.fx.symbolic_trace(nn.Identity()).forward
    assert trt_otel.profile(lambda: wrapper(x)).model_name == "whole"


def test_a_loaded_module_has_the_name_of_the_model_that_was_saved(whole, telemetry, tmp_path):
    compiled, x = whole
    path = str(tmp_path / "served.pt2")
    torch_tensorrt.save(compiled, path, arg_inputs=[x])
    for load in (torch_tensorrt.load, torch.export.load):
        loaded = load(path).module()
        profile = trt_otel.profile(partial(loaded, x))
        assert (profile.model_name, profile.model_version) == ("whole", "2")
    assert profile.work_share is None and "wholly in PyTorch" in str(profile)
    assert "torchtrt.profile" not in [span.name for span in telemetry.spans()]

    naming.saved_models.clear()  # As in another process.
    assert trt_otel.profile(partial(torch.export.load(path).module(), x)).model_name == "served"


def test_a_model_that_is_known_only_by_its_fallbacks_is_marked_as_a_guess(telemetry):
    _, _, compiled = compile_cut()
    copied, x = copy.deepcopy(compiled), torch.randn(2, 8, 8)
    assert "a guess that this call runs `Cut`" in trt_otel.profile(lambda: copied(x)).notes[0]


UNIT = torch.ones(1, 1)
QUERY, KEY = torch.ones(2, 4, 5, 8), torch.ones(2, 4, 7, 8)


@pytest.mark.parametrize(
    ("layer", "shape", "multiply_adds"),
    [
        (nn.Conv1d(4, 6, 3, stride=2, padding=1), (2, 4, 9), 2 * 5 * 6 * 4 * 3),
        (nn.Conv2d(4, 6, 3, padding="same", groups=2, dilation=2), (4, 9, 9), 81 * 6 * 2 * 9),
        (nn.Conv3d(4, 6, 3), (2, 4, 5, 5, 5), 2 * 27 * 6 * 4 * 27),
        (nn.ConvTranspose2d(4, 6, 3, 2), (2, 4, 5, 5), 2 * 25 * 4 * 6 * 9),
        (nn.LSTM(8, 16, bidirectional=True), (5, 3, 8), 15 * 2 * 64 * (8 + 16)),
        (lambda q: nn.functional.scaled_dot_product_attention(q, KEY, KEY), QUERY.shape, 4480),
        (lambda a: torch.einsum("ij,kj", a, a), (2, 3), 12),
        (lambda a: a @ a[0], (2, 3), 6),
    ],
)
def test_the_multiply_adds_of_a_layer(layer, shape, multiply_adds):
    x = torch.ones(shape)
    with torch.no_grad():
        profile = trt_otel.profile(lambda: (layer(x), torch.mm(UNIT, UNIT)))
    assert 1 / row(profile, "aten::mm").work_share == approx(multiply_adds + 1)


def test_what_cannot_be_counted_is_named():
    profile = trt_otel.profile(lambda: torch.linalg.eigh(UNIT @ UNIT))
    assert "leaves out `aten::linalg_eigh`" in str(profile)
    assert row(profile, "aten::linalg_eigh").work_share is None
    assert row(profile, "aten::matmul").work_share == 1
    assert trt_otel.profile(UNIT.sin).work_share is None


@pytest.mark.parametrize("warmup", [0, 1])
@pytest.mark.filterwarnings("ignore:.*[pP]rofiler")
def test_a_running_profiler_is_left_alone(warmup):
    schedule = torch.profiler.schedule(wait=0, warmup=warmup, active=1, repeat=1)
    with torch.profiler.profile(schedule=schedule) as theirs:
        with pytest.raises(RuntimeError, match=r"PyTorch profiler.* is already running"):
            trt_otel.profile(pytest.fail)
        for _ in range(1 + warmup):
            UNIT.cos()
            theirs.step()
    assert "aten::cos" in [event.name for event in theirs.events()]
    assert trt_otel.profile(UNIT.sin).calls == 1


def test_other_refusals():
    with cProfile.Profile(), pytest.raises(RuntimeError, match="cProfile"):
        trt_otel.profile(pytest.fail)
    with pytest.raises(RuntimeError, match="already running"):
        trt_otel.profile(lambda: trt_otel.profile(pytest.fail))
    with pytest.raises(TypeError, match=r"`eager` must be a function .* not a Tensor"):
        trt_otel.profile(UNIT.sin, UNIT)


def test_the_calls_own_exception_comes_through_and_leaves_no_profiler():
    def fails_when_traced():
        if torch.autograd._profiler_enabled():
            raise KeyError("theirs")

    with pytest.raises(KeyError, match="theirs"):
        trt_otel.profile(fails_when_traced)
    assert trt_otel.profile(UNIT.sin).calls == 1


@pytest.fixture
def gpu(monkeypatch):
    """Stands in for the driver: time passes in a synchronize, and traces are an H200's."""
    gpu = SimpleNamespace(now=0.0, queued=0.0, traces=[])

    def synchronize(device):
        assert device == 1
        gpu.now, gpu.queued = gpu.now + gpu.queued, 0.0

    def pluggable_allocator(device):
        raise RuntimeError("CUDAPluggableAllocator does not yet support getDeviceStats.")

    def export(_, path):
        Path(path).write_bytes(gzip.decompress(trace_of(gpu.traces.pop(0)).read_bytes()))

    def call(milliseconds, output=UNIT):
        gpu.queued += milliseconds / 1000
        return output

    gpu.call = call
    monkeypatch.setattr(mode, "current", None)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: gpu.now))
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 2,
        memory_reserved=pluggable_allocator,
        synchronize=synchronize,
    )
    contexts = SimpleNamespace(_cuda_hasPrimaryContext=lambda device: device == 1)
    assert hasattr(torch._C, "_cuda_hasPrimaryContext")
    monkeypatch.setattr(timing, "torch", SimpleNamespace(cuda=cuda, _C=contexts))
    monkeypatch.setattr(torch.profiler.profile, "export_chrome_trace", export)
    return gpu


@pytest.mark.filterwarnings("ignore:CUDA is not available")
@pytest.mark.parametrize(
    ("eager_ms", "sentence"),
    [(6, "speed-up over eager is 2.00x"), (1.5, "The compiled model is slower than eager")],
)
def test_the_gpu_path(gpu, telemetry, eager_ms, sentence):
    gpu.traces += ["mixed-torch_compile", "mixed"]
    profile = trt_otel.profile(lambda: gpu.call(3), lambda: gpu.call(eager_ms, UNIT + 0.25))
    assert (profile.latency_ms, profile.eager_ms) == approx((3, eager_ms))
    assert profile.latency_spread_ms == approx(0)
    assert (profile.max_output_difference, profile.no_gpu) == (0.25, False)
    assert (profile.gpu_share, profile.work_share) == (approx(0.132, abs=0.001), 1)
    assert profile.pytorch[0].operator == "aten::median"
    assert sentence in str(profile)
    (point,) = telemetry.points("torchtrt.profile.speedup")
    assert point.value == approx(eager_ms / 3)


@pytest.mark.filterwarnings("ignore:CUDA is not available")
@pytest.mark.parametrize("name", ["eager_backbone-torch_compile", "mixed-cuda_graphs"])
def test_on_a_gpu_the_work_share_is_not_guessed(gpu, name):
    gpu.traces.append(name)
    profile = trt_otel.profile(lambda: gpu.call(4))
    assert profile.gpu_ms > 0 and profile.work_share is None
    assert profile.notes
