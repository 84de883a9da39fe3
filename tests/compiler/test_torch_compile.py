import pytest
import torch
from torch_tensorrt.dynamo.backend import torch_tensorrt_backend

from tests.compiler.models import LGAMMA, Gamma, example, torch_compile
from tests.support import counts

pytestmark = pytest.mark.usefixtures("no_build")


class Broken(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gamma = Gamma()

    def forward(self, x):
        x = x.exp().abs()
        torch._dynamo.graph_break()
        return self.gamma(x)


def test_one_root_for_each_graph(telemetry):
    x = example()
    torch.testing.assert_close(torch_compile(Broken())(x), Broken()(x))
    first, second = telemetry.compilations
    assert (counts(first), counts(second)) == ({}, {LGAMMA: 1})
    assert first.model_name == second.model_name == "Broken"
    assert (first.dynamo.compile_id, second.dynamo.compile_id) == ("0/0", "1/0")
    for root in telemetry.spans("torchtrt.compile"):
        assert root.context.trace_id == telemetry.spans()[0].context.trace_id
        assert root.attributes["torchtrt.dynamo.recompilation"] is False
        children = [span.name for span in telemetry.children(root)]
        assert children[:3] == ["torchtrt.dynamo", "torchtrt.decompose", "torchtrt.lower"]


def test_it_survives_a_reset(telemetry):
    for _ in range(2):
        torch._dynamo.reset()
        torch_compile(Gamma())(example())
    assert ["dynamo" in c.phase_seconds() for c in telemetry.compilations] == [True, True]


def users_backend(graph, inputs):
    return torch_tensorrt_backend(graph, inputs, options={"min_block_size": 1})


@pytest.mark.parametrize("backend", ["tensorrt", users_backend])
def test_recompilations_and_their_limit(backend, telemetry):
    compiled = torch.compile(Gamma(), backend=backend, dynamic=False)
    with torch._dynamo.config.patch(recompile_limit=2):
        for rows in (2, 3, 4, 5):
            compiled(torch.randn(rows, 8))
    first, second = telemetry.compilations
    assert "dynamo" in first.phase_seconds()
    assert (first.dynamo.recompilation, second.dynamo.recompilation) == (False, True)
    assert "size mismatch" in second.dynamo.recompile_reason
    assert telemetry.counts("torchtrt.recompilations", "torchtrt.model.name") == {"Gamma": 1}
    assert telemetry.counts("torchtrt.recompile_limit.hits", "torchtrt.model.name") == {"Gamma": 1}
    limit = telemetry.span("torchtrt.recompile_limit")
    assert "size mismatch" in limit.attributes["torchtrt.dynamo.recompile_reason"]


def test_other_backends_and_frames_with_no_graph_leave_nothing(telemetry):
    torch.compile(Gamma(), backend="eager")(example())
    assert torch_compile(lambda text: text.upper())("a") == "A"
    assert telemetry.spans() == []


def test_another_backends_failure_is_not_ours(telemetry):
    torch_compile(Gamma())(example())
    torch._dynamo.reset()
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed):
        torch.compile(Gamma(), backend=lambda graph, inputs: 1 / 0)(example())
    assert telemetry.only.outcome == "partial"


def test_a_graph_that_lowers_to_nothing_is_empty(telemetry):
    torch_compile(lambda x: x.detach())(example())
    assert (telemetry.only.outcome, telemetry.only.node_count) == ("empty", 0)


def test_dynamic_shapes_gain_no_guard(telemetry):
    compiled = torch.compile(
        Gamma(), backend="tensorrt", dynamic=True, options={"min_block_size": 1}
    )
    for rows in (4, 6, 7):
        compiled(torch.randn(rows, 8))
    (fallback,) = telemetry.only.fallbacks
    assert fallback.input_shapes[0].startswith("[s")
    assert fallback.boundary_bytes == 2 * 4 * 8 * 4
