"""A model's runs, and the graphs of each with their engines, times and settings."""

from collections.abc import Iterator
from pathlib import PureWindowsPath

from trt_otel.records import Compilation, Engine, Phase, reasons
from trt_otel.records.model import ModelRun
from trt_otel.report import answers, cards, parts, runs, units
from trt_otel.report.parts import Bar, Facts, Group, Line, Paragraph, Part, Slice, Step, Words
from trt_otel.report.selection import Selection, Standing
from trt_otel.telemetry import schema

_PHASE_MEANINGS = schema.PHASES | {
    "lower": "Torch-TensorRT's passes that rewrite the graph",
    "engine": "The time spent on engines outside their own phases",
    "build": "TensorRT's builder",
    "unattributed": "The time outside every phase",
}
_GRAPH_NAMES = parts.defining(
    "torch.compile makes a graph for each piece of the model that it traces. In a name such as "
    "*graph 26/3*, 26 is its number for the piece, and 3 says that the piece had been compiled "
    "three times before."
)
_SELDOM_CHANGING = ("versions", "GPU", "memory", "trace")


def of(model: Standing, selection: Selection) -> Iterator[Group]:
    """The latest run first. Nothing, if none of its runs has anything more to show."""
    detail, anchor = selection.detail, selection.model_anchor(model.latest)
    shown = [run for run in model.runs if selection.anchor(run)]
    if not detail.in_depth:
        shown = [run for run in shown if any(map(selection.anchor, run.compilations))]
    content: list[Part] = [_run(run, run is model.latest, selection) for run in shown]
    if rest := len(model.runs) - len(shown):
        content.append(_left_out(units.count(rest, "more run"), selection))
    if shown:
        name = Words(runs.title(model.latest), "name", link=anchor)
        yield Group([name, units.count(len(model.runs), "run")], content, f"{anchor}-runs")


def of_only_graph(graph: Compilation) -> Iterator[Part]:
    """What a model's own group lacks, where the model and the graph are one."""
    told = dict.fromkeys(("hazards", "failure", "PyTorch", "time"), "")
    yield Facts.of(_particulars(graph, in_depth=False) | told)
    yield _phases(runs.alone(graph), in_depth=False)


def _run(run: ModelRun, is_latest: bool, selection: Selection) -> Group:
    in_depth = selection.detail.in_depth
    content: list[Part] = []
    if not is_latest:  # The latest one's are in the model's own group.
        content += *answers.of_hazards(run, selection.detail), Paragraph(runs.result(run))
        content += runs.body(run, selection) if in_depth else cards.of_failures(run, selection)
    if in_depth and len(run.compilations) > 1:
        content += (_phases(part, in_depth) for part in runs.by_building(run))
    if in_depth and any(graph.dynamo for graph in run.compilations):
        content.append(Paragraph(_GRAPH_NAMES, is_caption=True))
    shown = list(filter(selection.anchor, run.compilations))
    told: dict[str, Line] = {}
    for graph in shown:
        facts = _particulars(graph, in_depth)
        news = {k: v for k, v in facts.items() if k not in _SELDOM_CHANGING or v != told.get(k)}
        content.append(_graph(graph, run, Facts.of(facts if in_depth else news), selection))
        told = facts
    if rest := len(run.compilations) - len(shown):
        content.append(_left_out(f"{units.count(rest, 'graph')} of this run", selection))
    figures = [
        f"version {run.model_version}" if run.model_version else "",
        units.count(runs.graph_count(run), "graph"),
        units.count(len(run.untraced), "site") if run.untraced else "",
        runs.time(run),
    ]
    title = [
        Words(units.moment(run.start_ns), "strong"),
        Words("latest" * is_latest, "badge", "quiet"),
        runs.outcome(run),
        *runs.marks(run),
        parts.joined(", ", figures),
    ]
    is_open = is_latest and len(selection.models) == 1
    return Group(title, content, selection.anchor(run), "open" if is_open else "shut")


