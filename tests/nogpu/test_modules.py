"""A module that was compiled with no GPU is called, saved, loaded and refitted as a real one is."""

import copy
import io

import pytest
import torch
from torch import nn

from tests.compiler import RELEASE, torch_tensorrt
from tests.compiler.models import compile_model, example, torch_compile
from trt_otel.nogpu import diversion

BATCHES = torch_tensorrt.Input(min_shape=(1, 8), opt_shape=(4, 8), max_shape=(16, 8))
runtime = torch_tensorrt.runtime


class Split(nn.Module):
    """Two engines with weights, between which a size is handed over."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(8, 8), nn.Linear(4, 4)

    def forward(self, x):
        y = torch.lgamma(self.first(x).sigmoid() + 2)
        y = self.second(y.reshape(x.shape[0] * 2, 4))
        return y, y.tanh()


def assert_same(compiled, model, batch=4):
    x = torch.randn(batch, 8)
    outputs = compiled(x)
    torch.testing.assert_close(tuple(outputs), model(x))
    assert not any(each.requires_grad for each in outputs)


@pytest.fixture
def model():
    return Split().eval().cuda()


@pytest.mark.parametrize("legacy", [None, True, False])
@pytest.mark.parametrize("retrace", [True, False])
@pytest.mark.parametrize("shapes", ["static", "Input", "Dim"])
def test_a_save_loads_and_runs(shapes, retrace, legacy, model, no_build, tmp_path):
    compiled = compile_model(model, example() if shapes == "static" else BATCHES)
    options = {"inputs": [BATCHES if shapes == "Input" else example()], "retrace": retrace}
    if shapes == "Dim":
        options["dynamic_shapes"] = {"x": {0: torch.export.Dim("batch", min=1, max=16)}}
    torch_tensorrt.save(compiled, str(tmp_path / "m.pt2"), use_legacy_exporter=legacy, **options)
    assert list(tmp_path.iterdir()) == []
    loaded = torch_tensorrt.load(str(tmp_path / "m.pt2")).module()
    for batch in (4,) if shapes == "static" else (2, 16):
        assert_same(loaded, model, batch)
    with pytest.raises((RuntimeError, AssertionError)):
        loaded(torch.randn(32, 8))


def test_a_save_needs_no_inputs_without_a_retrace(model, no_build, tmp_path):
    torch_tensorrt.save(compile_model(model), str(tmp_path / "m.pt2"), retrace=False)
    assert_same(torch.export.load(tmp_path / "m.pt2").module(), model)


def test_a_save_as_torchscript(model, no_build, tmp_path):
    path = str(tmp_path / "m.ts")
    compiled = compile_model(model, BATCHES)
    torch_tensorrt.save(compiled, path, output_format="torchscript", inputs=[example()])
    assert_same(torch.jit.load(path), model, 3)


@pytest.mark.slow
def test_a_save_for_aot_inductor(model, no_build, tmp_path):
    path = str(tmp_path / "m.pt2")
    torch_tensorrt.save(
        compile_model(model), path, output_format="aot_inductor", inputs=[example()]
    )
    assert_same(torch._inductor.aoti_load_package(path), model)


def test_a_state_dict_and_a_copy_hold_the_engines(model, no_build):
    torch.save(compile_model(model).state_dict(), saved := io.BytesIO())
    other = compile_model(Split())
    other.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
    assert_same(copy.deepcopy(other), model)


def test_a_program_that_was_exported_for_the_gpu_does_not_replace_the_real_one(model, tmp_path):
    torch.export.save(torch.export.export(model, (example(),)), tmp_path / "m.pt2")
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    assert [path.name for path in tmp_path.iterdir()] == ["weights.pt"]
    assert diversion.is_ours(diversion.for_reading(tmp_path / "m.pt2"))


def test_a_call_outside_the_range_fails(model, no_build):
    compiled = compile_model(model, BATCHES)
    for batch in (1, 16):
        assert_same(compiled, model, batch)
    with pytest.raises(RuntimeError, match=r"\[32, 8\].* from \[1, 8\] to \[16, 8\]"):
        compiled(torch.randn(32, 8))
    with pytest.raises(RuntimeError, match=r"\[3, 8\].* only the shape \[4, 8\]"):
        compile_model(nn.ReLU())._run_on_acc_0(torch.randn(3, 8))


def test_an_engine_keeps_its_range_in_a_save_that_claims_more(no_build, tmp_path):
    wider = {"input": {0: torch.export.Dim("batch", min=1, max=64)}}
    compiled, path = compile_model(nn.Sequential(nn.ReLU()), BATCHES), str(tmp_path / "m.pt2")
    torch_tensorrt.save(compiled, path, inputs=[example()], dynamic_shapes=wider)
    with pytest.raises(RuntimeError, match="would fail on a GPU too"):
        torch_tensorrt.load(path).module()(torch.randn(32, 8))


@pytest.mark.parametrize("compile", [compile_model, torch_compile])
def test_outputs_need_no_gradients(compile, model, no_build):
    assert not any(y.requires_grad for y in compile(model)(example().requires_grad_()))


def test_the_runtime_settings_are_harmless(model, no_build, capsys):
    compiled = compile_model(model)
    with runtime.enable_cudagraphs(compiled) as graphed:
        assert_same(graphed, model)
    with runtime.enable_pre_allocated_outputs(compiled), runtime.enable_output_allocator(compiled):
        assert_same(compiled, model)
    with runtime.weight_streaming(compiled) as streaming:
        streaming.device_budget = streaming.total_device_budget // 2
        assert_same(compiled, model)
    assert capsys.readouterr().err.count("mean nothing") == 1


@pytest.mark.parametrize("loaded", [False, True])
def test_a_refit_gives_the_new_weights(loaded, model, telemetry, no_build, tmp_path):
    compiled, other = compile_model(model, immutable_weights=False), Split()
    if loaded:
        torch_tensorrt.save(compiled, str(tmp_path / "m.pt2"), inputs=[example()])
        compiled = torch_tensorrt.load(str(tmp_path / "m.pt2"))
    program = torch.export.export(other, (example(),))
    assert_same(torch_tensorrt.dynamo.refit_module_weights(compiled, program, [example()]), other)
    refit = telemetry.compilations[-1]
    assert (refit.frontend, len(refit.caveats), refit.ignored_settings) == ("refit", loaded, ())


def test_a_mutable_module_is_saved_and_loaded(model, no_build, tmp_path):
    mutable = torch_tensorrt.MutableTorchTensorRTModule(model, min_block_size=1)
    assert_same(mutable, model)
    torch_tensorrt.MutableTorchTensorRTModule.save(mutable, str(tmp_path / "m.pkl"))
    assert_same(torch_tensorrt.MutableTorchTensorRTModule.load(str(tmp_path / "m.pkl")), model)


@pytest.mark.skipif(RELEASE < (2, 14), reason="engines alias their inputs from 2.14")
@pytest.mark.parametrize("retrace", [True, False])
def test_a_cache_is_still_updated_after_a_save(retrace, tmp_path):
    class Cached(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("cache", torch.zeros(1, 2, 8, 4))

        def forward(self, x):
            self.cache[:, :, 3:4, :] = x
            return self.cache.sum()

    x, path = torch.ones(1, 2, 1, 4).cuda(), str(tmp_path / "m.pt2")
    torch_tensorrt.save(compile_model(Cached(), x), path, inputs=[x], retrace=retrace)
    loaded = torch_tensorrt.load(path).module()
    assert loaded(x * 2) == (16,)  # The compiler makes a tuple of this model's output.
    assert loaded.cache.sum() == 16
