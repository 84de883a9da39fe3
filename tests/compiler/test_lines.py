"""Each fallback has the line that made it, under both front ends, or is marked as approximate."""

import io

import pytest
import torch
import torch_tensorrt

from tests.compiler import RELEASE
from tests.compiler.models import compile_model, example, line_of, torch_compile

pytestmark = pytest.mark.usefixtures("no_build")


class Inner(torch.nn.Module):
    def forward(self, x):
        x = torch.erfinv(x.tanh())  # in forward
        return self.helper(x) + 1  # the helper's call

    def helper(self, x):
        x = x.sin().cumprod(1)  # in the helper
        return torch.special.gammaln(x)  # under another name


class Outer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = Inner()

    def forward(self, x):
        return self.inner(x.relu()).cos()


def compile_program(program):
    torch_tensorrt.dynamo.compile(program, inputs=[example()], min_block_size=1)


WAYS = {
    "torch_tensorrt.compile": lambda: compile_model(Outer()),
    "torch.export": lambda: compile_program(torch.export.export(Outer(), (example(),))),
    "torch.compile": lambda: torch_compile(Outer())(example()),
}


def places(compilation):
    assert {(f.file, f.module_path) for f in compilation.fallbacks} == {(__file__, "inner")}
    return {f.operator.split(".")[3]: (f.line, f.approximate) for f in compilation.fallbacks}


@pytest.mark.parametrize("way", WAYS)
def test_the_line_is_exact(way, telemetry):
    WAYS[way]()
    assert places(telemetry.only) == {
        "erfinv": (line_of(Inner, "in forward"), False),
        "cumprod": (line_of(Inner, "in the helper"), False),
        "lgamma": (line_of(Inner, "under another name"), False),
    }


def test_a_stored_program_has_lost_its_helpers_and_says_so(telemetry):
    file = io.BytesIO()
    torch.export.save(torch.export.export(Outer(), (example(),)), file)
    compile_program(torch.export.load(io.BytesIO(file.getvalue())))
    enclosing = (line_of(Inner, "the helper's call"), True)
    assert places(telemetry.only) == {
        "erfinv": (line_of(Inner, "in forward"), False),
        "cumprod": enclosing,
        "lgamma": enclosing,
    }


@pytest.mark.skipif(RELEASE < (2, 14), reason="a complex graph is traced again from 2.14")
def test_lines_survive_the_tracing_of_complex_numbers(telemetry):
    def spectrum(x):
        x = torch.lgamma(x.relu() + 1)  # the cut
        return (torch.view_as_complex(x.reshape(4, 4, 2)) * 2j).real + 1

    torch_compile(spectrum)(example())
    (fallback,) = [f for f in telemetry.only.fallbacks if "lgamma" in f.operator]
    assert (fallback.line, fallback.approximate) == (line_of(spectrum, "the cut"), False)


def test_code_with_no_source_gets_the_compiles_line(telemetry):
    compile_program(torch.export.export(torch.fx.symbolic_trace(Outer()), (example(),)))
    assert {(f.file, f.approximate) for f in telemetry.only.fallbacks} == {(__file__, True)}


class Blocks(torch.nn.Module):
    @torch.no_grad()
    def forward(self, x):
        x = torch.erfinv(x.tanh())  # without gradients
        with torch.autocast("cpu", enabled=False):
            x = torch.lgamma(x.exp())  # without autocast
        return x.cos()


@pytest.mark.parametrize("compile", [compile_model, lambda model: torch_compile(model)(example())])
def test_lines_inside_no_grad_and_autocast(compile, telemetry):
    create_node = torch.fx.Graph.create_node
    compile(Blocks())
    assert {(f.line, f.approximate) for f in telemetry.only.fallbacks} == {
        (line_of(Blocks, "without gradients"), False),
        (line_of(Blocks, "without autocast"), False),
    }
    assert torch.fx.Graph.create_node is create_node
