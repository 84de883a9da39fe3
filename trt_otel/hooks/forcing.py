"""Carries out `control`'s policy: the only code in the hooks that changes a compile."""

from collections.abc import Sequence
from typing import Any

from trt_otel.control import policy
from trt_otel.hooks.graph import Block
from trt_otel.hooks.recording import Recording


def number(recording: Recording, blocks: Sequence[Block]) -> None:
    """Gives each would-be engine its id, and marks those that are forced into PyTorch."""
    if not recording.in_compile_module:
        return  # A refit or a bare partitioner call makes no engine.
    engines = [block for block in blocks if block.name]
    forced = policy.forced_ids()
    for block, id in zip(engines, policy.take_engine_ids(len(engines)), strict=True):
        block.id = id
        block.forced = id in forced


def make_way(recording: Recording) -> None:
    """From 2.15, a full compilation of a supported graph has no partitioner to force it in."""
    settings = recording.settings
    if (
        recording.in_compile_module
        and settings.require_full_compilation
        and recording.graph.all_accepted
        and policy.next_engine_id() in policy.forced_ids()
    ):
        settings.require_full_compilation = False


def restore(settings: Any, required: bool) -> None:
    if required and not settings.require_full_compilation:
        settings.require_full_compilation = required


def objection(recording: Recording) -> policy.FallbackError | None:
    layout = recording.graph.layout
    if recording.frontend == "refit" or policy.fallback_allowed():
        return None
    if layout is None or recording.blind:
        return policy.FallbackError(
            f"Fallback is forbidden, but trt_otel cannot see whether {recording.model_name} has "
            "any. `trt-otel doctor` shows which hooks do not fit."
        )
    return policy.objection(recording.model_name, layout.fallbacks)
