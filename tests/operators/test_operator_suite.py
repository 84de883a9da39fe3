"""Compiles a sample of every operator in PyTorch's suite, with no builds: `make test-operators`.

Each is also compared with the graph that went in. What each one gave is kept in
`.pytest_cache/d/operators/results.jsonl`.
"""

import dataclasses
import functools
import gc
import json
from collections import Counter

import pytest
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import trt_otel
from tests.compiler import torch_tensorrt
from trt_otel.nogpu import mode
from trt_otel.records import reasons

OPERATORS = {info.full_name: info for info in op_db}
KEPT = ("fallbacks", "failure", "hazards", "verification")
DTYPES = (torch.float32, torch.int64, torch.bool, torch.complex64)


class Call(torch.nn.Module):
    """One call, with its tensors as the model's inputs."""

    def __init__(self, function, sample):
        super().__init__()
        self.function = function
        self.leaves, self.spec = pytree.tree_flatten(((sample.input, *sample.args), sample.kwargs))
        self.inputs = tuple(leaf for leaf in self.leaves if isinstance(leaf, torch.Tensor))

    def forward(self, *tensors):
        given = iter(tensors)
        leaves = [next(given) if isinstance(x, torch.Tensor) else x for x in self.leaves]
        args, kwargs = pytree.tree_unflatten(leaves, self.spec)
        return self.function(*args, **kwargs)


def exported(info):
    """The first sample with more than one element, or nothing if torch cannot export it."""
    dtype = next((d for d in DTYPES if d in info.supported_dtypes("cpu")), None)
    if dtype is None:
        return None
    calls = [Call(info.op, sample) for sample in info.sample_inputs("cpu", dtype)]
    calls = [call for call in calls if call.inputs]
    calls = [call for call in calls if call.inputs[0].numel() > 1] or calls
    try:
        return torch.export.export(calls[0], calls[0].inputs), calls[0].inputs
    except Exception:
        return None


def operators_in_pytorch(module):
    """Read from the compiled module. A getitem that unpacks a partition is no node."""
    graphs = [module, *(child for name, child in module.named_children() if "_run_on_" in name)]
    return Counter(
        torch.fx.node._get_qualified_name(node.target)
        for graph in graphs
        if isinstance(graph, torch.fx.GraphModule)
        for node in graph.graph.nodes
        if node.op == "call_function"
        and not ("getitem" in node.name and node.args[0].op == "call_module")
    )


@functools.cache
def outcome(name):
    """The record of the operator's compile and what its module runs in PyTorch, if it has them."""
    sample = exported(OPERATORS[name])
    if sample is None:
        return None, None
    program, inputs = sample
    compilations = []
    trt_otel.instrument()
    gc.freeze()  # The compiler collects garbage after every engine.
    with trt_otel.on_compilation(compilations.append):
        try:
            module = torch_tensorrt.dynamo.compile(program, list(inputs), min_block_size=1)
        except Exception:
            module = None
    (compilation,) = compilations
    return compilation, None if module is None else operators_in_pytorch(module)


@pytest.fixture(autouse=True)
def _no_build(clean_slate, monkeypatch):
    monkeypatch.setenv("TRT_OTEL_VERIFY", "1")
    monkeypatch.setattr(mode, "current", dataclasses.replace(mode.current, build=False))


@pytest.fixture(scope="module")
def results(request):
    with (request.config.cache.mkdir("operators") / "results.jsonl").open("w", buffering=1) as file:
        yield file


@pytest.mark.parametrize("name", OPERATORS)
def test_the_record_agrees_with_the_compiled_module(name, results):
    compilation, in_pytorch = outcome(name)
    if compilation is None:
        pytest.skip("torch cannot export a sample with a tensor in it")
    kept = {k: v for k, v in dataclasses.asdict(compilation).items() if k.startswith(KEPT)}
    print(json.dumps({"name": name, "in_pytorch": in_pytorch, **kept}), file=results)

    assert (in_pytorch is None) == (compilation.failure is not None)
    if in_pytorch is not None:
        recorded = Counter()
        for fallback in compilation.fallbacks:
            recorded[fallback.operator] += fallback.count
        assert recorded == in_pytorch
        assert "unknown" not in {fallback.reason for fallback in compilation.fallbacks}


def test_only_the_operators_that_lose_an_update_have_a_hazard():
    """Their samples are in training mode, so they update the running statistics."""
    compiled = {name: c for name in OPERATORS if (c := outcome(name)[0]) and not c.failure}
    found = {name: {each.cause for each in c.hazards} for name, c in compiled.items() if c.hazards}
    norms = ("native_batch_norm", "_native_batch_norm_legit", "_batch_norm_with_update")
    norms += ("nn.functional.batch_norm", "nn.functional.instance_norm")
    assert found == {name: {"state_update_dropped"} for name in norms}
    results = Counter(each.verification.result for each in compiled.values())
    print(dict(results))
    assert results["not_compared"] <= len(compiled) / 50


def test_nine_in_ten_rejections_have_a_remedy_in_plain_words():
    rejections = [
        (name, fallback)
        for name in OPERATORS
        if (compilation := outcome(name)[0])
        for fallback in compilation.fallbacks
        if fallback.reason == "converter_rejected"
    ]
    general = reasons.describe("converter_rejected").remedy
    obscure = [
        f"{name}: {fallback.detail}"
        for name, fallback in rejections
        if not fallback.explanation
        or fallback.remedy in ("", general)
        or "validator" in fallback.explanation + fallback.remedy
    ]
    print(f"{len(rejections) - len(obscure)} of {len(rejections)} rejections are in plain words")
    assert len(rejections) >= 20
    assert len(obscure) <= len(rejections) / 10, obscure
