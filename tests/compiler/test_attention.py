"""No-GPU mode lowers attention as a GPU does. h200/ holds what an H200 recorded with 2.11."""

import dataclasses
import json
from collections import Counter
from pathlib import Path

import pytest
import torch
import torch_tensorrt
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from tests.compiler import RELEASE, RTX
from tests.compiler.models import compile_model, deformable_resnet, torch_compile
from tests.support import counts
from trt_otel.analysis import layout
from trt_otel.nogpu import mode

FORMS = json.loads((Path(__file__).parent / "h200/attention.json").read_text())
ANSWERS = json.loads((Path(__file__).parent / "h200/answers.json").read_text())
as_on_the_h200 = pytest.mark.skipif(RELEASE != (2, 11) or not RTX, reason="it ran RTX 2.11")


@pytest.fixture(autouse=True)
def target(monkeypatch):
    def choose(*capability):
        chosen = dataclasses.replace(mode.current, capability=capability, build=False)
        monkeypatch.setattr(mode, "current", chosen)

    choose(9, 0)
    return choose


class Attention(torch.nn.Module):
    def __init__(self, causal):
        super().__init__()
        self.causal = causal

    def forward(self, query, key, value, mask=None):
        mask = mask if mask is None else mask.expand(-1, -1, 64, 64)
        grouped = key.shape[1] != query.shape[1]
        return scaled_dot_product_attention(
            query, key, value, mask, is_causal=self.causal, enable_gqa=grouped
        )


def attention(dtype="float16", mask="none", key_heads=8, head_width=32, **_):
    dtype = getattr(torch, dtype)
    inputs = [torch.randn(2, n, 64, head_width, dtype=dtype) for n in (8, key_heads, key_heads)]
    masks = {
        "bool": torch.ones(2, 1, 64, 64, dtype=torch.bool).tril(),
        "float": torch.randn(2, 1, 64, 64, dtype=dtype),
        "bool_expanded": torch.ones(2, 1, 64, 1, dtype=torch.bool),
    }
    return Attention(mask == "causal"), (*inputs, *([masks[mask]] if mask in masks else []))


def kernel_of(graph):
    names = [str(node.target) for node in graph.nodes]
    fused = [name.split("product_")[1] for name in names if "._scaled_dot_product_" in name]
    return fused[0].removesuffix(".default") if fused else "math"


def traced(model, inputs):
    with torch._dispatch.python.enable_python_dispatcher():
        return torch.fx.experimental.proxy_tensor.make_fx(model, tracing_mode="fake")(*inputs)


def name_of(form):
    return "-".join(str(form[part]) for part in ("dtype", "mask", "key_heads", "head_width"))


@as_on_the_h200
@pytest.mark.parametrize("form", FORMS, ids=name_of)
def test_the_kernel_and_the_fallbacks_are_the_gpus(form, telemetry):
    model, inputs = attention(**form)
    program = torch.export.export(model, inputs)
    assert kernel_of(traced(model, inputs).graph) == form["kernel"]
    torch_tensorrt.dynamo.compile(program, inputs=list(inputs), min_block_size=1, dryrun=True)
    assert (counts(telemetry.only), telemetry.only.caveats) == (form["fallbacks"], ())


class First(torch.nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, x):
        return self.net(x)[0]


def recorded_model(name):
    import transformers

    if name == "deformable_resnet":
        return deformable_resnet(), torch.randn(1, 3, 64, 64)
    if name == "bert":
        net = transformers.BertModel(transformers.BertConfig(num_hidden_layers=2, vocab_size=1000))
    else:
        sizes = {"hidden_size": 512, "intermediate_size": 1024, "vocab_size": 2000}
        heads = {"num_attention_heads": 8, "num_key_value_heads": 2}
        config = transformers.LlamaConfig(num_hidden_layers=2, use_cache=False, **sizes, **heads)
        net = transformers.LlamaModel(config)
    return First(net).eval().requires_grad_(False), torch.randint(0, 1000, (2, 128))


@as_on_the_h200
@pytest.mark.parametrize("name", ANSWERS)
def test_a_real_model_has_the_gpus_answer(name, telemetry):
    model, x = recorded_model(name.split()[0])
    if name.endswith("export"):
        compiled = compile_model(model, x, min_block_size=5)
    else:
        compiled = torch_compile(model, min_block_size=5)
    torch.testing.assert_close(compiled(x), model(x), atol=1e-3, rtol=1e-3)
    found = telemetry.compilations
    assert ANSWERS[name] == {
        "outcomes": [compilation.outcome for compilation in found],
        "engines": sum(len(compilation.engines) for compilation in found),
        "fallbacks": sum((Counter(counts(compilation)) for compilation in found), Counter()),
    }
    assert not any(fallback.cpu_artifact for each in found for fallback in each.fallbacks)


@pytest.mark.parametrize(
    ("capability", "form", "kernel"),
    [
        ((9, 0), {"mask": "bool", "key_heads": 2}, "cudnn_attention"),
        ((8, 9), {"mask": "causal", "key_heads": 2}, "flash_attention"),
        ((8, 9), {"head_width": 6}, "flash_attention"),
        ((8, 9), {"mask": "bool"}, "efficient_attention"),
        ((7, 5), {}, "efficient_attention"),
        ((7, 5), {"dtype": "bfloat16"}, "math"),
        ((8, 9), {"dtype": "float64"}, "math"),
    ],
)
def test_the_kernel_follows_the_target_and_runs_on_the_cpu(capability, form, kernel, target):
    target(*capability)
    model, inputs = attention(**form)
    graph = traced(model, inputs)
    assert kernel_of(graph.graph) == kernel
    torch.testing.assert_close(graph(*inputs), model(*inputs), atol=0.03, rtol=0.03)


def test_the_users_own_choice_of_kernel_holds():
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        assert kernel_of(traced(*attention()).graph) == "efficient_attention"
    with sdpa_kernel(SDPBackend.MATH):
        assert kernel_of(traced(*attention()).graph) == "math"


def test_a_choice_that_cannot_be_known_is_marked(telemetry):
    for width in (256, 32):
        model, inputs = attention(head_width=width)
        torch_compile(model)(*inputs)
    wide, narrow = telemetry.compilations
    assert ("version of cuDNN" in wide.caveats[0], narrow.caveats) == (True, ())


@pytest.mark.parametrize("no_gpu", [True, False])
def test_the_cpus_kernel_is_excused_in_no_gpu_mode_alone(no_gpu, telemetry, monkeypatch):
    lay_out = layout.lay_out
    monkeypatch.setattr(
        layout, "lay_out", lambda g, *rest: lay_out(dataclasses.replace(g, no_gpu=no_gpu), *rest)
    )
    kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    torch_compile(lambda x: kernel(x.sin(), x, x)[0].cos())(torch.randn(1, 2, 4, 8))
    assert {fallback.cpu_artifact for fallback in telemetry.only.fallbacks} == {no_gpu}
