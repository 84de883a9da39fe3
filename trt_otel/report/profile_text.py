"""A profile, and the change between two, as text."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TextIO

from trt_otel.compare.profiles import CauseChange, ProfileChange
from trt_otel.records import Profile
from trt_otel.records.profile import CauseTime
from trt_otel.report import profile_wording as wording
from trt_otel.report import units
from trt_otel.report.console import Printer

_CAUSES_SHOWN = 15

_FIGURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "latency_ms": ("latency", wording.ms),
    "speedup": ("speed-up", lambda speedup: "-" if speedup is None else f"{speedup:.2f}x"),
    "max_output_difference": ("difference from eager", lambda d: "-" if d is None else f"{d:.3g}"),
    "traced_ms": ("a profiled call", wording.ms),
    "gpu_ms": ("GPU busy", wording.ms),
    "gpu_share": ("in engines", units.percent),
    "work_share": ("multiply-adds in engines", units.percent),
    "engine_calls": ("engine calls", wording.times),
    "bound_by": ("bound by", lambda bound: {"gpu": "the GPU", "host": "the host"}.get(bound, "-")),
}


def write(profile: Profile, file: TextIO) -> None:
    """The whole report of one profile."""
    printer = Printer(file)
    printer.line((profile.model_name, "bold"), "  ", (wording.scope(profile), "dim"))
    show(printer, profile, indent=2)


def show(
    printer: Printer,
    profile: Profile,
    *,
    indent: int = 0,
    limit: int | None = None,
    causes: Sequence[CauseTime] | None = None,
) -> None:
    """The findings, then the first `limit` of these causes or of all, then the notes."""
    for sentence in wording.findings(profile):
        printer.line(sentence, indent=indent)
    causes = profile.causes if causes is None else causes
    limit = _CAUSES_SHOWN if limit is None else limit
    if causes[:limit]:
        printer.line()
        heading = f"{wording.heading(profile, causes)}, {wording.ranking(profile)}:"
        printer.line((heading, "dim"), indent=indent)
    for rank, cause in enumerate(causes[:limit], 1):
        first = cause.rows[0]
        count = "" if first.function or first.count is None else f" x{wording.times(first.count)}"
        printer.line()
        printer.line(
            (cause.name, "bold cyan"),
            f"{count}  ",
            (first.reason, "yellow"),
            indent=indent,
            label=f"{rank}. ",
        )
        printer.facts(wording.of_cause(cause, profile), indent + 2 + len(str(rank)))
    if limit and len(causes) > limit:
        printer.line()
        printer.line((f"And {len(causes) - limit:,} more that cost less.", "dim"), indent=indent)
    if notes := wording.notes(profile):
        printer.line()
    for note in notes:
        printer.line(note, indent=indent, label=("!  ", "yellow"))


def show_changes(printer: Printer, change: ProfileChange, indent: int = 2) -> None:
    """Each figure before and after, and then each cause's."""
    pair = change.before, change.after
    facts = {}
    for field, (label, show_figure) in _FIGURES.items():
        before, after = (show_figure(getattr(profile, field)) for profile in pair)
        if (before, after) != ("-", "-"):
            facts[label] = f"{before} -> {after}"
    printer.facts(facts, indent, max(map(len, facts), default=0) + 2)
    if change.causes:
        heading = (
            "GPU time in PyTorch, the largest change in estimated gain first:"
            if change.figure == "gpu_ms"
            else "Share of the multiply-adds in PyTorch, the largest change first:"
        )
        printer.line((heading, "dim"), indent=indent)
    for cause in change.causes[:_CAUSES_SHOWN]:
        figures = _before_and_after(cause, change.figure)
        printer.line((cause.name, "cyan"), f"  {figures}", indent=indent + 2)
        if change.figure == "gpu_ms":
            printer.facts(_host_and_gain(cause), indent + 4, 6)
    if (rest := len(change.causes) - _CAUSES_SHOWN) > 0:
        printer.line((f"and {rest:,} more", "dim"), indent=indent + 2)
    for note in (*_cautions(change), *change.notes()):
        printer.line(note, indent=indent, label=("!  ", "yellow"))


def _before_and_after(cause: CauseChange, figure: str) -> str:
    show_figure = _FIGURES[figure][1]
    before, after = (getattr(each, figure, None) for each in (cause.before, cause.after))
    if cause.before is None:
        return f"new, {show_figure(after)}"
    if cause.after is None:
        return f"gone, was {show_figure(before)}"
    return f"{show_figure(before)} -> {show_figure(after)}"


def _host_and_gain(cause: CauseChange) -> dict[str, str]:
    pair = cause.before, cause.after
    hosts = (wording.ms(each.host_ms) if each else "none" for each in pair)
    gains = (wording.gain(each) if each else "none" for each in pair)
    return {
        "host": " -> ".join(hosts) + " under the profiler",
        "gain": " -> ".join(gains) + " (estimate)",
    }


def _cautions(change: ProfileChange) -> Iterator[str]:
    before, after = change.before, change.after
    if before.gpu and after.gpu and before.gpu != after.gpu:
        yield f"The profiles were taken on different GPUs: {before.gpu} and {after.gpu}."
    if before.no_gpu != after.no_gpu:
        yield "Only one of the profiles was taken on a GPU, so times cannot be compared."
    elif not change.figure:
        yield "Operators cannot be compared: one profile does not show what ran in engines."
    if before.latency_ms and after.latency_ms:
        spread = max(before.latency_spread_ms or 0, after.latency_spread_ms or 0)
        if abs(after.latency_ms - before.latency_ms) < spread:
            yield f"The change in latency is within its spread of {wording.ms(spread)}."
