"""Builds the report of a profile, and words what it measured for a finding."""

from collections.abc import Iterator, Sequence

from trt_otel.records import Profile
from trt_otel.records.profile import CauseTime
from trt_otel.report import units
from trt_otel.report.parts import (
    Bar,
    Card,
    Cell,
    Facts,
    Group,
    Line,
    Note,
    Paragraph,
    Part,
    Report,
    Slice,
    Table,
    Words,
)
from trt_otel.report.selection import Detail
from trt_otel.report.units import ms, times

_ESTIMATES = (
    "GPU times are measurements. Host times were taken under the profiler, which slows the host "
    "by up to 2.5 times, and gains are estimates that take the replacement to cost nothing."
)
_MOST_OPERATORS = 8
_MOST_SLICES = 6


def report(profile: Profile, detail: Detail) -> Report:
    """The whole report of one profile."""
    title = [Words(profile.model_name, "name"), Words(scope(profile), "aside")]
    group = Group(title, list(body(profile, profile.causes, detail, is_numbered=True)))
    return Report([group], "Torch-TensorRT profile", profile.model_name)


def body(
    profile: Profile, causes: Sequence[CauseTime], detail: Detail, *, is_numbered: bool
) -> Iterator[Part]:
    """The result, then these causes, then the notes.

    A model's report has cards for the others, and those have the numbers.
    """
    # Being bound by the host comes first: it has its own fix.
    sentences = [_speed(profile), _shares(profile), _work(profile), _difference(profile)]
    sentences.insert(0 if profile.bound_by == "host" else 2, _bound(profile))
    # A note may be about operators that the trace could not show.
    if profile.gpu_share == 1 and not profile.pytorch and not profile.notes:
        sentences.append("No operator ran in PyTorch.")
    yield from map(Paragraph, sentences)
    if detail.in_depth:
        yield _call(profile)
    if shown := causes[: detail.causes]:
        parts: list[Part] = [
            _card(cause, profile)._replace(label=f"{rank}." * is_numbered)
            for rank, cause in enumerate(shown, 1)
        ]
        if rest := len(causes) - len(shown):
            parts.append(Paragraph(f"And {rest:,} more that cost less.", is_caption=True))
        if detail.in_depth and len(shown) > 1:
            rows = [
                {
                    "Side by side": Cell(Words(c.name, "subject")),
                    **cells(c, profile.has_uncounted_work(c)),
                }
                for c in shown
            ]
            parts.append(Table.of(rows))
        yield Group([Words(_heading(profile, causes), "aside")], parts)
    yield from map(Note, profile.notes)
    if profile.gpu_ms is not None and profile.pytorch:
        yield Note(_ESTIMATES)


def scope(profile: Profile) -> str:
    """What was profiled, and on what."""
    device = "with no GPU" if profile.no_gpu else f"on {profile.gpu}" if profile.gpu else ""
    return f"profile of {units.count(profile.calls, 'call')} {device}".rstrip()


def gain(cause: CauseTime) -> str:
    """With no more figures than an estimate deserves."""
    if cause.gain_ms is None:
        return "-"
    if cause.gain_ms < 0.005:
        return "under 0.01 ms"
    return f"about {round(float(f'{cause.gain_ms:.2g}'), 2):,g} ms"


def costs(cause: CauseTime, profile: Profile) -> dict[str, Line]:
    """What was measured for one thing to fix, as facts for its card."""
    facts: dict[str, Line] = {}
    if cause.gpu_ms is not None:
        share = units.percent(min(1.0, cause.gpu_ms / profile.gpu_ms)) if profile.gpu_ms else "-"
        facts["gain"] = f"{gain(cause)}{_of_a_call(profile)} (estimate)"
        facts["GPU"] = f"{ms(cause.gpu_ms)}, {share} of its busy time"
        facts["host"] = f"{ms(cause.host_ms)} under the profiler, with its hand-overs"
    uncounted = profile.has_uncounted_work(cause)
    if cause.work_share:
        share = units.percent(min(1.0, cause.work_share))
        facts["work"] = (
            f"{share} of the multiply-adds" + ", and more that was not counted" * uncounted
        )
    elif uncounted:
        facts["work"] = "not counted, which does not mean that it is small"
    return facts


