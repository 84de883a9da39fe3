"""Whole processes, in which the order of imports and the environment are the script's."""

import sys

import pytest

from tests.support import cli, run

pytestmark = pytest.mark.slow

BUILD = """
import os

os.environ["CUDA_VISIBLE_DEVICES"] = "0"
import torch

assert torch.cuda.is_available()
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU()).cuda().eval()
x = torch.randn(4, 8, device="cuda")

import torch_tensorrt

assert os.environ["CUDA_VISIBLE_DEVICES"] == ""
batches = torch_tensorrt.Input(min_shape=(1, 8), opt_shape=(4, 8), max_shape=(16, 8))
compiled = torch_tensorrt.compile(model, inputs=[batches], min_block_size=1)
torch_tensorrt.save(compiled, "model.pt2", inputs=[x])
torch.testing.assert_close(torch.export.load("model.pt2").module()(x), model(x))
torch.cuda.synchronize()
"""

UNTOUCHED = """
import sys, torch, trt_otel

before = dict(vars(torch.Tensor)), dict(vars(torch.cuda)), torch.Generator, torch.autocast.__init__
trt_otel.configure()
trt_otel.instrument()
assert before == (vars(torch.Tensor), vars(torch.cuda), torch.Generator, torch.autocast.__init__)
print(*(name for name in sys.modules if name.startswith("trt_otel.nogpu.")))
"""


def test_a_script_for_a_gpu_is_checked_as_it_is(tmp_path):
    (tmp_path / "build.py").write_text(BUILD)
    result = cli("check", "--update", "--", sys.executable, "build.py", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "build.py:16 lost a dynamic shape" in " ".join(result.stdout.split())
    assert {path.name for path in tmp_path.iterdir()} == {"build.py", "trt-otel-baseline.json"}


def test_with_the_mode_off_nothing_is_imported_or_patched(tmp_path):
    result = run("trt-otel", "run", "--", sys.executable, "-c", UNTOUCHED, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert set(result.stdout.split()) <= {"trt_otel.nogpu.mode", "trt_otel.nogpu.diversion"}
