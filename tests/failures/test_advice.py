"""Advice that can be followed, also where the line is inside a library."""

import runpy

import pytest
import torch
from torch import nn

from tests.compiler import RELEASE, torch_tensorrt
from tests.failures import cases
from tests.failures.test_cases import failures_of

LIBRARY = """
import torch
from torch import nn

class Detector(nn.Module):
    def __init__(self, choose):
        super().__init__()
        self.backbone = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 8))
        self.scale, self.head = nn.Tanh(), Head(choose)

    def forward(self, x):
        return self.head(self.scale(self.backbone(x)))

class Head(nn.Module):
    def __init__(self, choose):
        super().__init__()
        self.score, self.choose = nn.Linear(8, 8), choose

    def forward(self, x):
        return self.choose(self.score(x))

def branch(x):
    return x if x.sum() > 0 else -x

def vector(x):
    return x.flatten().softmax(0)

def gamma(x):
    return x.lgamma() + torch.gcd(x.long(), x.long() + 2)
"""
INSIDE = "The line is inside detectors. From outside it"


@pytest.fixture
def detector(tmp_path):
    path = tmp_path / "site-packages" / "detectors.py"
    path.parent.mkdir()
    path.write_text(LIBRARY)
    library = runpy.run_path(str(path))
    return lambda choose: library["Detector"](library[choose]).eval()


@pytest.mark.parametrize("frontend", ["export", "torch_compile"])
def test_the_submodules_that_were_traced_whole_compile(frontend, detector, telemetry):
    model, x = detector("branch"), torch.randn(2, 8)
    traced = torch.compile(model, backend="tensorrt", fullgraph=True)
    (failure,) = failures_of(
        telemetry, lambda: cases.compile_model(model, x) if frontend == "export" else traced(x)
    )
    assert failure.remedy.startswith(INSIDE)
    has_its_graph = frontend == "export" or RELEASE < (2, 15)  # Later, Dynamo empties a failed one.
    assert ("traced whole (`backbone`, `head.score`)" in failure.remedy) == has_its_graph
    assert "the `forward` of `head`" in failure.remedy

    batches = torch.randn(3, 2, 8)
    expected = [model(batch) for batch in batches]
    model.backbone = cases.compile_model(model.backbone, x, min_block_size=1)
    assert telemetry.compilations[-1].outcome == "full"
    torch.testing.assert_close([model(batch) for batch in batches], expected)


def test_a_converters_failure_in_a_library(detector, telemetry):
    model, x = detector("vector"), torch.randn(2, 8)
    (failure,) = failures_of(telemetry, lambda: cases.compile_model(model, x))
    assert failure.remedy.startswith(INSIDE)
    assert "torch_executed_ops" in failure.remedy


@pytest.mark.usefixtures("no_build")
def test_fallbacks_and_graph_breaks_in_a_library(detector, telemetry):
    cases.compile_model(detector("gamma"), torch.randn(2, 8), min_block_size=1)
    remedies = {f.operator.split(".")[-2]: f.remedy for f in telemetry.only.fallbacks}
    assert INSIDE in remedies["lgamma"]
    assert INSIDE in remedies["gcd"]  # The catalogue does not have it.
    with torch.no_grad():
        torch.compile(detector("branch"), backend="tensorrt")(torch.randn(2, 8))
    assert INSIDE in telemetry.sites[0].remedy


def test_the_users_own_line_is_not_called_a_librarys(telemetry):
    (failure,) = failures_of(telemetry, cases.branch_on_a_value)
    assert "outside it" not in failure.remedy


def test_a_size_in_steps_has_its_step(telemetry):
    def forward(self, x):
        return x + x[: x.shape[0] // 4].repeat(4, 1)

    rows = torch_tensorrt.Input(min_shape=(8, 8), opt_shape=(16, 8), max_shape=(32, 8))
    (failure,) = failures_of(telemetry, lambda: cases.exported(forward, rows))
    assert "`4 * Dim(...)`" in failure.cause


def test_a_cache_in_the_output_of_a_strict_export(telemetry):
    class KeyCache:
        def __init__(self, keys):
            self.keys = keys

    class Decoder(nn.Module):
        def forward(self, x):
            return x.relu(), KeyCache(x.sin())

    mutable = torch_tensorrt.MutableTorchTensorRTModule(Decoder(), strict=True)
    (failure,) = failures_of(telemetry, lambda: mutable(torch.randn(2, 8)))
    assert "use_cache=False" in failure.remedy
