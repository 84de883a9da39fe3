"""What is said of a slow compile: its causes, and the phase that took most of it."""

from collections.abc import Iterator

from trt_otel.advice import lookup
from trt_otel.records import SlowCause, slow
from trt_otel.records.model import ModelRun
from trt_otel.report import cards, units
from trt_otel.report.parts import Card, Facts, Line, Paragraph, Part, Words
from trt_otel.report.selection import Detail, Selection

_SUMMARY_CAUSES = 3
_LONG_SECONDS = 30  # Of the longest phase. A shorter one is not worth a line.
_COSTS = {
    slow.RECOMPILED: "{} for the builds after the first",
    slow.CACHE_MISS: "{} for building what could have come from the cache",
    slow.UNROLLED: "about {}, going by its share of the nodes",
    slow.LARGE_CONSTANT: "{} to fold it, and more to build and save it",
}


def of_causes(run: ModelRun, detail: Detail) -> Iterator[Part]:
    """The costliest first."""
    shown = run.slow_causes[: _SUMMARY_CAUSES if detail.is_summary else None]
    for cause in shown:
        facts: dict[str, Line] = {
            "why": cards.why(cause),
            **cards.place(cause, run, detail),
            "cost": cost(cause),
            "fix": cause.remedy,
        }
        title = (
            Words("The compile could be faster", "strong"),
            Words(cause.cause, "badge", "warning"),
        )
        yield Card(title, Facts.of(facts))
    if rest := len(run.slow_causes) - len(shown):
        yield Paragraph(f"And {units.count(rest, 'more slow cause')}. {detail.elsewhere}")
    phase, seconds = next(iter(run.phase_seconds().items()), ("", 0))
    if seconds >= _LONG_SECONDS and lookup.for_phase(phase):
        yield Paragraph(
            f"Its longest phase is `{phase}`, with {units.duration(seconds)}. "
            f"`trt-otel explain {phase}` says what shortens it."
        )


def of_many_graphs(run: ModelRun, selection: Selection) -> Facts:
    """What a reader would otherwise have to open every graph for."""
    facts: dict[str, Line] = {}
    phases = ((phase, graph) for graph in run.compilations for phase in graph.phases)
    if timed := [(p.seconds, p.engine, graph) for p, graph in phases if p.engine and p.seconds]:
        seconds, engine, graph = max(timed, key=lambda each: each[0])
        size = f"{units.duration(seconds)} for {units.count(engine.node_count, 'node')}"
        built = ", without its build" * (engine.size_bytes is None)
        facts["longest engine"] = f"{size}{built}, in ", cards.graph_link(graph, selection)
    if traced := [graph for graph in run.compilations if graph.dynamo]:
        again = [graph for graph in traced if graph.dynamo and graph.dynamo.recompilation]
        time = f", which took {units.duration(sum(graph.seconds for graph in again))}"
        facts["recompiled"] = f"{len(again):,} of its {len(traced):,} graphs" + time * bool(again)
    return Facts.of(facts)


def cost(cause: SlowCause) -> str:
    if not cause.seconds:  # A pipeline has dropped its event.
        return ""
    time = _COSTS.get(cause.cause, "{}").format(units.duration(cause.seconds))
    return f"{units.size(cause.size_bytes)}, and {time}" if cause.size_bytes else time
