"""Attention, and the options of transformers that avoid a fallback inside it."""

from trt_otel.records.remedies.entry import FallsBack, Pair, Releases, Remedy
from trt_otel.records.remedies.forms import (
    FROM_2_15,
    UNTIL_2_14,
    missing,
    rejected,
    rewrite,
    setting,
)

_VALIDATORS = tuple(
    f"scaled_dot_product_{kernel}attention_validator"
    for kernel in ("", "flash_", "efficient_", "cudnn_")
)
_HEADS = "torch.randn(1, 2, 4, 8)"

_SIZES = """
sizes = dict(num_hidden_layers=1, hidden_size=16, intermediate_size=16, vocab_size=32)
sizes.update(num_attention_heads=2)
ids = torch.randint(3, 32, (1, 4))"""
_COMPILE = """\
model.forward = torch.compile(model.forward, backend="tensorrt", options=dict(min_block_size=1))"""
_ENCODER = f"""{_SIZES}
sizes.update(hidden_size=12)  # No fused kernel takes heads of width 6.
CHANGE
model = transformers.BertModel(config).eval()
{_COMPILE}
with torch.no_grad():
    result = model(ids).last_hidden_state
"""
_EXPERTS = f"""{_SIZES}
sizes.update(num_key_value_heads=2, attn_implementation="eager")
CHANGE
model = transformers.MixtralModel(config).eval()
{_COMPILE}
with torch.no_grad():
    result = model(ids, use_cache=False).last_hidden_state
"""
_MIXTRAL = 'config = transformers.MixtralConfig(**sizes, experts_implementation="{}")'
_DECODER = f"""{_SIZES}
config = transformers.LlamaConfig(**sizes, attn_implementation="eager")
model = transformers.LlamaForCausalLM(config).eval()
{_COMPILE}
with torch.no_grad():
    CHANGE
"""

REMEDIES = (
    Remedy(
        name="attention",
        problem="TensorRT's attention layer needs keys and values of one shape, and queries that "
        "differ from them only in length. In 2.11 the length must match too.",
        advice="Set `decompose_attention=True`, which builds attention from matrix products and a "
        "softmax.",
        aliases=(
            "sdpa",
            "scaled_dot_product_attention",
            "_scaled_dot_product_flash_attention",
            "_scaled_dot_product_efficient_attention",
            "_scaled_dot_product_cudnn_attention",
            "MultiheadAttention",
        ),
        validators=_VALIDATORS,
        pairs=(
            setting(
                FallsBack(""),
                "",
                "decompose_attention=True",
                forward="return F.scaled_dot_product_attention(q, k, v)",
                q=_HEADS,
                k=_HEADS,
                v="torch.randn(1, 2, 4, 16)",
                releases=UNTIL_2_14,  # From 2.15, export decomposes it without being asked.
            ),
            setting(
                rejected("attention"),
                "",
                "decompose_attention=True",
                forward="return F.scaled_dot_product_attention(q, k, k, enable_gqa=True)",
                frontend="torch_compile",
                q=_HEADS,
                k="torch.randn(1, 1, 4, 8)",
                releases=Releases(first=(2, 14), last=(2, 14)),
            ),
        ),
    ),
    Remedy(
        name="unfused_attention",
        problem="torch found no fused kernel for this attention, and its plain form has a softmax "
        "with no converter. That happens with unusual head widths, with a mask expanded along its "
        "last dimension, and in older releases with grouped queries in float32.",
        advice="Set `enable_experimental_decompositions=True`, which lowers that softmax to "
        "operators that convert.",
        aliases=("sdpa", "scaled_dot_product_attention"),
        operators=("aten._safe_softmax",),
        pairs=(
            setting(
                missing("aten._safe_softmax"),
                "",
                "enable_experimental_decompositions=True",
                forward="return F.scaled_dot_product_attention(x, x, x)",
                frontend="torch_compile",
                x="torch.randn(1, 2, 4, 6)",
            ),
        ),
    ),
    Remedy(
        name="grouped_mm",
        problem="TensorRT has no converter for `grouped_mm` before 2.15. From 2.15 it needs a 2-D "
        "input, 3-D weights, offsets and no bias.",
        advice="Pick each row's weights by indexing and multiply with `torch.bmm`. That copies the "
        "weights for every row, so it suits few rows.",
        operators=("aten._grouped_mm", "transformers.grouped_mm_fallback"),
        validators=("grouped_mm_validator",),
        pairs=(
            rewrite(
                FallsBack("", "aten._grouped_mm"),
                "return F.grouped_mm(x, weights, offs=ends)",
                """
                group = (torch.arange(4, device=x.device)[:, None] >= ends).sum(1)
                return torch.bmm(x[:, None], weights[group])[:, 0]
                """,
                x="torch.randn(4, 8, dtype=torch.bfloat16)",
                weights="torch.randn(2, 8, 8, dtype=torch.bfloat16)",
                ends="torch.tensor([1, 4], dtype=torch.int32)",
                releases=UNTIL_2_14,
                tolerance=0.05,
            ),
            rewrite(
                rejected("aten._grouped_mm"),
                "return F.grouped_mm(x, weights)",
                "return torch.bmm(x, weights)",
                x="torch.randn(2, 4, 8, dtype=torch.bfloat16)",
                weights="torch.randn(2, 8, 8, dtype=torch.bfloat16)",
                releases=FROM_2_15,
                tolerance=0.05,
            ),
        ),
    ),
)

