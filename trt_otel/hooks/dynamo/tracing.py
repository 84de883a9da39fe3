"""Watches Dynamo trace each frame: where it breaks the graph, gives up, or reaches its limit."""

import os
import time
from typing import Any

import torch

from trt_otel.analysis import untraced
from trt_otel.control import forbidding
from trt_otel.hooks import lifecycle
from trt_otel.hooks.dynamo import backend, calls, reuse, shared_graphs, sites
from trt_otel.hooks.dynamo.frame import Frame, compiling
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.runtime import stack
from trt_otel.runtime.session import session


def _callback(call: Call) -> Steps:
    """Dynamo is offered each frame that it has no compiled code for, and may pass it over."""
    offered = call["frame"]
    if sites.are_waiting():
        sites.before_a_frame(offered.f_code)
    with forbidding.way_out() as escaping:
        yield
    if escaping:
        call.raise_instead = escaping.pop()
    if sites.are_waiting():
        sites.after_a_frame(offered.f_code)
    if torch._dynamo.config.disable:
        frame = Frame(offered.f_code, {}, call["self"])
        if calls.is_ours(frame.backend) and session.is_first("site", "off", frame.class_name):
            setting = "TORCH_COMPILE_DISABLE or `torch._dynamo.config.disable`"
            sites.switched_off(frame, setting)


def _frame(call: Call) -> Steps:
    frame = Frame(
        code=call["code"],
        variables=call["locals"],
        compiler=call["compiler_fn"],
        compile_id=call["compile_id"],
        one_graph=call["one_graph"],
        start_ns=time.time_ns(),
    )
    reuse.forget(frame.code)
    reuse.publish_inherited(frame)
    token = compiling.set(frame)
    try:
        if calls.is_ours(frame.backend):
            frame.note_arguments()
            shared_graphs.watch_the_rest_of_the_call(frame)
            yield from _our_frame(call, frame)
        else:
            yield  # A backend of the user's own may yet turn out to call Torch-TensorRT's.
    finally:
        compiling.reset(token)
    if call.error is None:
        models = reuse.models_that_compiled(frame)
        if calls.is_ours(frame.backend):
            models[frame.name_and_version] = None
        runs = getattr(call.result.guarded_code, "code", frame.code)
        shared_graphs.remember(frame, runs, call["globals"])
        if frame.last_break:
            sites.at_a_break(frame, frame.last_break, resumed=frame.resumed, runs=runs)
    elif _is_recompile_limit(call.error):
        sites.at_the_limit(frame)
    elif _runs_eagerly(call, frame):
        in_a_block = bool(frame.last_break and frame.last_break.in_a_block)
        frame.inlined_depth = 0
        found = untraced.read(call.error, in_a_block=in_a_block)
        sites.at_a_break(frame, found, resumed=False, runs=frame.code)
    elif frame.records and frame.records[-1].produced_module:  # Under `suppress_errors`.
        reuse.remember(frame.code, frame, reuse.Graphs(frame).publish_for)


def _our_frame(call: Call, frame: Frame) -> Steps:
    """Visible from the start, but dropped if the frame turns out to hold no graph."""
    draft = frame.draft = frame.new_draft()
    draft.timeline.open("dynamo")
    with lifecycle.started(draft):
        yield
        if call.error is None or draft.finished or _runs_eagerly(call, frame):
            return
        if _is_recompile_limit(call.error):
            call.raise_instead = forbidding.at_the_limit(
                draft.model_name, draft.location, frame.recompile_reason
            )
        else:
            draft.dynamo = frame.record()
            backend.finish(call, draft, frame)


def _runs_eagerly(call: Call, frame: Frame) -> bool:
    """Whether Dynamo answers the error by running the frame in Python, and going on."""
    errors = torch._dynamo.exc
    is_break = isinstance(call.error, errors.Unsupported | errors.UserError)
    forbidden = getattr(call.kwargs.get("convert_frame_box"), "error_on_graph_break", False)
    return is_break and not (frame.one_graph or forbidden or _is_recompile_limit(call.error))


def _is_recompile_limit(error: BaseException | None) -> bool:
    named = type(error).__name__ in ("RecompileLimitExceeded", "FailOnRecompileLimitHit")
    return named or "recompile limit exceeded" in str(error)[:200]


def _graph_break(call: Call) -> Steps:
    """Dynamo traces again after a break, and may then find that it cannot resume there."""
    if frame := compiling.get():
        tracer = call["self"]
        # A `try` is in the block stack up to Python 3.10, and in the exception table after that.
        in_a_try = tracer.current_instruction.exn_tab_entry and not tracer.block_stack
        in_a_block = bool(in_a_try) or not all(each.can_restore() for each in tracer.block_stack)
        frame.last_break = untraced.read(call["exc"], in_a_block=in_a_block)
        frame.inlined_depth = tracer.inline_depth
    yield


def _gave_up(call: Call) -> Steps:
    if frame := compiling.get():
        frame.resumed = False
    yield


def _recompile_reasons(call: Call) -> Steps:
    yield
    if (frame := compiling.get()) and call.result:
        frame.recompile_reason = frame.why_recompiled(str(call.result[0]))


def _switched_off(call: Call) -> Steps:
    """`torch.compile` hands the model back as it is. Only its own frame knows the backend."""
    yield
    named = (f.f_locals.get("backend") for f in stack.frames() if f.f_code.co_name == "compile")
    wrapper: Any = next(named, None)
    if calls.is_ours(calls.backend_of(wrapper)):
        by_variable = os.environ.get("TORCHDYNAMO_DISABLE") == "1"
        why = untraced.switched_off("TORCHDYNAMO_DISABLE" if by_variable else "`disable=True`")
        sites.of_the_model(calls.name_of(call["fn"]), why)


_DYNAMO = "torch._dynamo.convert_frame"
_TRACER = "torch._dynamo.symbolic_convert:InstructionTranslatorBase"

HOOKS = [
    # Not Dynamo's callbacks: `torch._dynamo.reset()` removes those.
    Hook(
        "dynamo_frame",
        (f"{_DYNAMO}:_compile",),
        _frame,
        ("code", "globals", "locals", "compiler_fn", "one_graph", "compile_id"),
        copies=False,
    ),
    Hook("dynamo_errors", (f"{_DYNAMO}:CatchErrorsWrapper.__call__",), _callback, ("frame",)),
    Hook("graph_break", (f"{_TRACER}.log_graph_break",), _graph_break, ("exc",)),
    Hook("gave_up", (f"{_TRACER}.step_graph_break",), _gave_up),
    Hook(
        "recompile_reasons",
        (f"{_DYNAMO}:get_and_maybe_log_recompilation_reasons",),
        _recompile_reasons,
        copies=False,
    ),
    Hook(
        "switched_off",
        ("torch._dynamo.eval_frame:_NullDecorator.__call__",),
        _switched_off,
        ("fn",),
    ),
]
