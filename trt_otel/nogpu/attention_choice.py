"""Which kernel torch would choose for `scaled_dot_product_attention` on the target GPU."""

import os
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true
from torch.nn.attention import SDPBackend

_CUDNN, _FLASH = SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION
_EFFICIENT, MATH = SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH
_DEFAULT_ORDER = [_FLASH, _EFFICIENT, MATH, _CUDNN]
_HALVES = (torch.float16, torch.bfloat16)
_WIDEST_FOR_ANY_CUDNN = 128
# No release note says when this came, but the function's own documentation has it.
_EFFICIENT_TAKES_GROUPS = "Memory-efficient attention also supports" in (
    torch.nn.functional.scaled_dot_product_attention.__doc__ or ""
)


class Attention(NamedTuple):
    """The arguments of one call."""

    query: Any
    key: Any
    value: Any
    attn_mask: Any = None
    dropout_p: float = 0.0
    is_causal: bool = False
    scale: float | None = None
    enable_gqa: bool = False

    @property
    def is_grouped(self) -> bool:
        heads = self.query.shape[1]
        return not all(guard_or_false(each.shape[1] == heads) for each in (self.key, self.value))


def choose(call: Attention, capability: tuple[int, int]) -> tuple[Any, str]:
    """The kernel, and what had to be guessed to choose it, if anything."""
    if not _could_be_fused(call):
        return MATH, ""
    fits = {
        _CUDNN: torch.backends.cuda.cudnn_sdp_enabled() and _fits_cudnn(call, capability),
        _FLASH: torch.backends.cuda.flash_sdp_enabled() and _fits_flash(call, capability),
        _EFFICIENT: torch.backends.cuda.mem_efficient_sdp_enabled()
        and _fits_efficient(call, capability),
        MATH: torch.backends.cuda.math_sdp_enabled(),
    }
    order = _priority(capability)
    kernel = next((kernel for kernel in order if fits[kernel]), MATH)
    return kernel, _doubt(call, kernel, prefers_cudnn=order[0] == _CUDNN)


def _priority(capability: tuple[int, int]) -> list[Any]:
    order = map(SDPBackend, torch._C._get_sdp_priority_order())
    known = [kernel for kernel in order if kernel in _DEFAULT_ORDER]
    put_last = os.environ.get("TORCH_CUDNN_SDPA_DEPRIORITIZED") == "1"
    if known == _DEFAULT_ORDER and capability[0] in (9, 10) and not put_last:
        return [_CUDNN, *known[:-1]]
    return known


def _doubt(call: Attention, kernel: Any, *, prefers_cudnn: bool) -> str:
    name = kernel.name.lower()
    wide = not guard_or_false(call.query.shape[3] <= _WIDEST_FOR_ANY_CUDNN)
    if prefers_cudnn and call.query.dtype in _HALVES and wide:
        return (
            f"No-GPU mode chose {name} for attention with heads wider than 128. On a GPU the "
            "choice depends on the version of cuDNN, so the result may differ."
        )
    if kernel == _EFFICIENT and call.is_grouped:
        return (
            f"No-GPU mode chose {name} for grouped-query attention, going by this torch's "
            "documentation. That has not been checked on a GPU, so the result may differ."
        )
    return ""


def _could_be_fused(call: Attention) -> bool:
    """What every kernel asks. Anything else goes to torch, which also refuses what is invalid."""
    query, key, value, mask = call[:4]
    tensors = (query, key, value)
    if any(each.is_nested or each.dim() != 4 or each.dtype != query.dtype for each in tensors):
        return False
    if mask is not None:
        valid = mask.dtype in (torch.bool, query.dtype) and mask.dim() >= 2
        if call.is_causal or not valid:
            return False
    conditions = [
        *(each.stride(-1) == 1 for each in (*tensors, mask) if each is not None),
        *(each.shape[0] == query.shape[0] for each in (key, value)),
        *(size != 0 for each in tensors for size in each.shape),
        query.shape[3] == key.shape[3],
    ]
    if not all(map(guard_or_false, conditions)):
        return False
    divides = (guard_or_false(query.shape[1] % each.shape[1] == 0) for each in (key, value))
    return not call.is_grouped or (call.enable_gqa and all(divides))


def _widths_fit(call: Attention, *, multiple_of: int = 1, at_most: int = 1 << 16) -> bool:
    widths = (call.query.shape[3], call.value.shape[3])
    return all(
        guard_or_false(w % multiple_of == 0) and guard_or_false(w <= at_most) for w in widths
    )


def _fits_cudnn(call: Attention, capability: tuple[int, int]) -> bool:
    if capability < (8, 0) or call.query.dtype not in _HALVES:
        return False
    if torch.are_deterministic_algorithms_enabled() or guard_or_false(call.key.shape[2] == 1):
        return False
    if (mask := call.attn_mask) is not None:
        full = (*call.query.shape[:3], call.key.shape[2])
        sizes = zip(reversed(mask.shape), reversed(full), strict=False)
        fitting = (statically_known_true(a == b) or statically_known_true(a == 1) for a, b in sizes)
        if mask.requires_grad or mask.dim() not in (2, 4) or not all(fitting):
            return False
    return _widths_fit(call, multiple_of=8, at_most=_WIDEST_FOR_ANY_CUDNN)


def _fits_flash(call: Attention, capability: tuple[int, int]) -> bool:
    query, key, value = call[:3]
    return (
        capability >= (8, 0)
        and query.dtype in _HALVES
        and call.attn_mask is None
        and (not call.is_causal or guard_or_false(query.shape[2] == key.shape[2]))
        and guard_or_false(query.shape[3] == value.shape[3])
        and _widths_fit(call, at_most=256)
    )


def _fits_efficient(call: Attention, capability: tuple[int, int]) -> bool:
    dtype, major = call.query.dtype, capability[0]
    if dtype not in (torch.float32, *(_HALVES if major >= 8 else _HALVES[:1])):
        return False
    has_tensor_cores = major >= 8 or (major == 7 and dtype in _HALVES)
    alignment = 16 // dtype.itemsize if has_tensor_cores else 1
    grouping_fits = _EFFICIENT_TAKES_GROUPS or not call.is_grouped
    return grouping_fits and _widths_fit(call, multiple_of=alignment)
