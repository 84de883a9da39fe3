"""Times the phases before and between the engines."""

from collections.abc import Callable
from typing import Any

from trt_otel import guards
from trt_otel.hooks.draft import Draft, active, current, timed
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.hooks.roots import joins_current


def _phase(name: str) -> Callable[[Call], Steps]:
    def observe(call: Call) -> Steps:
        if joins_current():  # Inside another phase, it is part of that one.
            yield from timed(call, name)

    return observe


def _lower(call: Call) -> Steps:
    if joins_current():
        active().graph.settings = call["settings"]
        yield from timed(call, "lower")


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
        except Exception as error:
            guards.report_fault("passes", error)
        return result

    return run


def _passes(call: Call) -> Steps:
    draft = active()
    if draft.timeline.innermost("lower"):
        call["self"] = _TimedPasses(call["self"], draft)
    yield


_LOWERING = ".dynamo.lowering.passes._aten_lowering_pass"
_PROGRAM = "torch.export:ExportedProgram"
_MUTABLE = ".dynamo.runtime._MutableTorchTensorRTModule:MutableTorchTensorRTModule"

HOOKS = [
    *(
        Hook(name, (target,), _phase(phase), only_in=current)
        for name, target, phase in (
            ("export", ".dynamo._tracer:trace", "export"),
            ("mutable_export", f"{_MUTABLE}.get_exported_program", "export"),
            ("decompose", f"{_PROGRAM}.run_decompositions", "decompose"),
            ("unlift", f"{_PROGRAM}.module", "unlift"),
            ("prepare", ".dynamo.partitioning.common:construct_submodule_inputs", "prepare"),
            ("refit_engine", ".dynamo._refit:_refit_single_trt_engine_with_gm", "refit"),
            ("save", ".dynamo._compiler:save_cross_compiled_exported_program", "save"),
        )
    ),
    Hook(
        "backend_decompose",
        (".dynamo.backend.backends:aot_export_joint_simple",),
        _phase("decompose"),
        only_in=current,
        copies=False,
    ),
    Hook("pre_lowering", (f"{_LOWERING}:pre_export_lowering",), _lower, ("settings",), current),
    Hook("post_lowering", (f"{_LOWERING}:post_lowering",), _lower, ("settings",), current),
    Hook(
        "passes",
        (".dynamo.lowering.passes.pass_manager:DynamoPassManager.__call__",),
        _passes,
        only_in=current,
    ),
]
