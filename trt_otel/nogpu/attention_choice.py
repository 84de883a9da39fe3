"""Which kernel torch would choose for `scaled_dot_product_attention` on the target GPU.

The rules are those of torch's `sdp_utils.cpp`, which cannot run without a driver.
"""

import os
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import (
    guard_or_false,
    guard_or_true,
    statically_known_true,
)
from torch.nn.attention import SDPBackend

TORCH = tuple(map(int, torch.__version__.split(".")[:2]))
_NEWEST_TORCH = (2, 15)
_NEWEST_GPU = (12, 1)
_CUDNN_VERSION = torch._C._cudnn.getVersionInt() if torch._C._has_cudnn else 0

_CUDNN, _FLASH = SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION
_EFFICIENT, MATH = SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH
_DEFAULT_ORDER = [_FLASH, _EFFICIENT, MATH, _CUDNN]
_HALVES = (torch.float16, torch.bfloat16)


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
    def needs_gradients(self) -> bool:
        return torch.is_grad_enabled() and any(each.requires_grad for each in self[:3])

    def batched(self) -> "Attention":
        """From 2.14 the kernels take a call with no batch dimension as a batch of one."""
        if TORCH < (2, 14) or any(each.is_nested or each.dim() != 3 for each in self[:3]):
            return self
        query, key, value = (each.unsqueeze(0) for each in self[:3])
        mask = self.attn_mask
        while mask is not None and mask.dim() < 4:
            mask = mask.unsqueeze(0)
        return self._replace(query=query, key=key, value=value, attn_mask=mask)


def choose(call: Attention, capability: tuple[int, int]) -> Any:
    """The first kernel that is on and fits. With `MATH`, torch also refuses what is invalid."""
    if capability > _NEWEST_GPU or not _could_be_fused(call):
        return MATH
    cuda = torch.backends.cuda
    # Asked in turn, since a question about a dynamic size adds a guard.
    fits = {
        _CUDNN: lambda: cuda.cudnn_sdp_enabled() and _fits_cudnn(call, capability),
        _FLASH: lambda: cuda.flash_sdp_enabled() and _fits_flash(call, capability),
        _EFFICIENT: lambda: cuda.mem_efficient_sdp_enabled() and _fits_efficient(call, capability),
        MATH: cuda.math_sdp_enabled,
    }
    return next((kernel for kernel in _priority(capability) if fits[kernel]()), MATH)


def doubt() -> str:
    """Why the choice is a guess, if it is one."""
    if TORCH <= _NEWEST_TORCH:
        return ""
    return (
        "No-GPU mode chose attention kernels by the rules of torch {}.{}. This torch is newer, "
        "so the result on a GPU may differ.".format(*_NEWEST_TORCH)
    )


def _priority(capability: tuple[int, int]) -> list[Any]:
    order = map(SDPBackend, torch._C._get_sdp_priority_order())
    known = [kernel for kernel in order if kernel in _DEFAULT_ORDER]
    put_last = os.environ.get("TORCH_CUDNN_SDPA_DEPRIORITIZED") == "1" or _CUDNN_VERSION <= 91500
    if known == _DEFAULT_ORDER and capability[0] in (9, 10) and not put_last:
        return [_CUDNN, *known[:-1]]
    return known


def _hold(*conditions: Any) -> bool:
    return all(map(guard_or_false, conditions))


def _could_be_fused(call: Attention) -> bool:
    query, key, value, mask = call[:4]
    tensors = (query, key, value)
    if any(each.is_nested or each.dim() != 4 or each.dtype != query.dtype for each in tensors):
        return False
    if mask is not None:
        refused = call.is_causal and TORCH >= (2, 14)
        if refused or mask.dtype not in (torch.bool, torch.float32, query.dtype):
            return False
    return _hold(
        *(each.shape[0] == query.shape[0] for each in (key, value)),
        *(size != 0 for each in tensors for size in each.shape),
        query.shape[3] == key.shape[3],
    )


def _rows_are_dense(call: Attention, *, or_one_wide: bool = False) -> bool:
    if call.attn_mask is not None and not _hold(call.attn_mask.stride(-1) == 1):
        return False
    dense = _hold(*(each.stride(-1) == 1 for each in call[:3]))
    return dense or (or_one_wide and _hold(call.query.shape[3] == 1))


