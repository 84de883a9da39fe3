"""Has tracing lower attention to the GPU's kernels, and lets those run on the CPU.

torch chooses a kernel by the tensors' device. The CPU's own has no converter, and hides the cases
in which a GPU has no fused kernel either.
"""

import functools
import math
from typing import Any

import torch
from torch._C import DispatchKey
from torch.fx.experimental.symbolic_shapes import guard_or_false
from torch.nn.attention import SDPBackend
from torch.utils import _pytree

from trt_otel.nogpu import attention_choice, guesses, unseen
from trt_otel.nogpu.attention_choice import TORCH, Attention
from trt_otel.runtime.patching import Patches

_aten = torch.ops.aten
_ALIGNMENT = 8
_HIDDEN_FROM_CUDNN = -math.inf if TORCH >= (2, 12) else -65504.0
_math_is_allowed = torch.backends.cuda.math_sdp_enabled()

_library = torch.library.Library("aten", "IMPL")  # Its kernels last as long as it does.


def install() -> None:
    # Only tracing goes through the Python dispatcher, so eager calls are as they were.
    public = _aten.scaled_dot_product_attention.default
    public.py_impl(DispatchKey.CompositeImplicitAutograd)(_lower)
    for name in ("efficient", "flash", "cudnn"):
        kernel = getattr(_aten, f"_scaled_dot_product_{name}_attention").default
        _library.impl(kernel, functools.partial(_run_on_the_cpu, kernel), "CPU")
    # A script may allow only a GPU's kernels, and an eager call would then have none to run on.
    patches = Patches()
    patches.replace(torch._C, "_set_sdp_use_math", _allow_math)
    patches.replace(torch._C, "_get_math_sdp_enabled", unseen.by_dynamo(lambda: _math_is_allowed))


@unseen.by_dynamo
def _allow_math(allowed: bool) -> None:
    global _math_is_allowed
    _math_is_allowed = allowed


def _lower(*args: Any, **kwargs: Any) -> Any:
    given = Attention(*args, **kwargs)
    call = given.batched()
    kernel = attention_choice.choose(call, torch.cuda.get_device_capability())
    if doubt := attention_choice.doubt():
        guesses.note(doubt)
    if kernel == SDPBackend.MATH:
        if not _math_is_allowed:
            raise RuntimeError("No available kernel. A GPU has none for this attention either.")
        return _unfused(args, kwargs)
    output = _fused(call, kernel)
    return output if call is given else output.squeeze(0)


def _fused(call: Attention, kernel: Any) -> Any:
    query, key, value = tensors = call[:3]
    flags = (call.dropout_p, call.is_causal)
    if kernel == SDPBackend.FLASH_ATTENTION:
        width = query.shape[-1]
        scale = 1 / math.sqrt(width) if call.scale is None else call.scale
        padded = map(_padded, tensors) if width % _ALIGNMENT else tensors
        output = _aten._scaled_dot_product_flash_attention(*padded, *flags, scale=scale)[0]
        return _aten.slice(output, -1, 0, width) if width % _ALIGNMENT else output
    for_backward = call.needs_gradients
    if kernel == SDPBackend.CUDNN_ATTENTION:
        operator = _aten._scaled_dot_product_cudnn_attention
        bias = _bias(call, _HIDDEN_FROM_CUDNN)
    else:
        operator, bias = _aten._scaled_dot_product_efficient_attention, _bias(call, -math.inf)
        if bias is not None:
            for_backward |= TORCH >= (2, 14) and torch.is_grad_enabled() and bias.requires_grad
            bias = _aligned(bias).expand(*query.shape[:3], key.shape[2])
    return operator(query, key, value, bias, for_backward, *flags, scale=call.scale)[0]


def _unfused(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """torch's own lowering, which is the same on every device once the CPU's kernel is off."""
    was_enabled = torch.backends.cuda.flash_sdp_enabled()
    torch.backends.cuda.enable_flash_sdp(False)
    try:
        public = _aten.scaled_dot_product_attention.default
        return public._op_dk(DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
    finally:
        torch.backends.cuda.enable_flash_sdp(was_enabled)


def _bias(call: Attention, hidden: float) -> Any:
    mask = call.attn_mask
    if mask is None or mask.dtype != torch.bool:
        return mask
    return torch.where(mask, 0.0, torch.scalar_tensor(hidden, dtype=call.query.dtype))


def _padded(tensor: Any) -> Any:
    return torch.nn.functional.pad(tensor, (0, _ALIGNMENT - tensor.shape[-1] % _ALIGNMENT))


def _aligned(bias: Any) -> Any:
    *strides, last = bias.stride()
    aligned = all(isinstance(stride, int) and stride % _ALIGNMENT == 0 for stride in strides)
    if aligned and guard_or_false(last == 1):
        return bias
    return _aten.slice(_padded(bias), -1, 0, bias.shape[-1])


def _run_on_the_cpu(kernel: Any, *args: Any, **kwargs: Any) -> Any:
    """The attention, laid out as the GPU's would be. What only a backward pass reads is zero."""
    given = dict(zip((a.name for a in kernel._schema.arguments), args, strict=False)) | kwargs
    attention, _ = _aten._scaled_dot_product_attention_math(
        *args[:3],
        given.get("attn_bias"),
        given.get("dropout_p", 0.0),
        given.get("is_causal", False),
        scale=given.get("scale"),
        enable_gqa=True,
    )
    shapes = kernel(*_pytree.tree_map_only(torch.Tensor, _like("meta"), args), **kwargs)
    output, *rest = _pytree.tree_map_only(torch.Tensor, _like("cpu"), shapes)
    return (output.copy_(attention), *rest)


def _like(where: str) -> Any:
    return lambda tensor: torch.zeros_like(tensor, device=where)