def cells(cause: CauseTime | None, is_uncounted: bool) -> dict[str, Cell | None]:
    """The same for a row of a table. A share of nothing is left blank, since it is not free."""
    cause = cause or CauseTime(())
    figures = {
        "Estimated gain": Cell(gain(cause), cause.gain_ms),
        "GPU": Cell(ms(cause.gpu_ms), cause.gpu_ms),
        "Host, profiled": Cell(ms(cause.host_ms), cause.host_ms),
        "Multiply-adds": Cell(units.percent(cause.work_share), cause.work_share or None),
    }
    known = {header: None if cell.value is None else cell for header, cell in figures.items()}
    if is_uncounted and not cause.work_share:
        known["Multiply-adds"] = Cell("not counted")
    return known


def _heading(profile: Profile, causes: Sequence[CauseTime]) -> str:
    what = "Left in PyTorch" if len(causes) == len(profile.causes) else "Also left in PyTorch"
    if profile.cuda_graph and profile.gpu_share is None:
        what = "Outside the CUDA graph"
    if profile.gpu_ms is not None:
        return f"{what}, the largest estimated gain first:"
    if profile.work_share is not None:
        return f"{what}, the most multiply-adds first:"
    return f"{what}, in running order:"


def _card(cause: CauseTime, profile: Profile) -> Card:
    first = cause.rows[0]
    rows = cause.rows if first.function else cause.rows[1:]
    operators = [
        f"{row.operator} x{times(row.count)}" + (f" ({ms(row.gpu_ms)})" if row.gpu_ms else "")
        for row in sorted(rows, key=lambda row: (-(row.gpu_ms or 0), -(row.work_share or 0)))
    ]
    facts = costs(cause, profile) | {
        "runs" if first.function else "strands": Words(
            units.some(operators, _MOST_OPERATORS), "exact"
        ),
        "where": Words(units.place(first.file, first.line, first.approximate), "exact"),
        "fix": first.remedy,
    }
    count = "" if first.function or first.count is None else f" x{times(first.count)}"
    title = (Words(cause.name, "subject"), count), Words(first.reason, "badge", "warning")
    return Card(title, Facts.of(facts))


def _call(profile: Profile) -> Bar:
    """Where a call's time goes, or with no GPU its multiply-adds, if all are known."""
    busy = profile.gpu_ms
    if busy is None and (profile.work_share is None or profile.has_uncounted_work()):
        return Bar("", [])
    pairs = [(c.name, (c.work_share if busy is None else c.gpu_ms) or 0.0) for c in profile.causes]
    pairs.sort(key=lambda pair: -pair[1])
    pairs[_MOST_SLICES:] = [("Other operators", sum(cost for _, cost in pairs[_MOST_SLICES:]))]
    in_engines = profile.work_share if busy is None else profile.engine_gpu_ms
    amounts = [("Engines", in_engines or 0.0, "tensorrt")]
    amounts += [(units.short_operator(name), cost, "pytorch") for name, cost in pairs]
    caption = "Where a call's multiply-adds are done"
    if busy is not None:
        caption = "Where a call's time goes" + ", under the profiler" * (not profile.latency_ms)
        if profile.gpu_share is None:
            label = "CUDA graph" if profile.cuda_graph else "Not attributed"
            amounts.append((label, busy - sum(amount for _, amount, _ in amounts), "unknown"))
        idle = (profile.latency_ms or profile.traced_ms or 0.0) - busy
        amounts.append(("GPU idle, waiting for the host", idle, "idle"))
    figure = units.percent if busy is None else ms
    slices = [Slice(label, figure(n), n, colour) for label, n, colour in amounts if n > 0]
    return Bar(caption, slices)


def _of_a_call(profile: Profile) -> str:
    if profile.latency_ms:
        return f" of a call's {ms(profile.latency_ms)}"
    return f" of a profiled call's {ms(profile.traced_ms)}" if profile.traced_ms else ""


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
    counted = " that could be counted" * profile.has_uncounted_work()
    share = f"Engines do {units.percent(profile.work_share)} of the model's multiply-adds{counted}"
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
