"""The kinds of reason, the outcomes and the categories of failure, and each reason by its name."""

import re
from functools import lru_cache
from typing import Final

from trt_otel.advice import catalogue
from trt_otel.advice.entries import Reason

REFUSED: Final = "refused"
REQUESTED: Final = "requested"
COLLATERAL: Final = "collateral"
FAILED: Final = "failed"
UNTRACED: Final = "untraced"

# The reasons of sites that never reach the compiler. The others are those of nodes.
SITE_REASONS = ("graph_break", "frame_skipped", "recompile_limit", "compiler_disabled")

OUTCOMES = {
    "full": "Every node is in an engine.",
    "partial": "Some nodes are in engines and some in PyTorch.",
    "none": "There are nodes, and no engine.",
    "empty": "The graph has no nodes.",
    "failed": "The compile raised or was interrupted, or `torch.compile` swallowed an error.",
    "unknown": "The compile returned, but trt_otel could not see its result.",
}

FAILURE_CATEGORIES = {
    "tracing": "Export, Dynamo or decomposition could not trace the model.",
    "missing_fake_kernel": "A custom operator has no fake or meta kernel.",
    "missing_device_kernel": "A custom operator has no kernel for its inputs' device.",
    "missing_factory_kernel": "A custom operator takes no tensors and has no kernel for that case.",
    "lowering": "A lowering pass raised.",
    "partitioning": "The support count or a partitioner raised.",
    "full_compilation_required": "`require_full_compilation` is set and some nodes were refused.",
    "fallback_forbidden": "Fallback is forbidden, and `FallbackError` was raised.",
    "conversion": "A converter raised, or an input could not be given to TensorRT.",
    "build": "TensorRT's builder failed.",
    "saving": "`torch_tensorrt.save` raised.",
    "out_of_memory": "The host or the GPU ran out of memory.",
    "interrupted": "A signal, `KeyboardInterrupt` or `SystemExit` ended the compile.",
    "other": "Anything else, such as a bad argument.",
}


@lru_cache(256)
def describe(name: str) -> Reason:
    """The catalogue's entry, or a general one for a reason that a newer compiler gave."""
    return catalogue.reasons().get(name) or Reason(
        name,
        REFUSED,
        "Torch-TensorRT gave a reason that this release of trt_otel does not know.",
        "The detail holds Torch-TensorRT's own words.",
    )


def slug(words: str) -> str:
    """A short name with no dot in it, fit for a label or for part of an attribute's name."""
    return re.sub(r"[^a-z0-9]+", "_", words.lower()).strip("_")[:48].rstrip("_") or "unknown"
