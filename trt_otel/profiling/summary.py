"""The analysis itself: a timeline, and the records of the compile if any, to a `Profile`."""

from dataclasses import replace

from trt_otel.profiling import costs, notes
from trt_otel.profiling.causes import Causes
from trt_otel.profiling.costs import Cost
from trt_otel.profiling.timeline import ENGINE, PYTORCH, Timeline
from trt_otel.records import OperatorTime, Profile
from trt_otel.records.model import ModelRun

# A GPU that is busy for less of a call than this is waiting for the host.
_GPU_BOUND = 0.5


def analyse(
    timeline: Timeline,
    model: ModelRun | None = None,
    *,
    latency_ms: float | None = None,
    whole_work: float | None = None,
) -> Profile:
    """Profiles one call.

    `latency_ms` is a call's time without the profiler, if it was measured. `whole_work` is the
    multiply-adds of one call of the whole model, where they are known.
    """
    causes = Causes(timeline, model)
    by_operator = costs.by_operator(timeline, causes)
    profile = Profile(
        model_name=model.model_name if model else "",
        model_version=model.model_version if model else None,
        calls=timeline.calls,
        engine_calls=sum(1 for _ in timeline.runs(ENGINE)) / timeline.calls,
        latency_ms=latency_ms,
        cuda_graph=any(run.replays_graph for run in timeline.runs()),
    )
    rows = [replace(row, count=cost.count / timeline.calls) for row, cost in by_operator.items()]
    if any(run.gpu_events for run in timeline.runs()):
        profile = _with_gpu_time(profile, timeline)
        rows = _with_times(rows, list(by_operator.values()), profile, timeline)
    if whole_work:
        shares = [
            None
            if c.has_uncounted_work and not c.multiply_adds
            else c.multiply_adds / timeline.calls / whole_work
            for c in by_operator.values()
        ]
        rows = [replace(row, work_share=share) for row, share in zip(rows, shares, strict=True)]
        outside = multiply_adds(timeline, PYTORCH)
        profile = replace(profile, work_share=max(0.0, whole_work - outside) / whole_work)
    rows.sort(key=lambda row: (-(row.gain_ms or 0), -(row.work_share or 0), bool(row.charged_to)))
    profile = replace(profile, pytorch=tuple(rows))
    return replace(profile, notes=tuple(notes.of(profile, timeline, model, causes.ambiguous)))


def multiply_adds(timeline: Timeline, kind: str | None = None) -> float:
    """Those of one call that the trace shows. It does not show the inside of a real engine."""
    return sum(run.multiply_adds for run in timeline.runs(kind)) / timeline.calls


def _with_gpu_time(profile: Profile, timeline: Timeline) -> Profile:
    events = timeline.gpu_events()
    per_call = 1000 * timeline.calls
    gpu_ms = costs.covered((event.start, event.end) for event in events) / per_call
    traced_ms = costs.call_time(timeline) / per_call
    # Kernels on several streams can overlap, so shares are of their sum.
    whole = sum(event.end - event.start for event in events)
    in_engines = sum(run.gpu_time for run in timeline.runs(ENGINE))
    known = whole > 0 and notes.unowned_share(timeline) <= notes.NEGLIGIBLE
    devices = {event.stream[0] for event in events}
    return replace(
        profile,
        gpu_ms=round(gpu_ms, 6),
        gpu_share=min(1.0, round(in_engines / whole, 6)) if known else None,
        engine_calls=profile.engine_calls or (0.0 if known else None),
        traced_ms=round(traced_ms, 6),
        bound_by="gpu" if gpu_ms >= _GPU_BOUND * (profile.latency_ms or traced_ms) else "host",
        gpu=", ".join(sorted({timeline.gpu_names.get(device, "") for device in devices} - {""})),
    )


def _with_times(
    rows: list[OperatorTime], sums: list[Cost], profile: Profile, timeline: Timeline
) -> list[OperatorTime]:
    """Host time can be won back only as far as it keeps the GPU idle."""
    per_call = 1000 * timeline.calls
    idle_ms = max(0.0, (profile.latency_ms or profile.traced_ms or 0) - (profile.gpu_ms or 0))
    host_ms = costs.host_time(timeline) / per_call
    exposed = min(1.0, idle_ms / host_ms) if host_ms else 0.0
    gains = [(cost.gpu + exposed * (cost.host - cost.shared_host)) / per_call for cost in sums]
    holders = {row.key: index for index, row in enumerate(rows) if not row.charged_to}
    totals = [0.0] * len(rows)
    for index, row in enumerate(rows):
        totals[holders.get(row.charged_to, index)] += gains[index]
    return [
        replace(
            row,
            gpu_ms=round(cost.gpu / per_call, 6),
            host_ms=round(cost.host / per_call, 6),
            gain_ms=round(totals[index], 6),
        )
        for index, (row, cost) in enumerate(zip(rows, sums, strict=True))
    ]
