"""Watches `torch.compile`: Dynamo's frames, the backend, and the errors that it swallows."""

import re
import sys
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from types import CodeType
from typing import Any
from weakref import WeakSet

import torch

from trt_otel import events
from trt_otel.analysis import source
from trt_otel.analysis.graph import snapshot
from trt_otel.control import policy
from trt_otel.hooks import lifecycle, result, stack
from trt_otel.hooks.draft import Draft, active, current
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.hooks.timeline import steady_clock
from trt_otel.records import Dynamo, UntracedSite
from trt_otel.records.errors import FallbackError


@dataclass
class Frame:
    """The frame that Dynamo is compiling."""

    code: CodeType
    variables: dict[str, Any]
    backend: Any
    compile_id: Any
    one_graph: bool
    start_ns: int
    draft: Draft | None = None
    recompile_reason: str = ""
    graphs: int = 0

    @property
    def location(self) -> source.Location:
        return self.code.co_filename, self.code.co_firstlineno


_frame: ContextVar[Frame | None] = ContextVar("trt_otel_frame", default=None)
# Holds a FallbackError on its way out, past Dynamo's wrapping and `suppress_errors`.
_escaping: ContextVar[list[BaseException] | None] = ContextVar("trt_otel_escaping", default=None)
# Backends of the user's own that have been seen to call Torch-TensorRT's.
_users_backends: WeakSet[Any] = WeakSet()


def _convert_frame(call: Call) -> Steps:
    escaping: list[BaseException] = []
    token = _escaping.set(escaping)
    yield
    _escaping.reset(token)
    if escaping:
        call.raise_instead = escaping.pop()


def _dynamo_frame(call: Call) -> Steps:
    frame = Frame(
        code=call["code"],
        variables=call["locals"],
        backend=_innermost(call["compiler_fn"]),
        compile_id=call["compile_id"],
        one_graph=call["one_graph"],
        start_ns=steady_clock()(),
    )
    token = _frame.set(frame)
    try:
        if _is_ours(frame.backend):
            yield from _our_frame(call, frame)
        else:
            yield
    finally:
        _frame.reset(token)


def _our_frame(call: Call, frame: Frame) -> Steps:
    """Visible from the start, but dropped if the frame turns out to hold no graph."""
    draft = frame.draft = _draft(frame)
    draft.timeline.open("dynamo")
    with lifecycle.started(draft):
        yield
        if call.error is None or draft.finished:
            return
        if _is_recompile_limit(call.error):
            _reached_the_limit(call, draft, frame)
        elif frame.one_graph or not _is_graph_break(call.error):
            draft.dynamo = _dynamo(frame)
            _finish(call, draft, frame)


def _reached_the_limit(call: Call, draft: Draft, frame: Frame) -> None:
    location = "{}:{}".format(*draft.location)
    if not policy.fallback_allowed():
        call.raise_instead = FallbackError(
            f"Fallback is forbidden, and {draft.model_name} ({location}) has reached Dynamo's "
            f"recompile limit, past which it runs in PyTorch: {frame.recompile_reason}"
        )
        _let_out(call.raise_instead)
    events.publish(
        UntracedSite(
            model_name=draft.model_name,
            model_version=draft.model_version,
            reason="recompile_limit",
            cause="recompile_limit_exceeded",
            file=draft.location[0],
            line=draft.location[1],
            detail=frame.recompile_reason,
            time_ns=draft.timeline.now(),
        )
    )


def _recompile_reasons(call: Call) -> Steps:
    yield
    if (frame := _frame.get()) and call.result:
        frame.recompile_reason = str(call.result[0])


def _backend(call: Call) -> Steps:
    frame = _frame.get()
    if frame and frame.draft and not frame.graphs and frame.draft is current.get():
        yield from _graph(call, frame.draft, frame)
        return
    draft = _draft(frame)
    if frame and not frame.graphs:
        draft.timeline.start_ns = frame.start_ns
        draft.timeline.open("dynamo").start_ns = frame.start_ns
    with lifecycle.started(draft):
        yield from _graph(call, draft, frame)


def _graph(call: Call, draft: Draft, frame: Frame | None) -> Steps:
    if phase := draft.timeline.innermost("dynamo"):
        draft.timeline.close(phase)
    draft.graph.settings = call["settings"]
    draft.graph.traced_ops = snapshot(call["gm"])
    if frame:
        frame.graphs += 1
        draft.dynamo = _dynamo(frame)
        with suppress(TypeError):  # Not every callable can be weakly referenced.
            _users_backends.add(frame.backend)
    yield
    if call.error is None and not draft.compile_module_returned and not draft.blind:
        draft.swallowed_error = draft.swallowed_error or _last_error(draft)
    _finish(call, draft, frame)


