"""Conditions on pooling, convolution, attention and other layers."""

from typing import Any

import torch_tensorrt
from torch_tensorrt import _utils

from trt_otel.analysis.conditions.arguments import Arguments, dtype, is_static, shape


def norm_statistics(node: Arguments) -> str | None:
    if "norm" in node.name and node.uses_later_outputs:
        return (
            "The model uses the mean or deviation that this normalisation works out, and TensorRT "
            "returns only the normalised tensor."
        )
    return None


def avg_pool_ceil_mode(node: Arguments) -> str | None:
    if node["ceil_mode"]:
        return (
            f"This average pooling, with kernel {node['kernel_size']} on {shape(node[0])}, has "
            "`ceil_mode=True`, which TensorRT does not take."
        )
    return None


def avg_pool_divisor(node: Arguments) -> str | None:
    if divisor := node["divisor_override"]:
        return (
            f"This average pooling has `divisor_override={divisor}`, which TensorRT does not take."
        )
    return None


def max_pool_dilation(node: Arguments) -> str | None:
    if set(node["dilation"]) != {1}:
        return f"This max pooling has `dilation={node['dilation']}`, which TensorRT does not take."
    return None


def max_pool_ceil_mode(node: Arguments) -> str | None:
    if node["ceil_mode"]:
        return (
            f"This max pooling, with kernel {node['kernel_size']} on {shape(node[0])}, has "
            "`ceil_mode=True`, which TensorRT does not take."
        )
    return None


def adaptive_max_pool(node: Arguments) -> str | None:
    pooled = f"It pools {shape(node[0])} to {shape(node['output_size'])}"
    if node.uses_later_outputs:
        return f"{pooled} and the model uses the indices, which TensorRT does not return."
    return (
        f"{pooled}. TensorRT needs static sizes, and TensorRT-RTX an output no larger than the "
        "input."
    )


def antialiased_resize(node: Arguments) -> str | None:
    if not node.setting("convert_antialiased_resize"):
        return "Antialiased resizing stays in PyTorch unless `convert_antialiased_resize` is set."
    return (
        f"It resizes {dtype(node[0])} {shape(node[0])} to {shape(node['output_size'])}, and "
        "TensorRT needs a floating-point image and static sizes."
    )


def strided_dilated_deconvolution(node: Arguments) -> str | None:
    stride, dilation = node["stride"], node["dilation"]
    if node["transposed"] and is_static(*stride, *dilation) and min(max(stride), max(dilation)) > 1:
        return (
            f"This transposed convolution has both `stride={stride}` and "
            f"`dilation={dilation}`, for which TensorRT-RTX has no kernel."
        )
    return None


def turing_conv3d(node: Arguments) -> str | None:
    if _targets_turing(node) and node[0].ndim == 5 and not node["transposed"]:
        return "It is a 3-D convolution, which TensorRT-RTX cannot run on a Turing GPU."
    return None


def turing_cdist(node: Arguments) -> str | None:
    return "This `cdist` needs a matrix product, which TensorRT-RTX refuses for a Turing GPU."


def turing_float32(node: Arguments) -> str | None:
    if _targets_turing(node) and "float32" in map(dtype, node.tensors):
        return (
            f"TensorRT-RTX cannot run `{node.name}` in float32 on a Turing GPU, and one is a "
            "target."
        )
    return None


def grouped_convolution(node: Arguments) -> str | None:
    if node["groups"] > 1:
        return (
            f"TensorRT-RTX refuses this {dtype(node[0])} convolution with "
            f"`groups={node['groups']}` on {shape(node[0])}."
        )
    return None


def training_mode(node: Arguments) -> str | None:
    return f"This dropout, with `p={node['p']}`, was traced in training mode."


def embedding_bag(node: Arguments) -> str | None:
    if node.setting("immutable_weights") is False:
        return (
            "The engine is to be refittable (`immutable_weights=False`), and `embedding_bag` "
            "cannot be refitted."
        )
    if node["indices"].ndim != 1:
        return (
            f"Its indices have the shape {shape(node['indices'])}, and TensorRT needs one "
            "dimension."
        )
    if node.uses_later_outputs:
        return "The model uses the offsets or sizes of the bags, which TensorRT does not return."
    return None


def attention(node: Arguments) -> str | None:
    query, key, value = (shape(node[position]) for position in range(3))
    found = f"Its queries are {query}, its keys {key} and its values {value}"
    if node["compute_log_sumexp"] or node["return_debug_mask"]:
        return (
            "It was traced for training, and returns values that TensorRT's attention layer does "
            "not."
        )
    if node["is_causal"] and node["attn_mask"] is not None:
        return (
            "It has both `attn_mask` and `is_causal=True`, and TensorRT's attention layer takes "
            "only one."
        )
    if key != value:
        return f"{found}. TensorRT's attention layer needs keys and values of one shape."
    if _without_length(node[0]) != _without_length(node[1]):
        if node[0].ndim == 4 and shape(node[0].shape[1:2]) != shape(node[1].shape[1:2]):
            return f"{found}. TensorRT refuses this kernel when queries have more heads than keys."
        return f"{found}. TensorRT's attention layer does not take that combination of shapes."
    if query != key and torch_tensorrt.__version__.startswith(("2.11.", "2.12.")):
        return f"{found}. This release needs queries and keys of one length."
    if node["enable_gqa"]:
        return "It has `enable_gqa=True`, which this release does not take."
    return (
        f"{found}, in {dtype(node[0])}. TensorRT's attention layer refuses constant keys, a "
        "bfloat16 query that is used twice, and an output that alone is quantized to FP8."
    )


def grouped_mm(node: Arguments) -> str | None:
    extra = (
        "a bias"
        if node["bias"] is not None
        else "no offsets"
        if node["offs"] is None
        else "offsets"
    )
    return (
        f"It multiplies {shape(node[0])} by {shape(node[1])} with {extra}. TensorRT needs two and "
        "three dimensions, offsets and no bias."
    )


def cond(node: Arguments) -> str | None:
    return "An operator in one of its branches does not convert, so both stay in PyTorch."


def write_back(node: Arguments) -> str | None:
    return (
        "The model changes an input or a buffer in place, and TensorRT cannot copy the new value "
        "back."
    )


def in_place_plugin(node: Arguments) -> str | None:
    return "This custom operator changes its arguments in a way that its TensorRT plugin cannot."


def _without_length(tensor: Any) -> str:
    return shape([*tensor.shape[:-2], tensor.shape[-1]])


def _targets_turing(node: Arguments) -> bool:
    targets = getattr(_utils, "trt_rtx_targets_turing", None)  # From 2.15.
    return bool(targets and targets(node.settings))


CONDITIONS = (
    norm_statistics,
    avg_pool_ceil_mode,
    avg_pool_divisor,
    max_pool_dilation,
    max_pool_ceil_mode,
    adaptive_max_pool,
    antialiased_resize,
    strided_dilated_deconvolution,
    turing_conv3d,
    turing_cdist,
    turing_float32,
    grouped_convolution,
    training_mode,
    embedding_bag,
    attention,
    grouped_mm,
    cond,
    write_back,
    in_place_plugin,
)
