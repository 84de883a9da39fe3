"""What a fallback says to the user, on the real compiler."""

import pytest
import torch
from torch import nn
from torch_tensorrt.dynamo.conversion._ConverterRegistry import DYNAMO_CONVERTERS

from tests.compiler import RELEASE, torch_tensorrt
from tests.compiler.conftest import no_build  # noqa: F401
from tests.compiler.models import compile_model, torch_compile
from tests.support import Telemetry
from trt_otel.advice import catalogue, lookup
from trt_otel.analysis import validators
from trt_otel.analysis.explanations import CONDITIONS

pytestmark = pytest.mark.usefixtures("no_build")


def by_operator(telemetry):
    fallbacks = [fallback for c in telemetry.compilations for fallback in c.fallbacks]
    return {f.operator.split(".")[-2]: f for f in fallbacks}


def test_the_catalogue_has_every_validator_of_this_release():
    installed = {
        validators.name_of(candidate)
        for registry in DYNAMO_CONVERTERS.registries
        for candidates in registry.values()
        if isinstance(candidates, list)
        for candidate in filter(validators.has_validator, candidates)
        if validators.function_of(candidate).__module__.startswith("torch_tensorrt.")
    }
    assert len(installed) > 25
    assert installed <= {name for r in catalogue.remedies().values() for name in r.validators}


def test_every_condition_has_a_remedy_for_a_validator():
    named = frozenset(name for r in catalogue.remedies().values() for name in r.validators)
    assert CONDITIONS.keys() <= {remedy.name for remedy in lookup.for_validators(named)}


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.pool = nn.AvgPool2d(3, divisor_override=5)

    def forward(self, x):
        return x.max(dim=2), self.pool(x), torch.cumprod(x, 1), x.int() & 3


@pytest.mark.parametrize("frontend", ["export", "torch_compile"])
def test_a_fallback_names_the_call_and_this_nodes_values(frontend, telemetry):
    x = torch.randn(1, 2, 6, 6)
    compile_model(Mixed(), x) if frontend == "export" else torch_compile(Mixed())(x)
    found = by_operator(telemetry)

    assert found["max"].call == "Tensor.max"
    assert "`max(dim=2)`" in found["max"].explanation
    assert "`amax(dim)`" in found["max"].remedy
    assert found["max"].detail == "one_user_validator"
    assert "node.users" in found["max"].condition
    assert found["avg_pool2d"].call == "torch.nn.AvgPool2d"
    assert "`divisor_override=5`" in found["avg_pool2d"].explanation
    assert found["cumprod"].call == "torch.cumprod"
    assert found["bitwise_and"].call == "x & y"
    assert "int32" in found["bitwise_and"].explanation


@pytest.mark.skipif(RELEASE < (2, 12), reason="2.11 raises on the complex tensor")
def test_a_lowered_operator_is_traced_back_to_its_call(telemetry):
    class Spectrum(nn.Module):
        def forward(self, x):
            return torch.stft(x, 8, window=x[0, :8], return_complex=True).abs()

    compile_model(Spectrum(), torch.randn(2, 32))
    fallback = by_operator(telemetry)["_fft_r2c"]
    assert fallback.call == "torch.stft"
    assert fallback.explanation.startswith("`torch.stft` is lowered to `aten._fft_r2c`.")
    assert "conv1d" in fallback.remedy


def test_an_operator_that_the_catalogue_lacks_gets_no_invented_advice(telemetry):
    class Divisors(nn.Module):
        def forward(self, x):
            return torch.gcd(x, x + 2)

    compile_model(Divisors(), torch.arange(4))
    (fallback,) = telemetry.only.fallbacks
    assert (fallback.call, fallback.explanation, fallback.remedy) == ("torch.gcd", "", "")


def test_reading_dynamic_nodes_adds_no_guard():
    class Dynamic(nn.Module):
        def forward(self, x):
            empty = x.as_strided((0, x.shape[1]), (1, 1)).sum()
            return (
                x.sort(1).values
                + x.max(0, keepdim=True).indices
                + torch.cdist(x, x, p=1).sum()
                + empty
            )

    def guards():
        x = torch.randn(4, 8)
        width = torch.export.Dim("width", min=2, max=5000)
        program = torch.export.export(Dynamic(), (x,), dynamic_shapes=({1: width},))
        (placeholder,) = program.graph.find_nodes(op="placeholder")
        environment = placeholder.meta["val"].shape[1].node.shape_env
        torch_tensorrt.dynamo.compile(program, [x], min_block_size=1)
        return [str(guard.expr) for guard in environment.guards]

    plain = guards()
    telemetry = Telemetry()
    assert guards() == plain
    assert "dynamic number of values" in by_operator(telemetry)["sort"].explanation
