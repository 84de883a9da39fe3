"""The ahead-of-time ways into the compiler. However they nest, each call gives one root."""

from collections.abc import Callable
from typing import Any

import torch

from trt_otel.analysis import compiler_settings
from trt_otel.analysis.graph import optimum_of
from trt_otel.control import forcing
from trt_otel.hooks import circumstances, result
from trt_otel.hooks.draft import active
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.hooks.lifecycle import as_root, joined_or_root, joins_current
from trt_otel.runtime.session import session


def _entry_point(frontend: str, model_of: Callable[[Call], Any]) -> Callable[[Call], Steps]:
    def observe(call: Call) -> Steps:
        model = model_of(call)
        if frontend != "refit":
            yield from joined_or_root(call, frontend, model, _arguments(call, model))
        elif not joins_current():
            yield from as_root(call, frontend, model)

    return observe


def _arguments(call: Call, model: Any) -> Steps:
    """Each entry point on the way in may drop a keyword, so those of all are kept."""
    draft = active()
    draft.keywords |= {k: v for k, v in call.kwargs.items() if k not in compiler_settings.ARGUMENTS}
    if draft.inputs is None or draft.frontend == "mutable":  # Its own call has no arguments.
        by_position = (*call.args[1:], call.kwargs.get("inputs"), call.kwargs.get("arg_inputs"))
        draft.inputs = by_position, call.kwargs.get("kwarg_inputs")
    if isinstance(model, torch.export.ExportedProgram):
        draft.program = model
    yield
    if call.error is None:  # The innermost entry point has the module as the compiler made it.
        draft.answers.end(call.result, draft.frontend)


def _top_level(call: Call) -> Steps:
    ir, module = call["ir"], call["module"]
    if ir == "torch_compile":
        yield from _for_torch_compile(call)
        return
    if joins_current():
        return
    scripted = ir in ("ts", "torchscript") or type(module).__module__.startswith(
        ("torch.jit", "torch._C")
    )
    frontend = "torchscript" if scripted else "fx" if ir == "fx" else "export"
    inner = _arguments(call, module) if frontend == "export" else None
    yield from as_root(call, frontend, module, inner)


def _for_torch_compile(call: Call) -> Steps:
    """Nothing is compiled until the result is called, and the backend never sees these."""
    yield
    withheld = {"enabled_precisions": call.kwargs.get("enabled_precisions")}
    inputs = call["inputs"] if isinstance(call["inputs"], list | tuple) else ()
    if any(isinstance(getattr(each, "shape", None), dict) for each in inputs):  # A range of shapes.
        withheld["inputs"] = True
    if isinstance(call.result, torch.nn.Module) and any(withheld.values()):
        circumstances.withheld[call.result] = withheld


def _compile_module(call: Call) -> Steps:
    yield from joined_or_root(call, "export", call["gm"], _one_graph(call))


def _one_graph(call: Call) -> Steps:
    draft = active()
    draft.graph.settings = call["settings"]
    draft.graph.optimum = optimum_of(call["gm"], call["sample_arg_inputs"] or ())
    draft.keep_module_stacks(call["gm"])
    draft.graph.in_compile_module = session.reached_compile_module = True
    required = draft.graph.settings.require_full_compilation
    yield
    draft.graph.in_compile_module = False
    forcing.restore(draft.graph, call.result, required)
    if call.error is None:
        draft.compile_module_returned = True
        if not draft.graph.partitioned:
            result.settle(draft)
            call.raise_instead = draft.objection()


def _argument(position: int, name: str) -> Callable[[Call], Any]:
    """Upstream's decorators hide the signatures of some of these functions."""
    return lambda call: call.args[position] if position < len(call.args) else call.kwargs.get(name)


def _original_model(call: Call) -> Any:
    return call["self"].original_model


_COMPILER = ".dynamo._compiler"
_MUTABLE = ".dynamo.runtime._MutableTorchTensorRTModule:MutableTorchTensorRTModule"
_SERIALIZE = "convert_exported_program_to_serialized_trt_engine"
_CROSS = "cross_compile_for_windows"
_MODULE = _argument(0, "module")
_PROGRAM = _argument(0, "exported_program")
_NEW_WEIGHTS = _argument(1, "new_weight_module")

HOOKS = [
    Hook("compile", ("._compile:compile",), _top_level, ("module", "ir", "inputs")),
    Hook(
        "compile_module",
        (f"{_COMPILER}:compile_module",),
        _compile_module,
        ("gm", "sample_arg_inputs", "settings"),
        essential=True,
    ),
    *(
        Hook(name, (target,), _entry_point(frontend, model))
        for name, target, frontend, model in (
            ("dynamo_compile", f"{_COMPILER}:compile", "export", _PROGRAM),
            ("serialize", "._compile:convert_method_to_trt_engine", "serialized_engine", _MODULE),
            ("dynamo_serialize", f"{_COMPILER}:{_SERIALIZE}", "serialized_engine", _PROGRAM),
            ("cross_compile", f"._compile:{_CROSS}", "cross_compile", _MODULE),
            ("dynamo_cross_compile", f"{_COMPILER}:{_CROSS}", "cross_compile", _PROGRAM),
            ("refit", ".dynamo._refit:refit_module_weights", "refit", _NEW_WEIGHTS),
        )
    ),
    Hook("mutable_compile", (f"{_MUTABLE}.compile",), _entry_point("mutable", _original_model)),
    Hook("mutable_refit", (f"{_MUTABLE}.refit_gm",), _entry_point("refit", _original_model)),
]
