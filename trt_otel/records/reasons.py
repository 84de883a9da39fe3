"""The kinds of reason, the outcomes and the categories of failure, and each reason by its name."""

import re
from functools import lru_cache

from trt_otel.advice import catalogue
from trt_otel.advice.entries import Reason

REFUSED = "refused"
REQUESTED = "requested"
COLLATERAL = "collateral"
FAILED = "failed"
UNTRACED = "untraced"

# Any other reason is a refusal. Kinds are not in the catalogue, so that recording needs no file.
_REASONS_BY_KIND = {
    REQUESTED: (
        "excluded_op",
        "excluded_module",
        "data_dependent_shape",
        "pytorch_plugin",
        "other_backend",
        "forced",
        "compiler_disabled",
    ),
    COLLATERAL: ("parent_fallback", "block_too_small", "graph_too_small", "non_tensor_boundary"),
    FAILED: ("compile_failed",),
    UNTRACED: ("graph_break", "frame_skipped", "recompile_limit"),
}
_KINDS = {name: kind for kind, names in _REASONS_BY_KIND.items() for name in names}

# The reasons of sites that never reach the compiler. The others are those of nodes.
SITE_REASONS = ("graph_break", "frame_skipped", "recompile_limit", "compiler_disabled")

RUNNING = "running"
KILLED = "killed"

OUTCOMES = {
    "full": "Every node is in an engine.",
    "partial": "Some nodes are in engines and some in PyTorch.",
    "none": "There are nodes, and no engine.",
    "empty": "The graph has no nodes.",
    "failed": "The compile raised, was interrupted or killed, or `torch.compile` hid an error.",
    "unknown": "The compile returned, but trt_otel could not see its result.",
    RUNNING: "The compile has not ended. Only a report has this outcome, and no span or metric.",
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
    KILLED: "The process died in mid-compile, as it does of SIGKILL or a segmentation fault.",
    "other": "Anything else, such as a bad argument.",
}
SLUG_LENGTH = 48


def kind_of(name: str) -> str:
    return _KINDS.get(name, REFUSED)


@lru_cache(256)
def describe(name: str) -> Reason:
    """The catalogue's entry, or a general one for a reason that a newer compiler gave."""
    return catalogue.reasons().get(name) or Reason(
        name,
        "Torch-TensorRT gave a reason that this release of trt_otel does not know.",
        "The detail holds Torch-TensorRT's own words.",
    )


def slug(words: str, length: int = SLUG_LENGTH) -> str:
    """A short name with no dot in it, fit for a label or for part of an attribute's name."""
    return re.sub(r"[^a-z0-9]+", "_", words.lower()).strip("_")[:length].rstrip("_") or "unknown"
