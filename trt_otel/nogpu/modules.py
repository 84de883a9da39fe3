"""Has a compiled module behave as a real one does when it is called, exported or refitted."""

import copy
import inspect
import operator
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch_tensorrt.dynamo import _compiler, _exporter, _refit, runtime
from torch_tensorrt.dynamo.conversion import _conversion

from trt_otel.analysis.hazards import writes
from trt_otel.nogpu import engines, guesses, programs, streams
from trt_otel.nogpu.programs import Program
from trt_otel.runtime import stack
from trt_otel.runtime.patching import Patches, wrap_for_good

PROGRAM = "_no_gpu_program"
_WEIGHT = "_no_gpu_weight_"
_CUDA_GRAPHS = "torch_tensorrt.dynamo.runtime._CudaGraphsTorchTensorRTModule"
# A refit knows only the engine. The module that it belongs to is set up again straight afterwards.
_refitted: ContextVar[Any] = ContextVar("trt_otel_refitted", default=None)


def install() -> None:
    patches = Patches()
    for name in ("TorchTensorRTModule", "PythonTorchTensorRTModule"):
        if module_class := vars(runtime).get(name):
            patches.replace(module_class, "setup_engine", _setup_engine)
            patches.replace(module_class, "forward", _forward)
            patches.replace(module_class, "get_extra_state", _get_state)
            patches.replace(module_class, "set_extra_state", _set_state)
    patches.replace(sys.modules[_CUDA_GRAPHS].CudaGraphsTorchTensorRTModule, "forward", _replay)
    patches.replace(_exporter, "InputSpec", partial(_input_spec, _exporter.InputSpec))
    wrap_for_good(
        (_conversion, "convert_module", _convert_module),
        (_exporter, "inline_trt_modules", _inline),
        (_refit, "_refit_single_trt_engine_with_gm", _refit_engine),
        (_refit, "refit_module_weights", _refit_module),
    )


def _forward(self: Any, *inputs: Any) -> Any:
    if (program := getattr(self, PROGRAM, None)) is None:
        raise RuntimeError("No-GPU mode can run only the modules that it compiled itself")
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return program.trace(inputs) if is_traced else program.run(inputs)


def _replay(self: Any, *args: Any, **kwargs: Any) -> Any:
    streams.say_that_times_mean_nothing()
    return self.compiled_module(*args, **kwargs)


def _setup_engine(self: Any) -> None:
    self.engine = engines.Engine(self.serialized_engine)
    if (refitted := _refitted.get()) is not None:
        _refitted.set(None)
        _keep_program(self, *refitted)


def _get_state(self: Any) -> Any:
    """What `state_dict` has for an engine. It is plain data, which `torch.load` accepts."""
    return self.name, vars(getattr(self, PROGRAM))


def _set_state(self: Any, state: Any) -> None:
    if not isinstance(state[1], dict):
        raise RuntimeError("No-GPU mode cannot load an engine that was built on a GPU")
    self.name, fields = state
    setattr(self, PROGRAM, Program(**fields))


def _copy(module: Any) -> Any:
    """Conversion deletes a module's frozen parameters. The copy shares its tensors."""
    graph = copy.deepcopy(module.graph)
    graph.set_codegen(torch.fx.graph.CodeGen())  # An engine's inputs and outputs are never nested.
    return torch.fx.GraphModule(module, graph)


def _convert_module(
    original: Callable[..., Any], module: Any, inputs: Any, *args: Any, **kwargs: Any
) -> Any:
    source = _copy(module)
    try:
        converted = original(module, inputs, *args, **kwargs)
    finally:
        _refitted.set(None)  # A cache hit refits, but for no module.
    _keep_program(converted, source, inputs)
    if converted.engine is None and not converted.serialized_engine:
        converted.setup_engine()
    return converted


def _keep_program(module: Any, source: Any, inputs: Any) -> None:
    # A real engine writes a key-value cache in place, where its graph only returns the new one.
    with source.graph.inserting_before(source.graph.output_node()):
        for cache, value in writes.cache_writes(source, module.settings).items():
            source.graph.call_function(torch.ops.aten.copy_.default, (cache, value))
    settings = runtime.TorchTensorRTModule.encode_metadata(module, module.settings)
    setattr(module, PROGRAM, Program.of(source, inputs, module.name, settings))


def _refit_engine(
    original: Callable[..., Any], new_gm: Any, old_engine: Any, input_list: Any, **kwargs: Any
) -> None:
    source = _copy(new_gm)
    if engines.builds():
        original(new_gm, old_engine, input_list, **kwargs)
    _refitted.set((source, input_list))


def _refit_module(
    original: Callable[..., Any],
    compiled_module: Any,
    new_weight_module: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """A module that was loaded holds no engine for the compiler to refit."""
    encoded = next(programs.settings_in(compiled_module.graph), None)
    if encoded is None:
        return original(compiled_module, new_weight_module, *args, **kwargs)
    settings = runtime.TorchTensorRTModule.decode_metadata(encoded)
    if settings.immutable_weights:
        raise AssertionError("Refitting needs a module compiled with immutable_weights=False")
    guesses.note_at(
        stack.caller(),
        "the script refits a module that it loaded. No-GPU mode compiled the new weights instead, "
        "so it cannot tell whether they fit the saved engines.",
    )
    defaults, known = vars(type(settings)()), inspect.signature(_compiler.compile).parameters
    chosen = {k: v for k, v in vars(settings).items() if k in known and v != defaults[k]}
    inputs, keywords = new_weight_module.example_inputs
    return _compiler.compile(new_weight_module, arg_inputs=inputs, kwarg_inputs=keywords, **chosen)


def _inline(original: Callable[..., Any], gm: Any, for_windows: Any = False, *args: Any) -> Any:
    """Puts our operator in each engine's place, where the compiler would put its own."""
    if for_windows:
        return original(gm, for_windows, *args)
    _exporter.inline_torch_modules(gm)  # The compiler's next step. It gives each input a value.
    for node in gm.graph.find_nodes(op="call_module"):
        if program := getattr(gm.get_submodule(node.target), PROGRAM, None):
            with gm.graph.inserting_before(node):
                _replace(gm, node, program)
    return gm


def _replace(gm: Any, node: Any, program: Program) -> None:
    values = [each.meta.get("val") for each in gm.graph.find_nodes(op="placeholder")]
    fake_mode = torch._guards.detect_fake_mode(values)
    weights = []
    for index, weight in enumerate(program.weights):
        gm.register_buffer(name := f"{node.name}{_WEIGHT}{index}", weight)
        weights.append(gm.graph.get_attr(name))
        weights[-1].meta["val"] = fake_mode.from_tensor(weight, static_shapes=True)
    outputs = program.call(node.args, weights, partial(_add_node, gm.graph, fake_mode))
    for user in list(node.users) if len(outputs) > 1 else ():
        if user.target is operator.getitem:
            user.replace_all_uses_with(outputs[user.args[1]])
            gm.graph.erase_node(user)
    node.replace_all_uses_with(outputs[0])
    gm.graph.erase_node(node)


def _input_spec(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Release 2.11 cannot export a buffer, which a real engine does not need."""
    if _WEIGHT in str(kwargs.get("target")):
        kwargs.setdefault("persistent", True)
    return original(*args, **kwargs)


def _add_node(graph: Any, fake_mode: Any, target: Any, *args: Any) -> Any:
    node = graph.call_function(target, args)
    with fake_mode:
        node.meta["val"] = target(*torch.fx.map_arg(args, lambda each: each.meta["val"]))
    return node