# These take the place of the general entry where the line is inside transformers.
IN_TRANSFORMERS = (
    Remedy(
        name="transformers_cache",
        problem="The default key-value cache of transformers starts as `torch.tensor([])`, which "
        "TensorRT cannot concatenate with the keys.",
        advice="If you call the model once for each input, pass `use_cache=False`. With "
        "`generate()`, leave it: only the step that reads the prompt has this fallback. Do not "
        "switch to a static cache, whose updates are lost unless the model is compiled with "
        "`use_distributed_mode_trace=True`, so that the text goes wrong after a few tokens.",
        aliases=("transformers", "cat", "cache_implementation", "DynamicCache"),
        validators=("cat_validator",),
        pairs=(
            Pair(
                symptom=rejected("aten.cat"),
                before="result = model(ids).logits",
                after="result = model(ids, use_cache=False).logits",
                program=_DECODER,
                releases=UNTIL_2_14,
            ),
        ),
    ),
    Remedy(
        name="transformers_attention",
        problem="The `sdpa` attention of transformers takes forms that TensorRT refuses.",
        advice='Load the model with `attn_implementation="eager"`.',
        aliases=("transformers", "attn_implementation"),
        validators=_VALIDATORS,
        operators=("aten._safe_softmax",),
        pairs=(
            Pair(
                symptom=missing("aten._safe_softmax"),
                before='config = transformers.BertConfig(**sizes, attn_implementation="sdpa")',
                after='config = transformers.BertConfig(**sizes, attn_implementation="eager")',
                program=_ENCODER,
            ),
        ),
    ),
    Remedy(
        name="transformers_experts",
        problem="The mixture-of-experts layers of transformers use a grouped matrix product, which "
        "TensorRT does not take in this form.",
        advice='Load the model with `experts_implementation="batched_mm"`. That copies an '
        "expert's weights for every token, so it suits decoding and short prompts.",
        aliases=("transformers", "experts_implementation", "moe"),
        operators=("aten._grouped_mm", "transformers.grouped_mm_fallback"),
        calls=("histc",),
        validators=("grouped_mm_validator",),
        pairs=(
            Pair(
                symptom=FallsBack("", "grouped_mm"),
                before=_MIXTRAL.format("grouped_mm"),
                after=_MIXTRAL.format("batched_mm"),
                program=_EXPERTS,
            ),
        ),
    ),
)