def _graph(graph: Compilation, run: ModelRun, facts: Facts, selection: Selection) -> Group:
    own, dynamo = runs.alone(graph), graph.dynamo
    result = Paragraph(runs.nodes(own, whole=not dynamo))
    content: list[Part] = [result] if graph.outcome == "empty" else [result, facts]
    if selection.detail.in_depth:
        model = Words(runs.title(run), "name", link=selection.model_anchor(run))
        when = Words(f"the run of {units.moment(run.start_ns)}", link=selection.anchor(run))
        owner = Paragraph(["A graph of ", model, ", in ", when, "."], is_caption=True)
        content = [owner, result, _sections(graph), facts, _phases(own, True), _waterfall(graph)]
    file = PureWindowsPath(graph.file).name  # It takes either slash.
    which = f"graph {dynamo.compile_id}" if dynamo else graph.frontend
    # Under `torch.compile` one full graph does not make a full model.
    outcome = runs.badge("graph full" if dynamo and graph.outcome == "full" else graph.outcome, own)
    if run.hazards and outcome.tone == "good":  # Another of its graphs has them.
        outcome = outcome._replace(tone="quiet")
    size = units.count(graph.node_count, "node") if graph.node_count else ""
    title = [
        Words(which + f", {file}:{graph.line}" * bool(file), "exact"),
        outcome,
        *(mark for mark in runs.marks(own) if mark not in runs.marks(run)),
        parts.joined(", ", [size, runs.time(own)]),
    ]
    is_open = len(run.compilations) == 1
    return Group(title, content, selection.anchor(graph), "open" if is_open else "shut")


def _left_out(what: str, selection: Selection) -> Paragraph:
    return Paragraph(f"{what} did not fit. {selection.detail.elsewhere}", is_caption=True)


def _particulars(graph: Compilation, in_depth: bool) -> dict[str, Line]:
    dynamo, peak, failure = graph.dynamo, graph.peak_memory_bytes, graph.failure
    origin = (
        graph.frontend
        + (f" graph {dynamo.compile_id}" if dynamo else "")
        + (f" at {units.place(graph.file, graph.line)}" if graph.file else "")
        + (f", as compiled for {dynamo.reused_from}" if dynamo and dynamo.reused_from else "")
    )
    engines = [
        (f"{_engine_name(each)}: {_engine_summary(each)}", _operators(each) if in_depth else "")
        for each in (*graph.engines, *graph.forced_engines)
    ]
    phases = [f"{s.label} {s.figure}" for s in _phases(runs.alone(graph), False).slices]
    recompiled = (dynamo.recompile_reason or "yes") if dynamo and dynamo.recompilation else ""
    hazards = (f"{hazard.cause} {cards.where(hazard)}".strip() for hazard in graph.hazards)
    return {
        "hazards": Words("\n".join(hazards), "exact"),
        "failure": cards.failure_title(failure) if failure else "",
        "PyTorch": Words("\n".join(map(cards.brief, graph.fallbacks)), "exact"),
        "from": (Words(origin, "exact"), f", {units.moment(graph.start_ns)}"),
        "engines": parts.joined("\n", engines),
        "time": "" if in_depth else ", ".join(phases),
        "recompiled": Words(recompiled, "exact"),
        "settings": Words(", ".join(map("=".join, graph.settings.items())), "exact"),
        "versions": Words(", ".join(map(" ".join, graph.versions.items())), "exact"),
        "GPU": Words(graph.gpu, "exact"),
        "memory": f"{units.size(peak)} at the process's peak" if peak else "",
        "trace": Words(graph.trace_id, "exact"),
    }


def _engine_name(engine: Engine) -> str:
    """With the id that `TRT_OTEL_FORCE_FALLBACK` takes."""
    return "engine" if engine.id is None else f"engine {engine.id}"


