"""Keeps what a GPU would hold from being charged to the compiler's `cpu_memory_budget`."""

import gc
from collections.abc import Callable
from typing import Any

import torch
from torch_tensorrt.dynamo.partitioning import _resource_partitioner

from trt_otel.nogpu import guesses
from trt_otel.runtime import stack
from trt_otel.runtime.patching import Patches


def install() -> None:
    Patches().wrap(_resource_partitioner.ResourcePartitioner, "__init__", _without_tensors)


def _without_tensors(
    initialize: Callable[..., None], partitioner: Any, *args: Any, **kwargs: Any
) -> None:
    initialize(partitioner, *args, **kwargs)
    if not partitioner.not_set_limit:
        partitioner.remaining_memory_budget += _bytes_in_tensors()
        guesses.note_at(
            stack.caller(),
            "the compile has a `cpu_memory_budget`. No-GPU mode charged no tensor to it, as if all "
            "were on the GPU, so a GPU may give other engines.",
        )


def _bytes_in_tensors() -> int:
    plain = (torch.Tensor, torch.nn.Parameter)
    tensors = (each for each in gc.get_objects() if type(each) in plain)
    storages = (t.untyped_storage() for t in tensors if t.is_cpu and _has_its_own_storage(t))
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def _has_its_own_storage(tensor: Any) -> bool:
    return bool(torch._C._has_storage(tensor) and not torch._is_functional_tensor(tensor))