def _finish(call: Call, draft: Draft, frame: Frame | None) -> None:
    """The backend swallows some errors, and Dynamo the rest if `suppress_errors` is set."""
    error = call.error
    if error is not None:
        suppressed = frame and not frame.one_graph and torch._dynamo.config.suppress_errors
        ordinary = isinstance(error, Exception) and not isinstance(error, FallbackError)
        draft.swallowed_error = error if suppressed and ordinary else None
    if draft.swallowed_error is None:
        _let_out(error)
    elif policy.fallback_allowed():
        error = None
    else:
        error = draft.swallowed_error
        call.raise_instead = _objection(draft, error)
        _let_out(call.raise_instead)
    lifecycle.finish(draft, error)


def _let_out(error: BaseException | None) -> None:
    if isinstance(error, FallbackError) and (escaping := _escaping.get()) is not None:
        escaping.append(error)


def _last_error(draft: Draft) -> BaseException:
    return draft.error_site.error if draft.error_site else RuntimeError("Cause unknown")


def _objection(draft: Draft, error: BaseException) -> FallbackError:
    failure = result.failure_of(draft, error, None, swallowed=True)
    fallbacks = result.whole_graph_failed(draft, failure).fallbacks
    objection = FallbackError(
        f"Fallback is forbidden, and {draft.model_name} would stay in PyTorch whole "
        f"(compile_failed at {fallbacks[0].location}): {failure.error_type}: {failure.message}",
        fallbacks,
    )
    objection.__cause__ = error
    return objection


def _about_to_log(call: Call) -> Steps:
    """The backend logs what it swallows, and asks this first, whatever the log level is."""
    error = sys.exception()
    traceback = error.__traceback__ if error else None
    if traceback and traceback.tb_frame.f_code.co_name == "_pretraced_backend":
        active().swallowed_error = error
    yield


def _draft(frame: Frame | None) -> Draft:
    if frame is None:  # A backward graph, or the backend called by hand.
        return Draft("torch_compile", stack.caller(), _compiled_module())
    owner = frame.variables.get("self")
    name = type(owner).__name__ if isinstance(owner, torch.nn.Module) else frame.code.co_name
    name = re.sub(r"^(?:torch_dynamo_resume_in_)(.*)_at_\d+$", r"\1", name)
    return Draft("torch_compile", _users_location(frame), _compiled_module() or name)


def _users_location(frame: Frame) -> source.Location:
    """Dynamo compiles one of torch's own modules through a wrapper inside torch."""
    return stack.caller() if source.is_framework(frame.code.co_filename) else frame.location


def _compiled_module() -> str:
    """The class that `torch.compile` was given. After a graph break, the frame is a child's."""
    for caller in stack.frames():
        if caller.f_code.co_qualname == "OptimizedModule.__call__":
            return source.class_name(caller.f_locals["self"])
    return ""


def _dynamo(frame: Frame) -> Dynamo:
    return Dynamo(
        compile_id=str(frame.compile_id),
        recompilation=bool(frame.recompile_reason),
        recompile_reason=frame.recompile_reason,
    )


def _innermost(backend: Any) -> Any:
    for _ in range(8):
        names = ("_torchdynamo_orig_backend", "compiler_fn", "func")
        inner = [found for name in names if (found := getattr(backend, name, None)) is not None]
        backend = inner[0] if inner else backend
    return backend


def _is_ours(backend: Any) -> bool:
    shipped = str(getattr(backend, "__module__", "")).startswith("torch_tensorrt.")
    return shipped or any(backend is known for known in _users_backends)


def _is_recompile_limit(error: BaseException) -> bool:
    named = type(error).__name__ in ("RecompileLimitExceeded", "FailOnRecompileLimitHit")
    return named or "recompile limit exceeded" in str(error)[:200]


def _is_graph_break(error: BaseException) -> bool:
    """Dynamo runs such a frame eagerly, and the program goes on."""
    return isinstance(error, torch._dynamo.exc.Unsupported | torch._dynamo.exc.UserError)


_DYNAMO = "torch._dynamo.convert_frame"

HOOKS = [
    # Dynamo's registry holds the outer backend itself, so replacing that name would do nothing.
    Hook(
        "backend",
        (".dynamo.backend.backends:_pretraced_backend",),
        _backend,
        ("gm", "settings"),
        essential=True,
    ),
    Hook(
        "swallowed_errors",
        (".dynamo.backend.backends:logger.isEnabledFor",),
        _about_to_log,
        only_in=current,
    ),
    # Not Dynamo's callbacks: `torch._dynamo.reset()` removes those.
    Hook(
        "dynamo_frame",
        (f"{_DYNAMO}:_compile",),
        _dynamo_frame,
        ("code", "locals", "compiler_fn", "one_graph", "compile_id"),
        copies=False,
    ),
    Hook("dynamo_errors", (f"{_DYNAMO}:CatchErrorsWrapper.__call__",), _convert_frame),
    Hook(
        "recompile_reasons",
        (f"{_DYNAMO}:get_and_maybe_log_recompilation_reasons",),
        _recompile_reasons,
        copies=False,
    ),
]