def _engine_summary(engine: Engine) -> str:
    facts = [units.count(engine.node_count, "node")]
    if engine.forced:
        facts.append("forced into PyTorch")
    elif engine.size_bytes is not None:
        facts.append(units.size(engine.size_bytes))
    elif engine.id is not None:
        facts.append("not built")
    if engine.dtypes:
        facts.append(" and ".join(engine.dtypes))
    if engine.cache_result != "off":
        facts.append(f"cache {engine.cache_result}")
    if engine.input_ranges:
        facts.append(f"for the shapes {units.some(engine.input_ranges, 4)}")
    return ", ".join(facts)


def _operators(engine: Engine) -> Words:
    names = ", ".join(map(units.short_operator, engine.operators))
    return Words(names and f" ({names})", "aside")


def _sections(graph: Compilation) -> Bar:
    built = "not built" if runs.builds_nothing(runs.alone(graph)) else "TensorRT"
    slices = []
    for each in graph.sections:
        label, note = units.short_operator(each.operator) or "PyTorch", "PyTorch"
        if each.placement == "tensorrt":
            label, note = "engine" if each.engine_id is None else f"engine {each.engine_id}", built
        size = units.count(each.node_count, "node")
        slices.append(Slice(label, size, each.node_count, each.placement, note))
    if slices and (rest := (graph.node_count or 0) - sum(s.node_count for s in graph.sections)) > 0:
        slices.append(Slice("not recorded", units.count(rest, "more node"), rest, ""))
    return Bar("The graph in running order", slices, is_sequence=True)


def _phases(run: ModelRun, in_depth: bool) -> Bar:
    """Unless in depth, phases of under 2% of the whole are given together."""
    times, least = run.phase_seconds(), 0 if in_depth else 0.02 * run.seconds
    shown = {name: seconds for name, seconds in times.items() if seconds >= least}
    if len(shown) < len(times):
        shown["the rest"] = sum(seconds for seconds in times.values() if seconds < least)
    meanings = _PHASE_MEANINGS if in_depth else {}
    slices = [
        Slice(runs.phase_name(name), units.duration(seconds), seconds, name, meanings.get(name, ""))
        for name, seconds in shown.items()
    ]
    return Bar("Compile time by phase" + ", without builds" * runs.builds_nothing(run), slices)


def _waterfall(graph: Compilation) -> parts.Waterfall:
    whole = max(1, graph.end_ns - graph.start_ns)
    slowest = max((p for p in graph.phases if p.engine), key=lambda p: p.seconds, default=None)

    def stretch(phase: Phase, may_be_red: bool = True) -> tuple[str, float, float]:
        moments = phase.start_ns, phase.end_ns
        start, end = (min(max((ns - graph.start_ns) / whole, 0), 1) for ns in moments)
        is_broken = phase.error_type not in ("", reasons.RUNNING)
        return "error" if is_broken and may_be_red else phase.name, start, end

    def step(phase: Phase) -> Step:
        engine = phase.engine
        # An engine is drawn in the colours of its phases, so that the longest shows while shut.
        inner = phase.children if phase.name == "engine" else ()
        notes = (
            phase.error_type,
            _engine_summary(engine) if engine else phase.cache_result,
            phase.partition.partitioner if phase.partition else "",
            f"{phase.omitted_steps:,} steps not recorded" if phase.omitted_steps else "",
        )
        converters = (
            Step(units.short_operator(operator), units.duration(seconds))
            for operator, seconds in phase.slowest_converters
        )
        return Step(
            _engine_name(engine) if engine and phase.name == "engine" else phase.step or phase.name,
            "not built" if engine and not phase.seconds else units.duration(phase.seconds),
            [stretch(phase, may_be_red=not inner), *map(stretch, inner)],
            ", ".join(filter(None, notes)),
            [*map(step, phase.children), *converters],
            is_open=phase is slowest,
        )

    return parts.Waterfall("Timeline", list(map(step, graph.phases)))
