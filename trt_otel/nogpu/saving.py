"""Diverts each way by which an engine or a compiled module reaches a file, and comes back."""

import inspect
import io
import os
import pickle
import re
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch

from trt_otel.nogpu import diversion, files, placing, programs
from trt_otel.runtime import importing
from trt_otel.runtime.patching import wrap_for_good

# How Torch-TensorRT names one, and so the keys of its state, or its class if it is the whole model.
_ENGINE_MODULE = re.compile("_run_on_acc_|TorchTensorRTModule")
_COMPILED = "compiled_with_no_gpu"  # In the `meta` of a compiled module, which may have no engine.
_in_a_save: ContextVar[bool] = ContextVar("trt_otel_in_a_save", default=False)


def install() -> None:
    """A process that only exports, or only loads, never imports the compiler."""
    wrap_for_good(
        (torch, "save", partial(_save, "f", _pickles_a_compiled_module)),
        (torch.export, "save", partial(_save, "f", _needs_a_gpu)),
        (torch.jit, "save", partial(_save, "f", _needs_a_gpu)),
        (torch.jit.RecursiveScriptModule, "save", partial(_save, "f", _needs_a_gpu)),
        (torch.jit.TopLevelTracedModule, "save", partial(_save, "f", _needs_a_gpu)),
        *((owner, "load", partial(_load, "f")) for owner in (torch, torch.export, torch.jit)),
    )
    importing.after("torch._inductor", _divert_inductor)
    importing.after(importing.COMPILER, _divert_the_compiler)


def _divert_inductor() -> None:
    inductor = sys.modules["torch._inductor"]
    wrap_for_good(
        (inductor, "aoti_compile_and_package", partial(_save, "package_path", _needs_a_gpu)),
        (inductor, "aoti_load_package", partial(_load, "path")),
    )


def _divert_the_compiler() -> None:
    from torch_tensorrt import _compile
    from torch_tensorrt.dynamo import _compiler, runtime

    wrap_for_good(
        (_compile, "save", partial(_save, "file_path", lambda arguments: True)),
        (_compile, "load", partial(_load, "file_path")),
        (_compiler, "compile_module", _marked),
        (_compiler, "convert_exported_program_to_serialized_trt_engine", _engine_bytes),
    )
    for name in ("TorchTensorRTModule", "PythonTorchTensorRTModule"):
        if module_class := vars(runtime).get(name):
            module_class.serialized_engine = property(_get_engine, _set_engine)


def hand_over() -> None:
    """The script is being given an engine, and we cannot know where it will put it."""
    if not _in_a_save.get():
        diversion.say(
            "what this script now holds was not built for a GPU. If the script writes it to a "
            "file that trt_otel does not divert, do not deploy that file."
        )


def _save(
    parameter: str,
    is_diverted: Callable[[dict[str, Any]], bool],
    original: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    bound = inspect.signature(original).bind(*args, **kwargs)
    path: Any = bound.arguments.get(parameter)
    nested = _in_a_save.get()
    token = _in_a_save.set(True)
    try:
        ours = path and not nested and is_diverted(bound.arguments)
        if ours and _is_a_path(path) and files.has_a_folder(path):
            bound.arguments[parameter] = files.divert(path, "the saved model")
        result = original(*bound.args, **bound.kwargs)
    finally:
        _in_a_save.reset(token)
    if ours and not _is_a_path(path):
        hand_over()
    elif not ours and not nested and _is_a_path(path):
        files.forget(path)
    return result


def _load(parameter: str, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    bound = inspect.signature(original).bind(*args, **kwargs)
    path = bound.arguments.get(parameter)
    if path and _is_a_path(path) and (ours := diversion.for_reading(path)) is not path:
        diversion.say(f"{os.fspath(path)} is loaded from {ours}.")
        bound.arguments[parameter] = ours
    if "map_location" in bound.arguments:
        bound.arguments["map_location"] = placing.on_the_cpu(bound.arguments["map_location"])
    return original(*bound.args, **bound.kwargs)


def _is_a_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _marked(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    module = original(*args, **kwargs)
    vars(module).setdefault("meta", {})[_COMPILED] = True  # From 2.15 it may be a bare engine.
    return module


def _needs_a_gpu(arguments: dict[str, Any]) -> bool:
    """Tracing leaves the engine modules' names, and export leaves the module's `meta` too."""
    saved = next(iter(arguments.values()))
    if placing.gpu_was_named:  # The graph has the CPU written in it, wherever it had the GPU.
        return True
    if isinstance(saved, torch.export.ExportedProgram):
        if any(programs.settings_in(saved.graph)):
            return True
        stacks = (str(node.meta.get("nn_module_stack")) for node in saved.graph.nodes)
        names = [*saved.graph_module.meta, *saved.constants, *stacks]
    else:
        modules = saved.named_modules() if hasattr(saved, "modules") else []
        names = [f"{name} {getattr(module, 'original_name', '')}" for name, module in modules]
    return any(map(_is_a_mark, names))


def _is_a_mark(value: object) -> bool:
    return type(value) is str and (value == _COMPILED or bool(_ENGINE_MODULE.search(value)))


def _pickles_a_compiled_module(arguments: dict[str, Any]) -> bool:
    """A checkpoint of the user's own is theirs, and is saved where they ask."""
    found = []

    class Search(arguments.get("pickle_module", pickle).Pickler):  # type: ignore[misc]
        def persistent_id(self, value: object) -> int | None:
            if _is_a_mark(value):
                found.append(value)
            return (
                0 if found or isinstance(value, torch.Tensor) or torch.is_storage(value) else None
            )

    # If this raises then so would the save, but only after it had emptied the user's file.
    Search(io.BytesIO(), arguments.get("pickle_protocol", 2)).dump(arguments["obj"])
    return bool(found)


def _engine_bytes(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    engine = original(*args, **kwargs)
    hand_over()
    return engine


def _get_engine(module: Any) -> Any:
    reader = sys._getframe(1).f_globals.get("__name__", "").partition(".")[0]
    if reader not in ("torch", "torch_tensorrt", "trt_otel"):
        hand_over()
    return vars(module).get("serialized_engine")


def _set_engine(module: Any, engine: Any) -> None:
    vars(module)["serialized_engine"] = engine
