"""Complex numbers bring nodes of their own, which are counted and traced to their root."""

from collections import Counter

import pytest
import torch

from tests.compiler import RELEASE
from tests.compiler.cases import Only
from tests.compiler.models import Gamma, compile_model, engines_in, example

pytestmark = [
    pytest.mark.usefixtures("no_build"),
    pytest.mark.skipif(RELEASE < (2, 14), reason="complex graphs are lowered whole from 2.14"),
]


def in_pytorch(module):
    graphs = [m.graph for m in module.modules() if isinstance(m, torch.fx.GraphModule)]
    nodes = (node for graph in graphs for node in graph.nodes if node.op == "call_function")
    return Counter(f"torch.ops.{node.target}" for node in nodes if "getitem" not in node.name)


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda z: z * z, torch.complex64),
        (lambda z: torch.view_as_real(z * z).sin(), torch.complex64),
        (lambda x: torch.polar(x.abs(), x.sin()), torch.float32),
        (lambda x: torch.fft.rfft(x.sin()) * 2, torch.float32),
    ],
)
def test_the_adapters_are_counted(function, dtype, telemetry):
    module = compile_model(Only(function), torch.randn(4, 8, dtype=dtype))
    result = telemetry.only
    recorded = sum((Counter({f.operator: f.count}) for f in result.fallbacks), Counter())
    assert recorded == in_pytorch(module) != {}
    assert (result.outcome, len(result.engines)) == ("partial", len(engines_in(module)))
    assert sum(section.node_count for section in result.sections) == result.node_count


def roots(compilation):
    return {f.operator.split(".")[3]: f.root for f in compilation.fallbacks if f.kind == "refused"}


def test_what_takes_a_spectrum_apart_follows_from_the_transform(telemetry):
    def front_end(audio):
        spectrum = torch.stft(audio.sin(), 8, 4, window=torch.ones(8), return_complex=True)
        return torch.lgamma(spectrum.abs() ** 2 + 1).cos()

    compile_model(Only(front_end), torch.randn(2, 64))
    found = roots(telemetry.only)
    (transform,) = [f.key for f in telemetry.only.fallbacks if "_fft_r2c" in f.key]
    assert (found.pop("_fft_r2c"), found.pop("lgamma")) == ("", "")
    assert "hypot" in found
    assert set(found.values()) == {transform}


def test_of_one_calls_operators_the_one_with_no_converter_is_the_root(telemetry):
    pool = torch.nn.functional.fractional_max_pool2d
    compile_model(Only(lambda x: pool(x.sin(), 2, output_size=3)), torch.randn(1, 2, 8, 8))
    found = roots(telemetry.only)
    assert found.pop("fractional_max_pool2d") == ""
    assert all("fractional_max_pool2d" in root for root in found.values())


def test_a_hypot_of_real_numbers_is_its_own_finding(telemetry):
    compile_model(Only(lambda x: torch.hypot(torch.lgamma(x.exp()), x).cos()))
    assert roots(telemetry.only) == {"hypot": "", "lgamma": ""}


def test_flops_are_not_claimed_for_an_operator_with_no_formula(telemetry):
    compile_model(Gamma(), example())
    compile_model(Only(lambda x: x.sin().median(1).values.cos()))
    elementwise, median = telemetry.compilations
    assert elementwise.uncounted_operators == ()
    assert median.uncounted_operators == ("torch.ops.aten.median.dim",)