def _heads_fit(call: Attention, *, shared: bool = True, alike: bool = True) -> bool:
    """With `shared`, queries may share a key head. With `alike`, keys and values have as many."""
    query, key, value = (each.shape[1] for each in call[:3])
    if shared and call.enable_gqa:
        return _hold(query % key == 0, key == value if alike else query % value == 0)
    if _hold(query == key, query == value):
        return True
    return shared and TORCH >= (2, 14) and _hold(key == 1, value == 1)


def _grid_fits(call: Attention) -> bool:
    """The batch and the heads are each an axis of the kernel's launch grid."""
    return _hold(*(size < 1 << 16 for size in call.query.shape[:2]))


def _fits_cudnn(call: Attention, capability: tuple[int, int]) -> bool:
    query, key = call[:2]
    warns_only = torch.is_deterministic_algorithms_warn_only_enabled()
    if torch.are_deterministic_algorithms_enabled() and not warns_only:
        return False
    if query.dtype not in _HALVES or not _mask_fits_cudnn(call) or capability < (8, 0):
        return False
    if TORCH >= (2, 12) and call.dropout_p * 16 % 1:
        return False
    if TORCH >= (2, 13) and not _grid_fits(call):
        return False
    if (call.dropout_p or _cudnn_cannot_decode(capability)) and not _hold(query.shape[2] != 1):
        return False
    return (
        _hold(key.shape[2] != 1)
        and _rows_are_dense(call)
        and _heads_fit(call, alike=False)
        and _widths_fit_cudnn(call, capability)
    )


def _cudnn_cannot_decode(capability: tuple[int, int]) -> bool:
    faulty = 91900 <= _CUDNN_VERSION <= 92500 and _CUDNN_VERSION != 92401
    return faulty and TORCH >= (2, 14) and capability[0] in (10, 11)


def _mask_fits_cudnn(call: Attention) -> bool:
    if (mask := call.attn_mask) is None:
        return True
    if mask.requires_grad:
        return False
    full = (*call.query.shape[:3], call.key.shape[2])
    # A mask of one dimension raises here, as it does on a GPU.
    axes = range(-4 if mask.dim() == 4 else -2, 0)
    sizes = [(mask.size(axis), full[axis]) for axis in axes]
    holds = statically_known_true if TORCH >= (2, 12) else guard_or_false
    return mask.dim() in (2, 4) and all(holds(a == b) or holds(a == 1) for a, b in sizes)


def _widths_fit_cudnn(call: Attention, capability: tuple[int, int]) -> bool:
    key, value = call.key.shape[3], call.value.shape[3]
    limit = 128
    if capability == (9, 0) or capability[0] == 10:
        if _hold(key == 192, value == 128):
            return True
        if TORCH < (2, 14):
            limit = 256 if capability == (9, 0) else 128
        elif _CUDNN_VERSION > 92500 or (_CUDNN_VERSION > 92200 and capability != (10, 7)):
            limit = 256 if not call.needs_gradients or _hold(key == 256, value == 256) else 128
    return _hold(key <= limit, value <= limit, key % 8 == 0, value % 8 == 0)


def _fits_flash(call: Attention, capability: tuple[int, int]) -> bool:
    query, key, value = call[:3]
    width = query.shape[3]
    if capability < (8, 0) or query.dtype not in _HALVES or call.attn_mask is not None:
        return False
    limit = 256
    # These GPUs cannot run the backward pass of every width.
    if call.needs_gradients and ((8, 6) <= capability <= (8, 9) or capability >= (12, 0)):
        limit = 256 if not call.dropout_p and _hold(width > 224) else 192
    return (
        _hold(width == value.shape[3], width <= limit)
        and (not call.is_causal or _hold(query.shape[2] == key.shape[2]))
        and (TORCH < (2, 15) or _grid_fits(call))
        and _rows_are_dense(call, or_one_wide=True)
        and _heads_fit(call)
    )


def _fits_efficient(call: Attention, capability: tuple[int, int]) -> bool:
    dtype, major = call.query.dtype, capability[0]
    if dtype not in (torch.float32, *(_HALVES if major >= 8 else _HALVES[:1])):
        return False
    has_tensor_cores = major >= 8 or (major == 7 and dtype in _HALVES)
    alignment = 16 // dtype.itemsize if has_tensor_cores else 1
    aligned = (guard_or_true(each.storage_offset() % alignment == 0) for each in call[:3])
    return (
        _hold(*(each.shape[3] % alignment == 0 for each in call[:3]))
        and (TORCH < (2, 13) or major < 8 or all(aligned))
        and _rows_are_dense(call)
        and _heads_fit(call, shared=TORCH >= (2, 14))
    )
