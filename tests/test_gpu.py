"""Confirms on a GPU what no-GPU mode cannot: the installed builder, a loaded engine, and timing.

Run it alone, with `make test-gpu`, or with pytest in an environment that has your flavour.
"""

import pytest

import trt_otel
from tests.support import counts

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch():
    import torch

    from trt_otel.nogpu import mode

    if not torch.cuda.is_available() or mode.current:
        pytest.skip("needs a GPU, and a process without no-GPU mode")
    yield torch
    torch._dynamo.reset()


def test_a_real_engine_is_built_loaded_and_run(torch, telemetry):
    import torch_tensorrt

    class Model(torch.nn.Module):
        def forward(self, x):
            return torch.lgamma(x.relu() + 2).sin().cos()

    x = torch.randn(4, 8, device="cuda")
    compiled = torch_tensorrt.compile(Model(), inputs=[x], min_block_size=1)
    torch.testing.assert_close(compiled(x), Model()(x), atol=1e-3, rtol=1e-3)
    result = telemetry.only
    assert counts(result) == {"no_converter.torch.ops.aten.lgamma.default": 1}
    assert [bool(engine.size_bytes) for engine in result.engines] == [True, True]
    assert (result.no_gpu, result.gpu) == (False, torch.cuda.get_device_name())
    assert any(span.name.startswith("torchtrt.build.") for span in telemetry.spans())


def test_real_engines_are_compared(torch, telemetry, monkeypatch):
    import torch_tensorrt

    monkeypatch.setenv("TRT_OTEL_VERIFY", "1")
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Softmax(1)).cuda().eval()
    torch_tensorrt.compile(model, inputs=[torch.randn(4, 64, device="cuda")], min_block_size=1)
    assert telemetry.only.verification == trt_otel.Verification(result="same", ran_engines=True)


def ask_for_the_python_runtime(torch_tensorrt, settings):
    if hasattr(torch_tensorrt.dynamo.CompilationSettings(), "use_python_runtime"):
        settings["use_python_runtime"] = True
    elif torch_tensorrt.ENABLED_FEATURES.torch_tensorrt_runtime:
        pytest.skip("from 2.13 only a build without the C++ runtime uses the Python one")


@pytest.mark.parametrize("route", ["export", "torch_compile", "loaded", "python_runtime"])
def test_a_live_profile_ranks_the_heavy_fallback_first(torch, telemetry, tmp_path, route):
    import torch_tensorrt

    class Mixed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.first = torch.nn.Conv2d(3, 64, 3, padding=1)
            self.second = torch.nn.Conv2d(64, 64, 3, padding=1)

        def forward(self, x):
            x = torch.lgamma(self.first(x).sigmoid() + 2)
            return self.second(x).flatten(1).median(dim=1).values

    model = Mixed().eval().requires_grad_(False).cuda()
    x = torch.randn(8, 3, 64, 64, device="cuda")
    settings = {"min_block_size": 1}
    if route == "python_runtime":
        ask_for_the_python_runtime(torch_tensorrt, settings)
    if route == "torch_compile":
        compiled = torch.compile(model, backend="tensorrt", dynamic=False, options=settings)
    else:
        compiled = torch_tensorrt.compile(model, inputs=[x], **settings)
    if route == "python_runtime":
        engines = [each for each in compiled.modules() if hasattr(each, "engine")]
        assert engines and not any(isinstance(each.engine, torch.ScriptObject) for each in engines)
    if route == "loaded":
        path = str(tmp_path / "mixed.pt2")
        torch_tensorrt.save(compiled, path, inputs=[x], retrace=False)
        compiled = torch.export.load(path).module()

    profile = trt_otel.profile(lambda: compiled(x), eager=lambda: model(x))

    assert len(telemetry.compilations) == 1
    assert (profile.model_name, profile.calls, profile.engine_calls) == ("Mixed", 5, 2)
    median = profile.pytorch[0]
    assert median.key == "no_converter.torch.ops.aten.median.dim"
    assert 0 < profile.gpu_share < 0.5 < median.gpu_ms / profile.gpu_ms
    assert profile.gpu_ms < profile.latency_ms * 1.1
    assert profile.work_share == 1
    assert profile.speedup > 0 and profile.max_output_difference < 0.01
    assert len(telemetry.span("torchtrt.profile").links) == 1
