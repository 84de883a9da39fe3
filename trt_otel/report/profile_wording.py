"""What a profile says, in the sentences and figures that every format shares."""

from collections.abc import Sequence
from typing import NamedTuple

from trt_otel.records import OperatorTime, Profile
from trt_otel.records.profile import CauseTime
from trt_otel.report import units

ESTIMATES = (
    "GPU times are measurements. Host times were taken under the profiler, which slows the host "
    "by up to 2.5 times, and gains are estimates that take the replacement to cost nothing."
)

_PARTS_SHOWN = 8
_SLICES_SHOWN = 6


class Slice(NamedTuple):
    """A part of the drawing of a call."""

    label: str
    placement: str  # "tensorrt", "pytorch", "unknown" or "idle".
    share: float
    figure: str


def ms(milliseconds: float | None) -> str:
    """Three figures, down to a microsecond."""
    if milliseconds is None:
        return "-"
    if 0 < milliseconds < 0.0005:
        return "under 0.001 ms"
    decimals = 3 if milliseconds < 0.1 else 2 if milliseconds < 10 else 1
    return f"{milliseconds:,.{decimals if milliseconds else 0}f} ms"


def times(count: float | None) -> str:
    """A count for one call, which is an average and need not be whole."""
    return "-" if count is None else f"{count:,.2f}".rstrip("0").rstrip(".")


def scope(profile: Profile) -> str:
    """What was profiled, and on what."""
    device = "with no GPU" if profile.no_gpu else f"on {profile.gpu}" if profile.gpu else ""
    return f"profile of {units.count(profile.calls, 'call')} {device}".rstrip()


def findings(profile: Profile) -> list[str]:
    """The result in a few sentences. Being bound by the host comes first: it has its own fix."""
    sentences = [_speed(profile), _shares(profile), _work(profile), _difference(profile)]
    sentences.insert(0 if profile.bound_by == "host" else 2, _bound(profile))
    # A note may be about operators that the trace could not show.
    if profile.gpu_share == 1 and not profile.pytorch and not profile.notes:
        sentences.append("No operator ran in PyTorch.")
    return [sentence for sentence in sentences if sentence]


def heading(profile: Profile, causes: Sequence[CauseTime]) -> str:
    """What the causes are. A model's report lists only those that it has not named already."""
    if profile.cuda_graph and profile.gpu_share is None:
        return "Outside the CUDA graph"
    return "Left in PyTorch" if len(causes) == len(profile.causes) else "Also left in PyTorch"


def ranking(profile: Profile) -> str:
    """How the causes are ordered."""
    if profile.gpu_ms is not None:
        return "the largest estimated gain first"
    return "the most multiply-adds first" if profile.work_share is not None else "in running order"


def notes(profile: Profile) -> list[str]:
    """What to keep in mind."""
    timed = profile.gpu_ms is not None and profile.pytorch
    return [*profile.notes, *([ESTIMATES] if timed else [])]


def of_cause(cause: CauseTime, profile: Profile) -> dict[str, str]:
    """The facts of one thing to fix, by label. One that is not known is empty."""
    first = cause.rows[0]
    facts = {}
    if cause.gpu_ms is not None:
        share = units.percent(min(1.0, cause.gpu_ms / profile.gpu_ms)) if profile.gpu_ms else "-"
        facts = {
            "gain": f"{gain(cause)}{_of_a_call(profile)} (estimate)",
            "GPU": f"{ms(cause.gpu_ms)}, {share} of its busy time",
            "host": f"{ms(cause.host_ms)} under the profiler, with its hand-overs",
        }
    if cause.work_share:
        facts["work"] = f"{units.percent(min(1.0, cause.work_share))} of the multiply-adds"
    label = "runs" if first.function else "strands"
    return facts | {label: parts(cause), "where": where(first), "fix": first.remedy}


def gain(cause: CauseTime) -> str:
    """With no more figures than an estimate deserves."""
    if cause.gain_ms is None:
        return "-"
    if cause.gain_ms < 0.005:
        return "under 0.01 ms"
    return f"about {round(float(f'{cause.gain_ms:.2g}'), 2):,g} ms"


def parts(cause: CauseTime) -> str:
    """The operators that one name stands for, the costliest first."""
    rows = cause.rows if cause.rows[0].function else cause.rows[1:]
    ordered = sorted(rows, key=lambda row: (-(row.gpu_ms or 0), -(row.work_share or 0)))
    listed = [
        f"{row.operator} x{times(row.count)}" + (f" ({ms(row.gpu_ms)})" if row.gpu_ms else "")
        for row in ordered[:_PARTS_SHOWN]
    ]
    rest = len(rows) - _PARTS_SHOWN
    return ", ".join(listed) + (f" and {rest:,} more" if rest > 0 else "")


def where(row: OperatorTime) -> str:
    """Its line."""
    return units.place(row.file, row.line, row.approximate)


