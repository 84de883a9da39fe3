"""Carries out `control`'s policy: the only code in the hooks that changes a compile."""

from collections.abc import Sequence
from typing import Any

from trt_otel.control import policy
from trt_otel.hooks.graph import Block, qualified_name
from trt_otel.hooks.recording import Recording
from trt_otel.session import session


def number(recording: Recording, blocks: Sequence[Block]) -> None:
    """Gives each would-be engine its id, and marks those that are forced into PyTorch."""
    if not recording.in_compile_module:
        return  # A refit or a bare partitioner call makes no engine.
    engines = [block for block in blocks if block.name]
    forced = policy.forced_ids()
    for block, id in zip(engines, session.take_engine_ids(len(engines)), strict=True):
        block.id = id
        block.forced = id in forced


def make_way(recording: Recording) -> None:
    """From 2.15, a full compilation of a supported graph has no partitioner to force it in."""
    settings = recording.settings
    if (
        recording.in_compile_module
        and settings.require_full_compilation
        and recording.graph.all_accepted
        and session.next_engine_id in policy.forced_ids()
    ):
        settings.require_full_compilation = False


def keep_constants(recording: Recording, module: Any) -> None:
    """Before 2.15, the compiler deletes folded constants that nodes outside engines still read."""
    targets = (node.target for node in module.graph.find_nodes(op="get_attr"))
    frozen = [target for target in targets if target.startswith("_frozen_param")]
    recording.graph.constants = {target: getattr(module, target) for target in frozen}


def restore(recording: Recording, module: Any, required: bool) -> None:
    """Undoes `make_way`, and finishes `keep_constants`."""
    if required and not recording.settings.require_full_compilation:
        recording.settings.require_full_compilation = required
    for name, constant in recording.graph.constants.items() if module is not None else ():
        if not hasattr(module, name):
            setattr(module, name, constant)


def objection(recording: Recording) -> policy.FallbackError | None:
    layout = recording.graph.layout
    if recording.frontend == "refit" or policy.fallback_allowed():
        return None
    if layout is None or recording.blind:
        return policy.FallbackError(
            f"Fallback is forbidden, but trt_otel cannot see whether {recording.model_name} has "
            "any. `trt-otel doctor` shows which hooks do not fit."
        )
    excluded = getattr(recording.settings, "torch_executed_ops", None) or ()
    return policy.objection(
        recording.model_name, layout.fallbacks, set(map(qualified_name, excluded))
    )
