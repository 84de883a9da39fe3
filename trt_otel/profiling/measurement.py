"""The steps of a live profile: warm up, compare, time, trace and analyse."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from trt_otel.profiling import identity, notes, outputs, summary, timing, torch_profiler
from trt_otel.profiling.timeline import ENGINE, PYTORCH, Timeline
from trt_otel.profiling.timing import Call
from trt_otel.records import Compilation, Profile
from trt_otel.runtime import events, naming

UNNAMED = "unknown"

_NO_STAND_INS = (
    "With no GPU, a loaded module runs wholly in PyTorch and does not show where its engines are, "
    "so nothing is sent as telemetry. Profile the module that the compile returned."
)
_TRACED_CALLS = 5
_TRACED_MS = 1000  # A slow call makes a large trace, so it is traced fewer times.


class Measurement(NamedTuple):
    """A profile, and whether it says anything of a compiled model."""

    profile: Profile
    entered_compiled_code: bool


def measure(call: Call, eager: Call | None) -> Measurement:
    """Does all that `trt_otel.profile` promises, but for publishing the result."""
    compiled: list[Compilation] = []
    with torch_profiler.the_only_profiler(), events.on_compilation(compiled.append):
        call()  # Under `torch.compile` this may be the compile.
        with identity.watching_engines() as models_run:
            result = call()
        difference, remarks = None, list[str]()
        if eager is not None:
            ours = outputs.snapshot(result)  # A CUDA graph's next replay overwrites its outputs.
            difference, remarks = outputs.compare(ours, outputs.snapshot(eager()))
        del result

        gpus = timing.gpus_in_use()
        latency, eager_latency = timing.latencies(call, eager, gpus) if gpus else (None, None)
        calls = max(1, min(_TRACED_CALLS, int(_TRACED_MS / latency.median_ms))) if latency else 1
        timeline = torch_profiler.trace(call, calls, gpus)
        eager_timeline = (
            torch_profiler.trace(eager, 1, gpus) if gpus and eager is not None else None
        )

    entered = timeline.entered_compiled_code()
    model, guessed = identity.records_of(models_run, timeline) if entered else (None, [])
    whole_work = _whole_work(timeline, eager_timeline, on_gpu=bool(gpus))
    profile = summary.analyse(
        timeline, model, latency_ms=latency.median_ms if latency else None, whole_work=whole_work
    )
    name, version = naming.chosen_model()
    if name in (None, profile.model_name):
        name, version = profile.model_name, version or profile.model_version
    if models_run and not gpus and not any(timeline.runs(ENGINE)):
        profile, entered = Profile(notes=(_NO_STAND_INS,)), False
    else:
        remarks += _notes(profile, timeline, eager_timeline, on_gpu=bool(gpus))
    remarks += guessed
    remarks += _recompiles([each for each in compiled if each.model_name == profile.model_name])
    profile = replace(
        profile,
        model_name=name or max(models_run, key=models_run.__getitem__, default=UNNAMED),
        model_version=version,
        latency_spread_ms=latency.spread_ms if latency else None,
        eager_ms=eager_latency.median_ms if eager_latency else None,
        max_output_difference=difference,
        notes=(*remarks, *profile.notes),
        no_gpu=not gpus,
    )
    return Measurement(profile, entered)


def _recompiles(compiled: Sequence[Compilation]) -> Iterator[str]:
    again = [each.dynamo for each in compiled if each.dynamo and each.dynamo.recompilation]
    if not again:
        return
    # Dynamo starts a reason with the id of the graph that it could not use.
    guards = {re.sub(r"^\d+/\d+: ", "", each.recompile_reason) for each in again} - {""}
    why = f", because of {notes.listed(guards)}" if guards else ""
    yield (
        f"Warming up made torch.compile compile the model again{why}. The model's nodes, engines "
        "and compile time now count both compiles. To avoid that, profile in the same grad mode "
        "and with the same kind of inputs as the call that compiled it."
    )


def _whole_work(timeline: Timeline, eager: Timeline | None, on_gpu: bool) -> float | None:
    """An engine's stand-in shows its operators. A real one does not, but the eager model does."""
    if timeline.unfollowed_engines:
        return None
    if not on_gpu:
        return summary.multiply_adds(timeline)
    if not timeline.gpu_events() or notes.unowned_share(timeline) > notes.NEGLIGIBLE:
        return None
    outside = summary.multiply_adds(timeline, PYTORCH)
    if not any(timeline.runs(ENGINE)):
        return outside
    if eager is None or any(eager.runs(ENGINE)):
        return None if outside else 1.0  # With none outside them, any total gives the same share.
    whole = summary.multiply_adds(eager)
    return whole if whole >= outside else None


def _notes(
    profile: Profile, timeline: Timeline, eager: Timeline | None, on_gpu: bool
) -> Iterator[str]:
    if on_gpu and profile.gpu_ms is None:
        yield (
            "The profiler recorded no GPU events. Either the call does not use the GPU, or CUPTI "
            "could not start, which torch reports on standard error."
        )
    if not timeline.entered_compiled_code():
        yield (
            "This call entered no compiled code, so it is charged to no model's findings and is "
            "not sent as telemetry. Call what `torch.compile` or `torch_tensorrt.compile` "
            "returned, and pass the original model as `eager=`."
        )
    elif profile.engine_calls == 0:
        yield "No TensorRT engine ran in this call."
    if timeline.unfollowed_engines:
        return  # The analysis has said so.
    if profile.work_share is not None:
        if uncounted := timeline.uncounted | (eager.uncounted if eager else set()):
            yield (
                f"The share of the multiply-adds leaves out {notes.listed(uncounted)}, whose "
                "work could not be counted."
            )
    elif not on_gpu:
        yield (
            "The calling thread ran no matrix product, convolution, attention or recurrent layer "
            "whose multiply-adds could be counted, so there is no share of them to give."
        )
    elif profile.gpu_share is not None:
        yield (
            "The profiler cannot see inside an engine, so the share of the multiply-adds needs "
            "`eager=` to be the same model, uncompiled."
        )
