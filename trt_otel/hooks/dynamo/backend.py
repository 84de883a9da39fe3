"""Watches Torch-TensorRT's backend for `torch.compile`, and the errors that it swallows."""

import sys

import torch

from trt_otel.analysis.graph import snapshot
from trt_otel.control import forbidding, policy
from trt_otel.hooks import lifecycle, releases, result, source_lines
from trt_otel.hooks.draft import Draft, active, current
from trt_otel.hooks.dynamo import calls
from trt_otel.hooks.dynamo.frame import Frame, compiling, unfit_hooks
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.records import Dynamo
from trt_otel.records.fallbacks import FallbackError
from trt_otel.runtime import stack


def _backend(call: Call) -> Steps:
    frame = compiling.get()
    if frame and frame.draft and not frame.graphs and frame.draft is current.get():
        yield from _graph(call, frame.draft, frame)
        return
    if frame is None:  # A backward graph, or the backend called by hand.
        draft = Draft("torch_compile", stack.caller(), calls.current().model_name)
        if unfit := unfit_hooks():  # Or we could not see the frame.
            draft.dynamo = Dynamo(compile_id="", unfit_hooks=unfit)
    else:
        draft = frame.new_draft()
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
        draft.dynamo = frame.record()
        draft.slowness.builds = frame.count_a_build() if frame.graphs == 1 else 1
        calls.adopt(frame.backend)
    if releases.installed() < releases.KEEPS_LINES_UNDER_TORCH_COMPILE:
        source_lines.origins.keep_for(draft)
    draft.answers.begin_graph(call["gm"], call["sample_inputs"])
    yield
    if call.error is None and not draft.compile_module_returned and not draft.blind:
        draft.swallowed_error = draft.swallowed_error or _last_error(draft)
    if call.error is None:
        draft.answers.end(call.result, draft.frontend)
    finish(call, draft, frame)


def finish(call: Call, draft: Draft, frame: Frame | None) -> None:
    """The backend swallows some errors, and Dynamo the rest if `suppress_errors` is set."""
    error = call.error
    if error is not None:
        suppressed = frame and not frame.one_graph and torch._dynamo.config.suppress_errors
        ordinary = isinstance(error, Exception) and not isinstance(error, FallbackError)
        draft.swallowed_error = error if suppressed and ordinary else None
        draft.answers.abandon(runs_eagerly=True)  # Unless it goes on to the caller.
    if draft.swallowed_error is None:
        forbidding.let_out(error)
    elif policy.fallback_allowed():
        error = None
    else:
        error = draft.swallowed_error
        failure = result.failure_of(draft, error, None, swallowed=True)
        fallbacks = result.whole_graph_failed(draft, failure).fallbacks
        call.raise_instead = forbidding.of_failure(draft.model_name, error, failure, fallbacks)
    if (record := lifecycle.finish(draft, error)) and frame:
        frame.records.append(record)


def _last_error(draft: Draft) -> BaseException:
    return draft.error_site.error if draft.error_site else RuntimeError("Cause unknown")


def _about_to_log(call: Call) -> Steps:
    """The backend logs what it swallows, and asks this first, whatever the log level is."""
    _, error, traceback = sys.exc_info()
    if traceback and traceback.tb_frame.f_code.co_name == "_pretraced_backend":
        active().swallowed_error = error
    del error, traceback  # They refer to the frame that waits for this one.
    yield


def _pass(name: str) -> Hook:
    """One of those that the backend calls itself, on Dynamo's graph."""

    def observe(call: Call) -> Steps:
        yield
        if call.error is None:
            made = call.result if isinstance(call.result, torch.fx.GraphModule) else call["gm"]
            active().answers.after(name, call["gm"], made)

    target = f"{_BACKENDS}:{name}"
    return Hook(name.strip("_"), (target,), observe, ("gm",), current, optional=True, copies=False)


_BACKENDS = ".dynamo.backend.backends"
_PASSES = ("fold_get_attr_item_calls", "repair_input_aliasing", "_cast_bool_sdpa_attn_masks")

HOOKS = [
    # Dynamo's registry holds the outer backend itself, so replacing that name would do nothing.
    Hook(
        "backend",
        (f"{_BACKENDS}:_pretraced_backend",),
        _backend,
        ("gm", "sample_inputs", "settings"),
        essential=True,
    ),
    Hook("swallowed_errors", (f"{_BACKENDS}:logger.isEnabledFor",), _about_to_log, only_in=current),
    *map(_pass, _PASSES),
]
