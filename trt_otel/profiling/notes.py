"""What a trace cannot tell, and why, in the reader's terms."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from trt_otel.profiling.matching import fit
from trt_otel.profiling.timeline import CUDA_GRAPH, ENGINE, PYTORCH, STRAY, Timeline
from trt_otel.profiling.trace import TraceError
from trt_otel.records import Profile
from trt_otel.records.model import ModelRun

# The share of the GPU's time that may have no known owner, with the engines' share still given.
NEGLIGIBLE = 0.02

NEEDS_RECORDS = (
    "Reasons, lines and remedies need the records of the compile. Pass `--recording` to "
    "`trt-otel profile`. For `trt_otel.profile()`, instrument the process before the compile, and "
    "name a copied module with `trt_otel.model(...)`."
)

_ACTIVITIES = "`activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]`"


def require_engines_on_a_gpu(timeline: Timeline) -> None:
    """Raises `TraceError` with the cause if a trace says nothing about engines on a GPU."""
    if not timeline.gpu_events():
        raise TraceError(
            f"it has no GPU events. Take it on a machine with a GPU, with {_ACTIVITIES}. If you "
            "did, look in that program's log for a CUPTI error. With no GPU, `trt_otel.profile()` "
            "can still give the engines' share of the work"
        )
    if not any(run.gpu_events for run in timeline.runs()):
        raise TraceError(
            "it has kernels but not the calls that launched them (the `cuda_runtime` and "
            "`cuda_driver` events), so no kernel can be traced to an engine or an operator. Use "
            f"the file as the profiler wrote it, or take it again with {_ACTIVITIES}"
        )
    if any(timeline.runs(ENGINE)) or any(timeline.runs(CUDA_GRAPH)):
        return
    if not timeline.has_operators:
        raise TraceError(
            "it has GPU events but no operators, so no engine call can be found. Take it with "
            f"{_ACTIVITIES}, and start the profiler on the thread that calls the model"
        )
    if unowned_share(timeline) <= NEGLIGIBLE:
        raise TraceError(
            "no TensorRT engine ran in it: PyTorch's operators launched all of its kernels. "
            "Either the eager model was profiled, or the whole model fell back, which "
            "`trt-otel run -- COMMAND` would show"
        )


def unowned_share(timeline: Timeline) -> float:
    """The share of the kernels' time that belongs to no known engine or operator."""
    whole = sum(event.end - event.start for event in timeline.gpu_events())
    unowned = sum(run.gpu_time for run in timeline.runs() if run.kind in (CUDA_GRAPH, STRAY))
    unowned += sum(event.end - event.start for event in timeline.unlaunched)
    return unowned / whole if whole else 0.0


def of(
    profile: Profile, timeline: Timeline, model: ModelRun | None, ambiguous: set[str]
) -> Iterator[str]:
    """The notes of a profile."""
    yield from _of_the_trace(timeline)
    hidden = any(timeline.runs(CUDA_GRAPH))  # A graph inside an engine hides nothing.
    if hidden:
        yield _cuda_graph(timeline)
    elif profile.gpu_ms is not None and profile.gpu_share is None:
        yield (
            f"{unowned_share(timeline):.0%} of the GPU's time was launched outside every operator "
            "and named engine call, so the engines' share is not known. A thread that the profiler "
            "did not follow does that, and so can the Python runtime: try `with_stack=True`."
        )
    if timeline.inferred_engines:
        yield (
            "The trace does not name its engine calls, as happens with the Python runtime. They "
            "were inferred from the kernels that no operator launched, so their number, their "
            "share and the hand-overs are estimates. A trace with `with_stack=True` names them."
        )
    if not hidden:
        yield from _of_the_records(profile, timeline, model)
    waiting = {run.name for run in timeline.runs(PYTORCH) if run.waited}
    if waiting and profile.bound_by == "host" and not hidden:
        yield (
            f"The host waits for the GPU inside {listed(waiting)}. A CUDA graph cannot capture "
            "that, so replace it or keep it outside the graph."
        )
    if ambiguous:
        yield (
            f"A trace does not tell an operator's nodes apart, and {listed(ambiguous)} fell back "
            "in more than one way. All of the time is shown under one of them."
        )


def listed(names: Iterable[str]) -> str:
    """The first few, as code."""
    ordered = sorted(names)
    more = f" and {len(ordered) - 5} more" if len(ordered) > 5 else ""
    return ", ".join(f"`{name}`" for name in ordered[:5]) + more


def _of_the_trace(timeline: Timeline) -> Iterator[str]:
    if not timeline.has_steps:
        yield (
            "The trace has no step marks, so all of it is treated as one call. For figures per "
            "call, give the profiler a `schedule` and call its `step()` after each call."
        )
    if timeline.steps_without_gpu_events:
        yield (
            f"Steps with no GPU events were left out ({timeline.steps_without_gpu_events:,}). "
            "The model did not run in them, or the profiler's buffer was full."
        )
    if timeline.unfollowed_engines:
        yield (
            "Engines ran on another thread, whose operators the profiler did not record. Start "
            "the profiler on the thread that calls the model."
        )
    if timeline.malformed:
        yield f"Malformed events were left out ({timeline.malformed:,}), so times may be too low."
    if len({event.stream[0] for event in timeline.gpu_events()}) > 1:
        yield "Several GPUs ran. The busy time is the time in which at least one was busy."


def _cuda_graph(timeline: Timeline) -> str:
    times: defaultdict[str, float] = defaultdict(float)
    for run in timeline.runs(CUDA_GRAPH):
        for event in run.gpu_events:
            times[event.name] += event.end - event.start
    name = max(times, key=times.__getitem__)
    # Without its template arguments, which can fill a page.
    short = name.removeprefix("void ").replace("(anonymous namespace)::", "")
    short = short.partition("<")[0].partition("(")[0][:100]
    return (
        "The call replays a CUDA graph, and a trace cannot tell which of a graph's kernels belong "
        "to an engine and which to an operator. To see what each fallback costs, profile the "
        f"model with CUDA graphs off. The graph's costliest kernel is `{short}`, at "
        f"{times[name] / 1000 / timeline.calls:.3g} ms a call."
    )


def _of_the_records(profile: Profile, timeline: Timeline, model: ModelRun | None) -> Iterator[str]:
    unexplained = {row.operator for row in profile.pytorch if not (row.reason or row.function)}
    if model is None:
        if unexplained and timeline.entered_compiled_code():
            yield NEEDS_RECORDS
        return
    ((found, same_engines),) = fit(timeline, [model])
    other_engines = timeline.has_steps and not same_engines
    if found <= 0 and (found < 0) + bool(unexplained) + other_engines >= 2:
        yield (
            f"The records of `{model.model_name}` may be of another model or another compile: "
            "their engines and fallbacks differ from those in the trace."
        )
    if unexplained:
        hint = "" if timeline.has_stacks else " A trace with `with_stack=True` shows the function."
        yield f"No recorded fallback accounts for {listed(unexplained)}.{hint}"
