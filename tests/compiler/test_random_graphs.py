"""Random graphs and settings through the real partitioners: every account of them agrees."""

import json
import logging
import random
import re
from collections import Counter

import pytest
import torch

from tests.compiler.models import code_of, compile_model, engines_in, structure
from tests.recordings import write_compilations
from tests.support import Telemetry, counts, pairs
from trt_otel.cli.main import main

STEPS = [
    *[lambda a, b: a + b, lambda a, b: a * b, lambda a, b: a.sin(), lambda a, b: a.relu()] * 2,
    lambda a, b: a.sigmoid(),
    lambda a, b: a.tanh(),
    lambda a, b: a.sort(1)[0],
    lambda a, b: torch.cat(a.split(4, 1)[::-1], 1),
    lambda a, b: a.lgamma(),
    lambda a, b: a.cummax(1)[0],
    lambda a, b: a + torch.rand_like(b),
    lambda a, b: a.double().float(),
]
EXCLUDABLE = [
    f"torch.ops.aten.{name}" for name in ("sigmoid.default", "tanh.default", "mul.Tensor")
]


class RandomGraph(torch.nn.Module):
    def __init__(self, generator):
        super().__init__()
        self.steps = [
            (generator.choice(STEPS), *(generator.randint(max(0, n - 3), n) for _ in "ab"))
            for n in range(generator.randint(1, 24))
        ]

    def forward(self, x):
        values = [x]
        for step, a, b in self.steps:
            values.append(step(values[a], values[b]))
        return values[-1], values[len(values) // 2].cos()


def operators_in_pytorch(module):
    """Read from the compiled module. A getitem that unpacks a partition is no node."""
    return Counter(
        torch.fx.node._get_qualified_name(node.target)
        for graph in module.modules()
        if isinstance(graph, torch.fx.GraphModule)
        for node in graph.graph.nodes
        if node.op == "call_function"
        and not ("getitem" in node.name and node.args[0].op == "call_module")
    )


@pytest.mark.parametrize("seed", range(30))
def test_random_graph(seed, no_build, caplog, tmp_path, capsys):
    generator = random.Random(seed)
    model = RandomGraph(generator)
    settings = {
        "min_block_size": generator.choice([1, 1, 2, 3, 5]),
        "use_fast_partitioner": generator.random() < 0.5,
        "torch_executed_ops": set(generator.sample(EXCLUDABLE, generator.randint(0, 2))),
    }
    plain = compile_model(model, **settings)
    telemetry = Telemetry()
    with caplog.at_level(logging.INFO, "trt_otel"):
        module = compile_model(model, **settings)
    assert structure(module) == structure(plain)

    result = telemetry.only
    by_operator = Counter()
    for fallback in result.fallbacks:
        by_operator[fallback.operator] += fallback.count
    assert by_operator == operators_in_pytorch(module)
    assert sorted(engine.node_count for engine in result.engines) == sorted(
        len(re.findall(r"^ +\w+ = (?!self\.)", code_of(engine), re.MULTILINE))
        for engine in engines_in(module)
    )
    assert sum(e.node_count for e in result.engines) + by_operator.total() == result.node_count
    assert sum(section.node_count for section in result.sections) == result.node_count
    assert "unknown" not in {fallback.reason for fallback in result.fallbacks}

    assert pairs(telemetry.span()) == telemetry.fallback_counts() == counts(result)
    assert all(f"{operator} x{count} (" in caplog.text for operator, count in by_operator.items())
    write_compilations([result], tmp_path)
    capsys.readouterr()
    assert main(["report", str(tmp_path), "--format", "json"]) == 0
    (reported,) = json.loads(capsys.readouterr().out)["compilations"]
    assert {f"{f['reason']}.{f['operator']}": f["count"] for f in reported["fallbacks"]} == counts(
        result
    )
