"""`torch.autocast("cuda")` gives the dtypes that it would on a GPU."""

import json
import subprocess
import sys

import pytest
import torch
from torch import nn

from tests.compiler.models import compile_model, example, torch_compile

# With no stand-in in the process, fake CUDA tensors go through torch's own autocast for CUDA.
DTYPES = """
import json, torch, torch.nn.functional as F

CALLS = '''x @ x; F.linear(x, x); torch.einsum("ab,bc", x, x); F.conv1d(x[None], x[..., None])
x.softmax(0); x.log_softmax(0, dtype=torch.half); x.sum(); x.sum(0); x.cumsum(0); x.prod(); x.mean()
x.exp(); x.log(); x.rsqrt(); x ** 2; 2 ** x; x.sqrt(); x.relu(); x + y; F.softplus(x); x.norm()
F.layer_norm(x, (4,)); F.group_norm(x[None], 2); F.interpolate(x[None], scale_factor=2)
F.mse_loss(x, x); torch.addcmul(x, x, y); torch.atan2(x, x); torch.cat([x, y])
F.max_pool3d(x[None, None], 1); F.pad(x[None], (1, 1), "reflect"); x.double() @ x.double()
x.long().sum(); F.prelu(x, x[0, :1]); x.logsumexp(0); F.gelu(x); torch.dot(x[0], y[0])'''

def dtypes():
    found = {}
    for low in (torch.float16, torch.bfloat16):
        for given in (torch.float32, low):
            x, y = torch.ones(4, 4, dtype=given, device="cuda"), torch.ones(4, 4, device="cuda")
            for call in CALLS.replace("\\n", ";").split(";"):
                with torch.autocast("cuda", low):
                    found[f"{call} {given} {low}"] = str(eval(call.strip()).dtype)
    return found
"""
ON_FAKE_TENSORS = """
from torch._subclasses import FakeTensorMode

torch.cuda.amp.common.amp_definitely_not_available = lambda: False
torch.cuda.is_bf16_supported = lambda: True
with FakeTensorMode():
    print(json.dumps(dtypes()))
"""


def test_the_dtypes_are_those_of_torchs_own_rules_for_cuda():
    command = [sys.executable, "-c", DTYPES + ON_FAKE_TENSORS]
    expected = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    exec(DTYPES, names := {})
    assert names["dtypes"]() == expected


def test_the_state_is_the_gpus_and_is_put_back():
    with torch.autocast("cuda", torch.bfloat16):
        assert (torch.is_autocast_enabled(), torch.get_autocast_dtype("cuda")) == (
            True,
            torch.bfloat16,
        )
    assert (torch.is_autocast_enabled(), torch.get_autocast_dtype("cuda")) == (False, torch.half)
    with torch.cuda.amp.autocast():
        assert (example() @ example().T).dtype == torch.half


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(8, 8)

    @torch.autocast("cuda")
    def decorated(self, x):
        return self.linear(x)

    def forward(self, x):
        with torch.autocast("cuda"):
            low = self.linear(x)
            with torch.autocast(x.device.type, enabled=False):
                exact = self.linear(x)
            return low, low.softmax(1), exact, self.decorated(x)


@pytest.mark.parametrize("compile", [compile_model, torch_compile])
def test_autocast_inside_a_model(compile, telemetry, no_build):
    with torch.no_grad():
        outputs = compile(Mixed().cuda())(example())
    assert [each.dtype for each in outputs] == [torch.half, torch.float, torch.float, torch.half]
    assert (telemetry.only.failure, telemetry.only.caveats) == (None, ())
    assert not torch.is_autocast_enabled("cuda")


def test_autocast_round_a_compiled_model(telemetry, no_build):
    compiled = torch_compile(nn.Sequential(nn.Linear(8, 8), nn.ReLU()).cuda())
    with torch.no_grad(), torch.autocast("cuda"):
        assert compiled(example()).dtype == compiled(example()).dtype == torch.half
    assert telemetry.only.half_precision_flops > 0
