"""`trt-otel bisect`, through real processes."""

import os
import re
import subprocess
import sys

import pytest

from tests.cli import warm_python
from tests.support import ROOT, cli

# The planted engines each add a small error to their output. The script allows some.
SCRIPT = """
import gc, sys, torch, torch_tensorrt

engines, allowed, *planted = map(int, sys.argv[1:])
gc.freeze()


class Chain(torch.nn.Module):
    def forward(self, x):
        for step in range(engines):
            x = x + 1  # line 11
            x = x.cummax(0).values if step + 1 < engines else x
        return x


x = torch.arange(4.0)
compiled = torch_tensorrt.compile(Chain(), inputs=[x], min_block_size=1)
for name, module in compiled.named_children():
    if name in [f"_run_on_acc_{2 * id}" for id in planted]:
        module.register_forward_hook(lambda module, inputs, output: output + 0.01)
sys.exit(int((compiled(x) - Chain()(x)).max() > 0.01 * allowed + 0.005))
"""


def bisect(tmp_path, *command):
    return cli("bisect", "--no-gpu", "--", *command, cwd=tmp_path, TRT_OTEL_NO_GPU_BUILD="0")


def bisect_the_script(tmp_path, *arguments):
    (tmp_path / "chain.py").write_text(SCRIPT)
    for name in ("variables", "exit_code"):
        os.mkfifo(tmp_path / name)
    command = [sys.executable, "-m", warm_python.__name__, tmp_path, "chain.py", *arguments]
    with subprocess.Popen(list(map(str, command)), cwd=ROOT) as server:
        try:
            return bisect(tmp_path, *warm_python.COMMAND)
        finally:
            server.kill()


@pytest.mark.slow
def test_one_bad_engine_among_16(tmp_path):
    result = bisect_the_script(tmp_path, 16, 0, 11)
    assert result.returncode == 1
    assert re.findall(r"engine (\d+) of Chain", result.stdout) == ["11"]
    for words in ("torch.ops.aten.add.Tensor", "chain.py:11", "TRT_OTEL_FORCE_FALLBACK=11\n"):
        assert words in result.stdout
    assert len(re.findall(r"^Run \d+, with", result.stderr, re.MULTILINE)) <= 10
    assert not (tmp_path / "trt-otel-data").exists()


@pytest.mark.slow
def test_a_pair_that_only_fails_together(tmp_path):
    result = bisect_the_script(tmp_path, 4, 1, 0, 3)
    assert "fail together" in result.stdout
    assert re.findall(r"engine (\d+) of Chain", result.stdout) == ["0", "3"]
    assert "TRT_OTEL_FORCE_FALLBACK=3\n" in result.stdout


@pytest.mark.parametrize(
    ("script", "code", "words"),
    [
        ("true", 0, "passes anyway"),
        ("false", 2, "fails anyway"),
        ("test -e ran || { touch ran; false; }", 2, "not repeatable"),
    ],
)
def test_a_command_that_no_engine_explains(script, code, words, tmp_path):
    result = bisect(tmp_path, "sh", "-c", script)
    assert result.returncode == code
    assert words in result.stdout + result.stderr
