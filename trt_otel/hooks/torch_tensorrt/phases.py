"""Times the phases before and between the engines."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch

from trt_otel.analysis import source
from trt_otel.analysis.hazards.watch import DECOMPOSITION
from trt_otel.analysis.slow import folding, unrolling
from trt_otel.hooks import source_lines
from trt_otel.hooks.draft import Draft, active, current, timed
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.hooks.lifecycle import joins_current
from trt_otel.records import Phase
from trt_otel.runtime import events, guards, stack

_EXPORT_GLOBALS = vars(torch.export)


def _phase(name: str) -> Callable[[Call], Steps]:
    def observe(call: Call) -> Steps:
        if joins_current():  # Inside another phase, it is part of that one.
            yield from timed(call, name)

    return observe


def _export(call: Call) -> Steps:
    if joins_current():
        draft = active()
        yield from timed(call, "export")
        if call.error is None:
            draft.guard_stacks.clear()


def _users_export(call: Call) -> Steps:
    """It is followed as a compile is, but becomes one's record only if its process dies."""
    if current.get() is not None:
        return
    draft = Draft("export", stack.caller(), source.class_name(call["mod"]))
    start_ns = draft.timeline.open("export").start_ns
    events.start(draft)
    try:
        yield
    finally:
        events.end(draft)
    phase = Phase(
        name="export",
        subject=draft.model_name,
        start_ns=start_ns,
        end_ns=draft.timeline.now(),
        error_type=type(call.error).__name__ if call.error else "",
    )
    events.call_back(phase)


def _decompose(call: Call) -> Steps:
    if joins_current():
        if call["self"].graph_module._modules:  # Subgraphs, whose lines are about to be lost.
            source_lines.origins.keep_for(active())
        yield from timed(call, "decompose")
        _note_step(call, DECOMPOSITION, call.result)


def _backend_decompose(call: Call) -> Steps:
    if joins_current():
        active().answers.after_unnamed_passes()
        yield from timed(call, "decompose")
        _note_step(call, DECOMPOSITION, call.result)


def _note_step(call: Call, name: str, made: Any) -> None:
    if call.error is None:
        active().answers.after_tracing(name, made)


def _shape_guard(call: Call) -> Steps:
    """Export notes where it assumes something about a size, but often as a line inside torch."""
    draft = active()
    if draft.timeline.stack and draft.timeline.stack[0].name == "export":
        frames: list[tuple[FrameType, int]] = []
        frame: FrameType | None = sys._getframe()
        while frame is not None and frame.f_globals is not _EXPORT_GLOBALS:
            frames += ((frame, frame.f_lineno),)
            frame = frame.f_back
        draft.guard_stacks.append((call["self"], frames[::-1]))
    yield from ()


def _lift_buffers(call: Call) -> Steps:
    """Most models update no buffer, and get no span for it."""
    if joins_current():
        draft = active()
        phase = draft.timeline.open("lift_buffers")
        yield
        if call.error is None and not call.result[1]:
            draft.timeline.phases.pop()
        draft.close(phase, call.error)
        if call.error is None and call.result[1]:
            _note_step(call, "lift_mutated_buffers", call.result[0])


def _pre_lowering(call: Call) -> Steps:
    if joins_current():
        draft = active()
        draft.graph.settings = call["settings"]
        if draft.inputs:  # A refit has none.
            is_users = all(phase.name != "export" for phase in draft.timeline.phases)
            draft.answers.begin_program(call["ep"], *draft.inputs, is_users=is_users)
        yield from timed(call, "lower")
        _note_step(call, "pre_export_lowering", call.result)


def _post_lowering(call: Call) -> Steps:
    if joins_current():
        active().graph.settings = call["settings"]
        active().answers.after_tracing("unlift", call["gm"])
        yield from timed(call, "lower")
        _note_step(call, "post_lowering", call.result)
        if call.error is None and (draft := active()).frontend != "refit":
            with guards.guard("slow_causes"):
                draft.slowness.loops = list(unrolling.loops_in(call.result, draft.graph))


