"""With `use_distributed_mode_trace`, the backend gets a decomposed graph and fake tensors.

torch wraps what comes back: the graph returns its updates first, and torch applies them.
"""

from typing import Any, NamedTuple

import torch

from trt_otel.analysis.hazards import writes
from trt_otel.runtime import stack


class Wrapping(NamedTuple):
    graph: Any  # Dynamo's own.
    inputs: Any  # The real ones.
    write_backs: dict[int, writes.Slot]  # The outputs that torch copies into inputs.
    users_outputs: slice  # Those after them are for the backward pass.


def behind(module: Any, settings: Any) -> Wrapping | None:
    """None on the usual route, and for a backward graph."""
    if not getattr(settings, "use_distributed_mode_trace", False):
        return None
    frames = (f for f in stack.frames() if f.f_code.co_name == "aot_torch_tensorrt_aten_backend")
    placeholders = module.graph.find_nodes(op="placeholder")
    is_backward = any(node.name.startswith("tangents") for node in placeholders)
    if is_backward or (outer := next(frames, None)) is None:
        return None
    metadata, slots = torch._guards.TracingContext.get().fw_metadata, writes.slots(module)
    updated = [slots[placeholders[place]] for place in metadata.mutated_inp_runtime_indices]
    return Wrapping(
        outer.f_locals["gm"],
        outer.f_locals["sample_inputs"],
        dict(enumerate(updated)),
        slice(len(updated), len(updated) + metadata.num_outputs),
    )
