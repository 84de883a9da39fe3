"""The ahead-of-time ways into the compiler. However they nest, each call gives one root."""

from collections.abc import Callable
from typing import Any

from trt_otel import guards
from trt_otel.hooks import forcing, lifecycle, result, source
from trt_otel.hooks.graph import optimum_of
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.hooks.recording import Recording, active, current
from trt_otel.session import session


def as_root(call: Call, frontend: str, model: Any, inner: Steps | None = None) -> Steps:
    """Records the call as a compilation of its own."""
    recording = Recording(frontend, source.caller(), source.class_name(model))
    recording.builds_engines = frontend not in ("partitioner", "fx")
    with lifecycle.started(recording):
        _advance(inner, recording)
        yield
        _advance(inner, recording)
        lifecycle.finish(recording, call.raise_instead or call.error)


def _advance(inner: Steps | None, recording: Recording) -> None:
    """A fault in the inner hook must not cost the compilation its root."""
    try:
        if inner is not None:
            next(inner, None)
    except Exception as error:
        recording.blind = True
        guards.report_fault("root", error)


def joins_current() -> bool:
    """Whether an outer entry point is calling, rather than a pass or a converter of the user's."""
    recording = current.get()
    return recording is not None and not recording.timeline.stack and not recording.finished


def joined_or_root(call: Call, frontend: str, model: Any, inner: Steps) -> Steps:
    """Runs `inner` in the current compilation, or else in one of its own."""
    yield from inner if joins_current() else as_root(call, frontend, model, inner)


def _entry_point(frontend: str, model_of: Callable[[Call], Any]) -> Callable[[Call], Steps]:
    def observe(call: Call) -> Steps:
        if not joins_current():
            yield from as_root(call, frontend, model_of(call))

    return observe


def _top_level(call: Call) -> Steps:
    ir, module = call["ir"], call["module"]
    if ir == "torch_compile" or joins_current():  # The former compiles nothing until it is called.
        return
    scripted = ir in ("ts", "torchscript") or type(module).__module__.startswith(
        ("torch.jit", "torch._C")
    )
    frontend = "torchscript" if scripted else "fx" if ir == "fx" else "export"
    yield from as_root(call, frontend, module)


def _compile_module(call: Call) -> Steps:
    yield from joined_or_root(call, "export", call["gm"], _one_graph(call))


def _one_graph(call: Call) -> Steps:
    recording = active()
    settings = recording.settings = call["settings"]
    recording.graph.optimum = optimum_of(call["gm"], call["sample_arg_inputs"] or ())
    recording.in_compile_module = session.reached_compile_module = True
    required = settings.require_full_compilation
    yield
    recording.in_compile_module = False
    forcing.restore(recording, call.result, required)
    if call.error is None:
        recording.compile_module_returned = True
        if not recording.graph.partitioned:
            result.settle(recording)
            call.raise_instead = forcing.objection(recording)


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
    Hook("compile", ("._compile:compile",), _top_level, ("module", "ir")),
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
