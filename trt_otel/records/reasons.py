"""The catalogue of fallback reasons, outcomes and failures. `explain` and the docs come from it."""

import re
from dataclasses import dataclass

REFUSED = "refused"
REQUESTED = "requested"
COLLATERAL = "collateral"
FAILED = "failed"
UNTRACED = "untraced"


@dataclass(frozen=True)
class Reason:
    name: str
    kind: str
    meaning: str
    remedy: str


_REASONS = (
    Reason(
        "no_converter",
        REFUSED,
        "No converter is registered for the operator.",
        "Rewrite it with supported operators, move it to the start or the end of the model, or "
        "register a decomposition or a converter (`dynamo_tensorrt_converter`).",
    ),
    Reason(
        "converter_rejected",
        REFUSED,
        "A converter exists, and its validator refused this node's arguments or inputs.",
        "Read the validator that the detail names, and change the argument, dtype or shape that "
        "it refuses.",
    ),
    Reason(
        "dynamic_shape",
        REFUSED,
        "The validator accepted the node, but the converter is declared for static shapes only.",
        "Make the operator's shapes static, or write it out with simpler operators.",
    ),
    Reason(
        "complex_dtype",
        REFUSED,
        "The node reads or makes a complex tensor, which TensorRT cannot hold.",
        "Compute on the real and imaginary parts (an STFT can be a convolution), or move the "
        "complex part out of the compiled model.",
    ),
    Reason(
        "uint8_tensor",
        REFUSED,
        "The node would make a uint8 tensor inside an engine.",
        "Keep the values in int32 or a float type, and cast to uint8 outside the compiled model.",
    ),
    Reason(
        "rank_limit",
        REFUSED,
        "The node reads or makes a tensor of more than eight dimensions.",
        "Merge dimensions so that no tensor has more than eight.",
    ),
    Reason(
        "device_transfer",
        REFUSED,
        "The node moves a tensor off the target device, or works on one that was moved.",
        "Take the `.cpu()` or `.to(device)` call out of the compiled model.",
    ),
    Reason(
        "bf16_unsupported",
        REFUSED,
        "The node uses bfloat16, and a target GPU (Turing) has none.",
        "Use float16 or float32, or target a newer GPU.",
    ),
    Reason(
        "unknown",
        REFUSED,
        "The partitioner refused the node for a cause that trt_otel could not see.",
        "Run `trt-otel doctor`: a hook may not fit this Torch-TensorRT release. Torch-TensorRT's "
        "DEBUG log shows each look-up.",
    ),
    Reason(
        "excluded_op",
        REQUESTED,
        "`torch_executed_ops` names the operator.",
        "Remove it from `torch_executed_ops` if that is no longer needed.",
    ),
    Reason(
        "excluded_module",
        REQUESTED,
        "The node is inside a module that `torch_executed_modules` names.",
        "Remove the module from `torch_executed_modules` if that is no longer needed.",
    ),
    Reason(
        "data_dependent_shape",
        REQUESTED,
        "The output's shape depends on the data, and `fallback_data_dependent_ops` is set.",
        "Set `fallback_data_dependent_ops=False`, or use a fixed-size form such as a mask.",
    ),
    Reason(
        "pytorch_plugin",
        REQUESTED,
        "The converter is a plugin that calls PyTorch, and `fallback_pytorch_plugin_ops` is set.",
        "Set `fallback_pytorch_plugin_ops=False`, or give the plugin an ahead-of-time kernel.",
    ),
    Reason(
        "other_backend",
        REQUESTED,
        "The hierarchical partitioner gave the node to another backend, which the detail names.",
        "Put `tensorrt` first in `backend_priority`, and the operator in its support map.",
    ),
    Reason(
        "forced",
        REQUESTED,
        "`TRT_OTEL_FORCE_FALLBACK` names the engine that the node would have been in.",
        "Remove the engine's id from `TRT_OTEL_FORCE_FALLBACK`.",
    ),
    Reason(
        "parent_fallback",
        COLLATERAL,
        "A `getitem` whose producer fell back.",
        "Fix the producer, which the detail names.",
    ),
    Reason(
        "block_too_small",
        COLLATERAL,
        "Supported, but in a block of fewer nodes than `min_block_size`.",
        "Fix the refusal that cut the block off, or lower `min_block_size`.",
    ),
    Reason(
        "graph_too_small",
        COLLATERAL,
        "Supported, but the graph has fewer supported nodes than `min_block_size` and was skipped.",
        "Lower `min_block_size`. Under `torch.compile`, remove the graph breaks around it.",
    ),
    Reason(
        "non_tensor_boundary",
        COLLATERAL,
        "Supported, but the legacy FX splitter would have to pass a non-tensor to or from PyTorch.",
        "Fix the neighbouring refusal, or set the splitter's `allow_non_tensor`.",
    ),
    Reason(
        "compile_failed",
        FAILED,
        "`torch.compile` swallowed an error and kept the whole graph in PyTorch.",
        "Fix the error that is recorded with the compilation. `pass_through_build_failures=True` "
        "raises it.",
    ),
    Reason(
        "graph_break",
        UNTRACED,
        "Dynamo ran this line in Python, and went on with a new graph.",
        "Rewrite the line with tensor operations, or move it out of the compiled code. "
        "`torch.compile(..., fullgraph=True)` raises at the first break, with Dynamo's own advice.",
    ),
    Reason(
        "frame_skipped",
        UNTRACED,
        "Dynamo gave up at this line, and the function, or the rest of it, runs in PyTorch.",
        "Rewrite the line with tensor operations, or compile the parts before and after it as "
        "modules of their own.",
    ),
    Reason(
        "recompile_limit",
        UNTRACED,
        "The function reached Dynamo's recompile limit, and new variants of it run in PyTorch.",
        "Keep what changes from call to call out of the guards: mark changing sizes as dynamic, or "
        "pad the inputs to a few sizes. Otherwise raise `torch._dynamo.config.recompile_limit`.",
    ),
    Reason(
        "compiler_disabled",
        REQUESTED,
        "The line calls something under `torch.compiler.disable`, which runs in PyTorch.",
        "Remove `torch.compiler.disable` if it is no longer needed, or put it round less code.",
    ),
)

CATALOGUE = {reason.name: reason for reason in _REASONS}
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


def describe(name: str) -> Reason:
    """The catalogue's entry, or a general one for a reason that a newer compiler gave."""
    return CATALOGUE.get(name) or Reason(
        name,
        REFUSED,
        "Torch-TensorRT gave a reason that this release of trt_otel does not know.",
        "The detail holds Torch-TensorRT's own words.",
    )


def slug(words: str) -> str:
    """A short name with no dot in it, fit for a label or for part of an attribute's name."""
    return re.sub(r"[^a-z0-9]+", "_", words.lower()).strip("_")[:48].rstrip("_") or "unknown"
