"""The ahead-of-time ways into the compiler. However they nest, each call gives one root."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from trt_otel.analysis import compiler_settings, source
from trt_otel.analysis.graph import optimum_of
from trt_otel.control import forcing
from trt_otel.hooks import circumstances, lifecycle, result
from trt_otel.hooks.draft import Draft, active
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.hooks.lifecycle import as_root, joined_or_root, joins_current
from trt_otel.nogpu import diversion, mode
from trt_otel.records import SavedModule
from trt_otel.runtime import events, naming, stack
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


def _save(call: Call) -> Steps:
    """Only a save that fails is recorded as a compilation."""
    draft = Draft("save", stack.caller(), _name_of_saved(call["module"]))
    with lifecycle.started(draft):
        phase = draft.timeline.open("save")
        yield
        if call.error is not None:  # Otherwise the phase is no span, and must never be exported.
            draft.close(phase, call.error)
            lifecycle.finish(draft, call.error)
            return
    path = call["file_path"]
    written = False
    if isinstance(path, str | os.PathLike):
        path = diversion.for_reading(path) if mode.current else path
        written = os.path.isfile(path)
        naming.saved_models[os.path.realpath(path)] = draft.model_name
    events.publish(
        SavedModule(
            model_name=draft.model_name,
            model_version=draft.model_version,
            start_ns=phase.start_ns,
            end_ns=draft.timeline.now(),
            size_bytes=os.path.getsize(path) if written else None,
            file=draft.location[0],
            line=draft.location[1],
        )
    )


def _name_of_saved(module: Any) -> str:
    parts = module.modules() if isinstance(module, torch.nn.Module) else ()
    names = (naming.engine_models[part] for part in parts if part in naming.engine_models)
    return next(names, "") or source.class_name(module)


def _load(call: Call) -> Steps:
    """A file does not name its model. Unless this process saved it, its own name has to do."""
    yield
    file = call["f"]
    path = file if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
    if call.error is not None or not isinstance(path, str | os.PathLike):
        return
    path = diversion.for_reading(path) if mode.current else path
    # What no-GPU mode saves has no engine, but still has the names of the engines' modules.
    nodes = call.result.graph.nodes
    parts = (f"{node.target} {node.meta.get('nn_module_stack')}" for node in nodes)
    if name := naming.saved_models.get(os.path.realpath(path)):
        naming.engine_models[call.result] = name
    elif any("execute_engine" in part or "_run_on_acc_" in part for part in parts):
        naming.engine_models[call.result] = Path(path).stem


def _loaded_module(call: Call) -> Steps:
    yield
    if call.error is None and (name := naming.engine_models.get(call["self"])):
        naming.engine_models[call.result] = name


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
    Hook("save_module", ("._compile:save",), _save, ("module", "file_path")),
    Hook("load", ("torch.export:load",), _load, ("f",)),
    Hook("loaded_module", ("torch.export:ExportedProgram.module",), _loaded_module, ("self",)),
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