def _folded(call: Call) -> Steps:
    if (value := call["constant"]).nbytes >= folding.LEAST_BYTES:
        draft = active()
        if found := folding.large_constant(call["gm"], call["node"], value, draft.graph):
            draft.slowness.constants.append(found)
    yield from ()


class _TimedPasses:
    """Stands for a pass manager during one call.

    Its own list stays as it is: users edit that, and `Debugger` swaps it and matches on names.
    """

    def __init__(self, manager: Any, draft: Draft) -> None:
        self._manager = manager
        self.passes = [_timed_pass(function, draft) for function in manager.passes]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._manager, name)


def _timed_pass(function: Callable[..., Any], draft: Draft) -> Callable[..., Any]:
    name = str(getattr(function, "__name__", type(function).__name__))

    def run(*args: Any, **kwargs: Any) -> Any:
        # A pass that raises stays open, and ends with the error when its parent does.
        phase = None
        try:
            phase = draft.timeline.open("lower", name)
        except Exception as error:
            guards.report_fault("passes", error)
        result = function(*args, **kwargs)
        try:
            if phase is not None:
                draft.timeline.close(phase)
            draft.answers.after(name, args[0], result)
        except Exception as error:
            guards.report_fault("passes", error)
        return result

    return run


def _passes(call: Call) -> Steps:
    draft = active()
    if draft.timeline.innermost("lower"):
        draft.answers.note_masks(call["gm"])
        call["self"] = _TimedPasses(call["self"], draft)
    yield


_LOWERING = ".dynamo.lowering.passes._aten_lowering_pass"
_PROGRAM = "torch.export:ExportedProgram"
_MUTABLE = ".dynamo.runtime._MutableTorchTensorRTModule:MutableTorchTensorRTModule"

HOOKS = [
    Hook("export", (".dynamo._tracer:trace",), _export, only_in=current),
    Hook("users_export", ("torch.export:export",), _users_export, ("mod",)),
    Hook("mutable_export", (f"{_MUTABLE}.get_exported_program",), _export, only_in=current),
    # Not the function that makes the note: it would take our wrapper for the user's frame.
    Hook("shape_guard", ("torch._guards:SLoc.__init__",), _shape_guard, only_in=current),
    Hook("decompose", (f"{_PROGRAM}.run_decompositions",), _decompose, only_in=current),
    Hook(
        "lift_buffers",
        (".dynamo.lowering._buffer_lifting:lift_mutated_buffers",),
        _lift_buffers,
        only_in=current,
        since=(2, 14),
    ),
    *(
        Hook(name, (target,), _phase(phase), only_in=current)
        for name, target, phase in (
            ("unlift", f"{_PROGRAM}.module", "unlift"),
            ("prepare", ".dynamo.partitioning.common:construct_submodule_inputs", "prepare"),
            ("refit_engine", ".dynamo._refit:_refit_single_trt_engine_with_gm", "refit"),
            ("save", ".dynamo._compiler:save_cross_compiled_exported_program", "save"),
        )
    ),
    Hook(
        "backend_decompose",
        (".dynamo.backend.backends:aot_export_joint_simple",),
        _backend_decompose,
        only_in=current,
        copies=False,
    ),
    *(
        Hook(name, (f"{_LOWERING}:{function}",), observe, (graph, "settings"), current)
        for name, function, observe, graph in (
            ("pre_lowering", "pre_export_lowering", _pre_lowering, "ep"),
            ("post_lowering", "post_lowering", _post_lowering, "gm"),
        )
    ),
    Hook(
        "folded_constant",
        (".dynamo.lowering.passes.constant_folding:replace_node_with_constant",),
        _folded,
        ("gm", "node", "constant"),
        current,
    ),
    Hook(
        "passes",
        (".dynamo.lowering.passes.pass_manager:DynamoPassManager.__call__",),
        _passes,
        ("gm",),
        current,
    ),
]
