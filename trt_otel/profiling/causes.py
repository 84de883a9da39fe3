"""Says why each operator of a trace ran in PyTorch, from the records of the model's compile."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from trt_otel.advice import lookup
from trt_otel.profiling import frames
from trt_otel.profiling.frames import Stack, TracedFrame
from trt_otel.profiling.timeline import Run, Timeline
from trt_otel.records import Fallback, OperatorTime, UntracedSite, reasons
from trt_otel.records.model import ModelRun

_OUTSIDE_REMEDY = (
    "This code ran outside every compiled graph. Move it into the compiled model, or remove what "
    "keeps `torch.compile` from tracing it; `fullgraph=True` raises at that line."
)
# From 2.15 the compiler rewrites this operator after it has decided on the partitions.
_RUNS_AS = {"aten::_reshape_copy": ("aten::clone", "aten::view")}


class Causes:
    """Gives each run a row that has its name, reason, line and remedy, and no figures yet."""

    def __init__(self, timeline: Timeline, model: ModelRun | None) -> None:
        self.ambiguous: set[str] = set()  # Operators that fell back for several reasons.
        self._has_stacks = timeline.has_stacks
        self._sites = model.untraced if model else ()
        self._site_of = sites_by_frame(self._sites, user_frames(timeline))
        self._fallbacks: defaultdict[str, dict[str, Fallback]] = defaultdict(dict)
        # The same name may have been compiled before, with other settings: the newest comes first.
        for compilation in reversed(model.runnable if model else ()):
            for fallback in compilation.fallbacks:
                name = traced_name(fallback.operator)
                for each in (name, *_RUNS_AS.get(name, ())):
                    self._fallbacks[each].setdefault(fallback.key, fallback)
        self._known: dict[tuple[tuple[str, Stack], ...], list[OperatorTime]] = {}

    def of(self, stretch: Sequence[Run]) -> list[OperatorTime]:
        """`stretch` is the operators between two engines. Every call repeats the same few."""
        key = tuple((run.name, run.stack) for run in stretch)
        if key not in self._known:
            names = {name for name, _ in key}
            present = {k for name in names for k in self._fallbacks.get(name, ())}
            rows = {each: self._row(*each, present) for each in set(key)}
            self._known[key] = [rows[each] for each in key]
        return self._known[key]

    def _row(self, name: str, stack: Stack, present: set[str]) -> OperatorTime:
        if self._has_stacks and not frames.in_a_graph(stack):
            return self._outside_graphs(name, stack)
        if candidates := list(self._fallbacks.get(name, {}).values()):
            return self._in_a_graph(candidates, present)
        if not self._has_stacks and len(self._sites) == 1:
            site = self._sites[0]
            # After these two Dynamo's frame is still running, and the trace marks it.
            if stack or site.reason not in ("graph_break", "compiler_disabled"):
                function = site.function or "<unknown>"
                return replace(_at_site(name, site, function), approximate=True)
        return OperatorTime(operator=name)

    def _outside_graphs(self, name: str, stack: Stack) -> OperatorTime:
        frame = next((each for each in reversed(stack) if each in self._site_of), None)
        if frame is not None:
            return _at_site(name, self._site_of[frame], frame.function)
        if (frame := frames.function_of(stack)) is None:
            return OperatorTime(operator=name)
        return OperatorTime(
            operator=name,
            function=frame.function,
            file=frame.file,
            line=frame.line,
            approximate=True,
            remedy=_OUTSIDE_REMEDY,
        )

    def _in_a_graph(self, candidates: list[Fallback], present: set[str]) -> OperatorTime:
        """A trace names no overload and no node, so the neighbours decide between candidates."""
        for fallback in candidates:
            others = (key for key in causes_of(fallback) if key in present)
            own = {candidate.key for candidate in candidates}
            if cause := next((key for key in others if key not in own), None):
                return _of_fallback(fallback, cause)
        uncaused = [fallback for fallback in candidates if not causes_of(fallback)]
        if len(uncaused) > 1:
            self.ambiguous.add(uncaused[0].operator)
        chosen = (uncaused or candidates)[0]
        return _of_fallback(chosen, next(iter(causes_of(chosen)), ""))


def traced_name(operator: str) -> str:
    """The profiler's name: "aten::median" for "torch.ops.aten.median.dim"."""
    parts = operator.split(".")
    if parts[:2] == ["torch", "ops"] and len(parts) > 3:
        return f"{parts[2]}::{parts[3]}"
    # A graph that failed to compile still holds what the user wrote, such as `torch.relu`.
    return f"aten::{parts[-1]}"


def user_frames(timeline: Timeline) -> set[TracedFrame]:
    """The user's functions in which anything ran."""
    stacks = {run.stack for run in timeline.runs()}
    return {frame for stack in stacks for frame in stack if frame.kind == frames.USER}


def sites_by_frame(
    sites: Sequence[UntracedSite], functions: set[TracedFrame]
) -> dict[TracedFrame, UntracedSite]:
    """A site is in the function that starts nearest above it, and a frame stops at its first."""
    stops_at: dict[TracedFrame, UntracedSite] = {}
    resumes_after: dict[TracedFrame, UntracedSite] = {}
    for site in sorted(sites, key=lambda site: site.line):
        name = site.function
        above = [
            frame
            for frame in functions
            if frame.line <= site.line and frame.is_in(site.file) and name in ("", frame.function)
        ]
        for frame in [frame for frame in above if frame.resumed and frame.line == site.line]:
            resumes_after.setdefault(frame, site)
            above.remove(frame)
        if above:
            stops_at.setdefault(max(above, key=lambda frame: frame.line), site)
    return resumes_after | stops_at


def causes_of(fallback: Fallback) -> tuple[str, ...]:
    """The keys of the fallbacks that this one follows from."""
    return (fallback.root,) if fallback.root else fallback.caused_by


def _of_fallback(fallback: Fallback, cause: str) -> OperatorTime:
    return OperatorTime(
        operator=fallback.operator,
        reason=fallback.reason,
        file=fallback.file,
        line=fallback.line,
        approximate=fallback.approximate,
        remedy=fallback.remedy or _remedy(fallback),
        charged_to=cause,
    )


def _remedy(fallback: Fallback) -> str:
    """For a record with none of its own."""
    packet = traced_name(fallback.operator).replace("::", ".")
    known = fallback.reason == "no_converter" and lookup.for_operator(fallback.reason, packet)
    return known.advice if known else reasons.describe(fallback.reason).remedy


def _at_site(name: str, site: UntracedSite, function: str) -> OperatorTime:
    return OperatorTime(
        operator=name,
        reason=site.reason,
        function=function,
        file=site.file,
        line=site.line,
        approximate=site.approximate,
        remedy=site.remedy or reasons.describe(site.reason).remedy,
    )
