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
from trt_otel.nogpu import attention_choice, mode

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


def test_the_choice_is_a_guess_on_a_newer_torch(telemetry, monkeypatch):
    model, inputs = attention(head_width=256)
    for newest in (attention_choice.TORCH, (2, 10)):
        monkeypatch.setattr(attention_choice, "_NEWEST_TORCH", newest)
        torch._dynamo.reset()
        torch_compile(model)(*inputs)
    known, newer = telemetry.compilations
    assert (known.caveats, "This torch is newer" in newer.caveats[0]) == ((), True)


def call(heads=(8, 8, 8), batch=(2,), rows=4, widths=(8, 8), offset=0, grad=False, **options):
    """The keywords that are left are the function's own."""
    shapes = zip(heads, (rows, 4, 4), (widths[0], *widths), strict=True)
    query, key, value = (torch.randn(*batch, *shape).half() for shape in shapes)
    query = torch.cat([query.new_zeros(offset), query.flatten()])[offset:].view(query.shape)
    inputs = (query.requires_grad_(grad), key, value, options.pop("attn_mask", None))
    return lambda q, k, v, mask: scaled_dot_product_attention(q, k, v, mask, **options), inputs


MASK = torch.arange(16.0).view(4, 4) / 8
HUGE_BATCH = {"batch": (1 << 16,), "heads": (1, 1, 1)}


# Each is what torch's own selection gives for CUDA tensors, from that release of torch on.
@pytest.mark.parametrize(
    ("capability", "form", "since"),
    [
        ((9, 0), {"heads": (8, 1, 1)}, {11: "math", 14: "cudnn"}),
        ((8, 9), {"heads": (8, 1, 1)}, {11: "math", 14: "flash"}),
        ((7, 5), {"heads": (8, 1, 1)}, {11: "math", 14: "efficient"}),
        ((9, 0), {"heads": (8, 2, 4), "enable_gqa": True}, {11: "cudnn"}),
        ((8, 9), {"heads": (8, 2, 4), "enable_gqa": True}, {11: "math"}),
        ((9, 0), {"attn_mask": MASK}, {11: "cudnn"}),
        ((8, 9), {"attn_mask": MASK}, {11: "efficient"}),
        ((8, 9), {"attn_mask": MASK.half(), "offset": 1}, {11: "efficient", 13: "math"}),
        ((9, 0), {"dropout_p": 0.1}, {11: "cudnn", 12: "flash"}),
        ((9, 0), {"dropout_p": 0.5}, {11: "cudnn"}),
        ((9, 0), {"dropout_p": 0.5, "rows": 1}, {11: "flash"}),
        ((9, 0), HUGE_BATCH, {11: "cudnn", 13: "flash", 15: "efficient"}),
        ((8, 9), {"batch": ()}, {11: "math", 14: "flash"}),
        ((9, 0), {"widths": (256, 256)}, {11: "cudnn"}),
        ((10, 0), {"widths": (256, 256)}, {11: "flash", 14: "cudnn"}),
        ((10, 0), {"widths": (192, 128)}, {11: "cudnn"}),
        ((8, 9), {"widths": (200, 200), "grad": True}, {11: "efficient"}),
    ],
    ids=lambda value: "-".join(map(str, value)),
)
def test_the_kernel_follows_the_release(capability, form, since, target):
    target(*capability)
    function, inputs = call(**form)
    graph = traced(function, inputs)
    expected = since[max(minor for minor in since if (2, minor) <= attention_choice.TORCH)]
    assert kernel_of(graph.graph).removesuffix("_attention") == expected
    if "dropout_p" not in form:
        torch.testing.assert_close(graph(*inputs), function(*inputs), atol=0.03, rtol=0.03)


@pytest.mark.parametrize("no_gpu", [True, False])
def test_the_cpus_kernel_is_excused_in_no_gpu_mode_alone(no_gpu, telemetry, monkeypatch):
    lay_out = layout.lay_out
    monkeypatch.setattr(
        layout, "lay_out", lambda g, *rest: lay_out(dataclasses.replace(g, no_gpu=no_gpu), *rest)
    )
    kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    torch_compile(lambda x: kernel(x.sin(), x, x)[0].cos())(torch.randn(1, 2, 4, 8))
    assert {fallback.cpu_artifact for fallback in telemetry.only.fallbacks} == {no_gpu}
