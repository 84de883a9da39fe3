"""Saving a compiled module, and loading it again."""

import os
from pathlib import Path
from typing import Any

import torch

from trt_otel.advice import lookup
from trt_otel.analysis import saved_shapes, source
from trt_otel.hooks import lifecycle
from trt_otel.hooks.draft import Draft, active, current
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.nogpu import diversion, mode
from trt_otel.records import SavedModule
from trt_otel.runtime import events, naming, stack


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
        narrowing = _narrowing(call["module"], draft.program)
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
            narrowing=narrowing,
            remedy=lookup.for_narrowed_save() if narrowing else "",
        )
    )


def _retrace(call: Call) -> Steps:
    """Whether a save traces the module again, and with which shapes, differs between releases."""
    if (draft := active()).frontend == "save":
        yield
        draft.program = call.result


def _narrowing(module: Any, program: Any) -> str:
    module = getattr(module, "compiled_module", module)  # `enable_cudagraphs` gives a wrapper.
    return saved_shapes.narrowing(module, program) if program else ""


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
    if name := naming.saved_models.get(os.path.realpath(path)):
        naming.engine_models[call.result] = name
    elif any("execute_engine" in str(node.target) for node in call.result.graph.nodes):
        naming.engine_models[call.result] = Path(path).stem


def _loaded_module(call: Call) -> Steps:
    yield
    if call.error is None and (name := naming.engine_models.get(call["self"])):
        naming.engine_models[call.result] = name


HOOKS = [
    Hook("save_module", ("._compile:save",), _save, ("module", "file_path")),
    Hook("load", ("torch.export:load",), _load, ("f",)),
    Hook("loaded_module", ("torch.export:ExportedProgram.module",), _loaded_module, ("self",)),
    Hook("save_export", ("torch.export:export",), _retrace, only_in=current),
]
