"""The resource and hierarchical partitioners, direct calls, and the legacy FX splitter."""

import pytest
import torch
from torch.fx.passes import operator_support, splitter_base
from torch_tensorrt.dynamo import partitioning
from torch_tensorrt.dynamo._settings import CompilationSettings
from torch_tensorrt.dynamo.conversion._ConverterRegistry import DYNAMO_CONVERTERS
from torch_tensorrt.dynamo.partitioning._resource_partitioner import ResourcePartitioner

from tests.compiler import RTX
from tests.compiler.models import LGAMMA, Gamma, compile_model, engines_in, example
from tests.support import counts, pairs

aten = torch.ops.aten


def lowered():
    DYNAMO_CONVERTERS.set_compilation_settings(CompilationSettings())
    program = torch.export.export(Gamma(), (example(),))
    return program.run_decompositions().module(check_guards=False)


@pytest.mark.parametrize("name", ["fast", "global", "hierarchical_adjacency"])
def test_a_partitioner_that_is_called_directly(name, telemetry):
    partition = getattr(partitioning, f"{name}_partition")
    partition(lowered(), min_block_size=2, torch_executed_ops={"torch.ops.aten.tanh.default"})
    span = telemetry.span("torchtrt.partition")
    assert span.attributes["torchtrt.partitioner"] == name.partition("_")[0]
    assert (
        pairs(span)
        == pairs(telemetry.span())
        == telemetry.fallback_counts()
        == {
            LGAMMA: 1,
            "excluded_op.torch.ops.aten.tanh.default": 1,
            "block_too_small.torch.ops.aten.cos.default": 1,
        }
    )
    assert (telemetry.only.frontend, telemetry.only.dry_run) == ("partitioner", True)


def test_the_hierarchical_partitioner_gives_nodes_to_another_backend(telemetry):
    support = {"tensorrt": DYNAMO_CONVERTERS.keys(), "inductor": {aten.lgamma.default}}
    split, _ = partitioning.hierarchical_adjacency_partition(
        lowered(), min_block_size=1, backend_support_map=support
    )
    (fallback,) = telemetry.only.fallbacks
    assert (fallback.reason, fallback.detail) == ("other_backend", "inductor")
    assert [engine.name for engine in telemetry.only.engines] == [
        name for name, _ in split.named_children() if "tensorrt" in name
    ]


class Heavy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(6)))

    def forward(self, x):
        return torch.lgamma(self.layers(x)).sin()


def test_the_resource_partitioner_splits_engines_further(telemetry, no_build, monkeypatch):
    # The real budget is what is left beside the process's own memory, which moves.
    construct = ResourcePartitioner.__init__

    def with_ten_megabytes(self, *args, **kwargs):
        construct(self, *args, **kwargs)
        self.remaining_memory_budget = 10_000_000

    monkeypatch.setattr(ResourcePartitioner, "__init__", with_ten_megabytes)
    compiled = compile_model(Heavy().eval(), torch.randn(2, 512), enable_resource_partitioning=True)
    first, second = telemetry.spans("torchtrt.partition")
    assert second.attributes["torchtrt.partitioner"] == "resource"
    assert first.attributes["torchtrt.engine.count"] == 2
    result = telemetry.only
    assert second.attributes["torchtrt.engine.count"] == len(engines_in(compiled)) > 2
    assert {e.name for e in result.engines} == {engine.name for engine in engines_in(compiled)}
    assert counts(result) == pairs(second) == {LGAMMA: 1}
    assert sum(engine.node_count for engine in result.engines) + 1 == result.node_count
    assert sum(section.node_count for section in result.sections) == result.node_count
    assert len(result.sections) == len(result.engines) + 1


class Legacy(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(8, 8)

    def forward(self, x):
        x = torch.lgamma(torch.relu(self.linear(x)))
        return torch.relu(x.double()).reshape(x.size(0), -1)


def test_torch_fx_splitter_base(telemetry):
    table = {
        "torch.nn.modules.linear.Linear": None,
        "torch.relu": (([torch.float32],), {}),
        "reshape": None,
        "double": None,
    }
    splitter = splitter_base._SplitterBase(
        torch.fx.symbolic_trace(Legacy()),
        [example()],
        operator_support.OperatorSupport(table),
        splitter_base._SplitterSettingBase(),
    )
    split = splitter()
    span = telemetry.span("torchtrt.partition")
    assert (
        pairs(span)
        == counts(telemetry.only)
        == {
            "no_converter.torch.lgamma": 1,
            "no_converter.size": 1,
            "converter_rejected.torch.relu": 1,
            "non_tensor_boundary.reshape": 1,
        }
    )
    assert "torch.relu(float32)" in span.attributes["torchtrt.operators.supported"]
    assert "torch.relu(float64)" in span.attributes["torchtrt.operators.unsupported"]
    assert len(telemetry.only.engines) == sum("acc" in name for name, _ in split.named_children())
    assert (telemetry.only.frontend, telemetry.only.model_name) == ("fx", "Legacy")


@pytest.mark.skipif(RTX, reason="the RTX flavour has no FX front end")
def test_trt_splitter(telemetry):
    from torch_tensorrt.fx.tools.trt_splitter import TRTSplitter, TRTSplitterSetting
    from torch_tensorrt.fx.tracer.acc_tracer import acc_tracer

    settings = TRTSplitterSetting()
    traced = acc_tracer.trace(Gamma(), [example()])
    settings.exclude_support_node_name = {n.name for n in traced.graph.nodes if "tanh" in n.name}
    TRTSplitter(traced, [example()], settings=settings)()
    assert counts(telemetry.only) == {"no_converter.torch.lgamma": 1, "excluded_op.acc_ops.tanh": 1}
    attributes = telemetry.span("torchtrt.partition").attributes
    assert "acc_ops.relu(float32)" in attributes["torchtrt.operators.supported"]