def slices(profile: Profile) -> list[Slice]:
    """Where a call's time goes, or with no GPU where its multiply-adds are done."""
    if profile.gpu_ms is None:
        if profile.work_share is None:
            return []
        amounts = [("Engines", "tensorrt", profile.work_share)]
        amounts += _largest([(c.name, c.work_share or 0.0) for c in profile.causes])
    else:
        amounts = [("Engines", "tensorrt", profile.engine_gpu_ms or 0.0)]
        amounts += _largest([(c.name, c.gpu_ms or 0.0) for c in profile.causes])
        if profile.gpu_share is None:
            label = "CUDA graph" if profile.cuda_graph else "Not attributed"
            amounts.append((label, "unknown", profile.gpu_ms - sum(a[2] for a in amounts)))
        idle = (profile.latency_ms or profile.traced_ms or 0.0) - profile.gpu_ms
        amounts.append(("GPU idle, waiting for the host", "idle", idle))
    amounts = [each for each in amounts if each[2] > 0]
    whole = sum(amount for _, _, amount in amounts)
    figure = ms if profile.gpu_ms is not None else units.percent
    return [Slice(label, kind, amount / whole, figure(amount)) for label, kind, amount in amounts]


def _of_a_call(profile: Profile) -> str:
    if profile.latency_ms:
        return f" of a call's {ms(profile.latency_ms)}"
    return f" of a profiled call's {ms(profile.traced_ms)}" if profile.traced_ms else ""


def _largest(amounts: list[tuple[str, float]]) -> list[tuple[str, str, float]]:
    amounts = sorted(amounts, key=lambda pair: -pair[1])
    rest = ("Other operators", sum(amount for _, amount in amounts[_SLICES_SHOWN:]))
    return [(name, "pytorch", amount) for name, amount in (*amounts[:_SLICES_SHOWN], rest)]


def _bound(profile: Profile) -> str:
    if not profile.bound_by:
        return ""
    busy = f"the GPU is busy for {ms(profile.gpu_ms)}{_of_a_call(profile)}"
    if profile.bound_by == "gpu":
        return f"The model is bound by the GPU: {busy}."
    if profile.cuda_graph:
        return (
            f"The model is bound by the host: {busy}. It already replays a CUDA graph, so look at "
            "the code round the graph, or use a larger batch."
        )
    return (
        f"The model is bound by the host: {busy}. Try CUDA graphs first, with "
        "`torch_tensorrt.runtime.enable_cudagraphs(compiled)`. They remove most host time, and "
        f"the GPU's {ms(profile.gpu_ms)} is the floor."
        + ("" if profile.latency_ms else " Without the profiler a call may be nearer to it.")
    )


def _speed(profile: Profile) -> str:
    if profile.latency_ms is None:
        return ""
    spread = profile.latency_spread_ms
    latency = ms(profile.latency_ms) + ("" if spread is None else f" (median; spread {ms(spread)})")
    if not profile.speedup or not profile.eager_ms:
        return f"A call takes {latency}."
    against = f"a call takes {latency}, against {ms(profile.eager_ms)}."
    if abs(profile.eager_ms - profile.latency_ms) < (spread or 0):
        against += " The difference is within the spread."
    if profile.speedup < 1:
        return f"The compiled model is slower than eager, at {profile.speedup:.2f}x: {against}"
    return f"The speed-up over eager is {profile.speedup:.2f}x: {against}"


def _shares(profile: Profile) -> str:
    if profile.gpu_share is None or profile.gpu_ms is None:
        return ""
    in_engines = profile.gpu_ms * profile.gpu_share
    return (
        f"Engines take {units.percent(profile.gpu_share)} of the GPU's busy time: "
        f"{ms(in_engines)} in {_engine_calls(profile)}, and {ms(profile.gpu_ms - in_engines)} "
        "is outside them."
    )


def _work(profile: Profile) -> str:
    share = f"Engines do {units.percent(profile.work_share)} of the model's multiply-adds"
    if not profile.no_gpu:
        return "" if profile.work_share is None else share + "."
    if profile.engine_calls is None:
        return ""
    calls = _engine_calls(profile)
    return (
        (f"A call makes {calls}." if profile.work_share is None else f"{share}, in {calls}.")
        + " With no GPU nothing was timed. An operator with few multiply-adds, such as a sort, can "
        "still take most of a GPU's time."
    )


def _engine_calls(profile: Profile) -> str:
    return f"{times(profile.engine_calls)} engine call{'' if profile.engine_calls == 1 else 's'}"


def _difference(profile: Profile) -> str:
    if profile.max_output_difference is None:
        return ""
    stand_ins = ", with PyTorch standing in for any engines" if profile.no_gpu else ""
    largest = f"{profile.max_output_difference:.3g}"
    return f"The largest difference from the eager outputs is {largest}{stand_ins}."
