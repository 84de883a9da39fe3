"""What is said of one run of a model. A new fact or kind of finding is added in `body`."""

from collections.abc import Iterator

from trt_otel.records import Compilation, SavedModule, findings, reasons
from trt_otel.records.model import ModelRun
from trt_otel.report import answers, cards, finding_cards, measured, parts, slow, units
from trt_otel.report.parts import Facts, Group, Line, Note, Part, Tiles, Tone, Words
from trt_otel.report.selection import Selection

_TONES: dict[str, Tone] = {"full": "good", "graph full": "good", "partial": "warning"}
_TONES |= {"none": "bad", "failed": "bad"}
_UNBUILT = "so the times are not those of a real build"
_MARKS = {
    "no-GPU mode": "the model was compiled with a stand-in for the driver, so nothing ran on a GPU",
    "dry run": f"the engines were never built, {_UNBUILT}",
    "not built": f"the compile stopped before each engine, {_UNBUILT}",
}


def body(run: ModelRun, selection: Selection) -> Iterator[Part]:
    """All that follows a run's result, for the latest run and for earlier ones alike."""
    detail = selection.detail
    yield from cards.of_failures(run, selection)
    yield from map(_still_running, run.running)
    if run.profile:
        heading: list[Line] = [Words(f"From a {measured.scope(run.profile)}", "strong")]
        heading.append(Words(units.moment(run.profile.start_ns) * detail.in_depth, "aside"))
        is_alone = not run.untraced and not run.fallbacks
        causes = findings.unexplained(run)
        yield Group(heading, list(measured.body(run.profile, causes, detail, is_numbered=is_alone)))
    yield from finding_cards.of(run, selection)
    yield from (cards.of_narrowing(save) for save in run.saves if save.narrowing)
    yield from slow.of_causes(run, detail)
    yield from answers.of_the_comparison(run)
    yield from map(Note, dict.fromkeys(_notes(run)))
    facts: dict[str, Line] = {"saved": parts.joined("\n", list(map(_saved, run.saves)))}
    if not run.compilations and not detail.is_summary:  # Otherwise each graph has its own.
        facts["trace"] = Words(run.events[0].trace_id, "exact")
    yield Facts.of(facts)


def title(run: ModelRun) -> str:
    """The model's name and version."""
    version = f" (version {run.model_version})" if run.model_version else ""
    return (run.model_name or "(unnamed)") + version


def outcome(run: ModelRun) -> Words:
    """One word, unless that would claim more than was seen, or hide a hazard."""
    if not run.compilations and not run.untraced:
        return badge("not compiled here", run)
    is_unsure = run.outcome == "full" and not run.sites_watched
    return badge("breaks unknown" if is_unsure else run.outcome, run)


def badge(outcome: str, run: ModelRun) -> Words:
    """An outcome in its colour. It says where the work runs, which is not that all is well."""
    if run.hazards:
        return Words(f"{outcome}, with {units.count(len(run.hazards), 'hazard')}", "badge", "bad")
    if run.hazards_watched is False:
        return Words(f"{outcome}, hazards unknown", "badge", "warning")
    if run.guesses and _TONES.get(outcome) == "good":
        return Words(f"{outcome}, by a guess", "badge", "warning")
    return Words(outcome, "badge", _TONES.get(outcome, "quiet"))


def marks(run: ModelRun) -> list[Words]:
    """What keeps this from being taken for a production build."""
    unbuilt = ["dry run"] if run.dry_run else ["not built"] * builds_nothing(run)
    return [Words(mark, "mark") for mark in ["no-GPU mode"] * run.no_gpu + unbuilt]


def meaning_of_marks(runs: list[ModelRun]) -> Line:
    """A sentence for each mark that these have."""
    used = dict.fromkeys(mark.text for run in runs for mark in marks(run))
    return parts.defining(
        " ".join(f"The mark *{mark}* means that {_MARKS[mark]}." for mark in used)
    )


def result(run: ModelRun) -> str:
    """How much of the model runs in TensorRT, in a sentence or two."""
    if not run.compilations and not run.untraced:
        return "The recording has no compilation of this model."
    if run.is_all_traced:
        return nodes(run, whole=True)
    graphs = "Of the traced graphs only: " * bool(run.node_count) + nodes(run, whole=False)
    if not run.untraced:
        return graphs
    sites = f"torch.compile left work in PyTorch at {units.count(len(run.untraced), 'site')}"
    return (
        f"{sites}. {graphs}" if run.compilations else f"No graph reached Torch-TensorRT: {sites}."
    )


def nodes(run: ModelRun, *, whole: bool) -> str:
    """Where the nodes of its graphs run. `whole` is whether the graphs are the whole model."""
    if not run.runnable and run.running:
        return "It has no result yet."
    if not run.runnable:
        only_saves = all(graph.frontend == "save" for graph in run.compilations)
        return "The module was not saved." if only_saves else "No module was produced."
    if not run.node_count:
        return reasons.OUTCOMES.get(run.runnable[-1].outcome, reasons.OUTCOMES["unknown"])
    total = units.count(run.node_count, "node")
    if not run.engine_count and run.fallback_count:
        return f"{run.fallback_count:,} of {total} in PyTorch, and no TensorRT engine."
    built = units.count(run.engine_count, "TensorRT engine")
    if not run.fallback_count:
        return f"{total} in {built}{', and none in PyTorch' if whole else ''}."
    shares = units.percent(run.coverage) + " of nodes"
    if whole and (flops := _flops_share(run)) is not None:
        shares += f", an estimated {units.percent(flops)} of FLOPs"
    placed = f"{run.node_count - run.fallback_count:,} of {total} in {built}"
    return f"{placed}: {shares}." if whole else f"{placed} ({shares})."


def tiles(run: ModelRun) -> Tiles:
    """The result in figures."""
    figures: list[tuple[str, Line]] = []
    if sites := len(run.untraced):
        figures.append((f"{sites:,}", f"untraced site{'s' * (sites > 1)}, with work in PyTorch"))
    if run.node_count:
        node = "node" if run.is_all_traced else "traced node"
        figures.append((units.percent(run.coverage), f"of {node}s in TensorRT"))
        if (flops := _flops_share(run)) is not None:
            figures.append((units.percent(flops), "of FLOPs, estimated"))
        figures.append(
            (f"{run.fallback_count:,}", f"of {units.count(run.node_count, node)} in PyTorch")
        )
        engines = "TensorRT engine" + "s" * (run.engine_count != 1)
        figures.append((f"{run.engine_count:,}", engines + ", not built" * builds_nothing(run)))
    for part in by_building(run):
        graphs = units.count(graph_count(part), "graph") + ", without builds" * builds_nothing(part)
        figures.append((units.duration(part.seconds), f"for {graphs}"))
    return Tiles(figures if len(figures) > 1 else ())  # A time alone is in the heading.


def alone(graph: Compilation) -> ModelRun:
    """One graph as a run, so that it is worded in the same way."""
    return ModelRun(compilations=(graph,))


def graph_count(run: ModelRun) -> int:
    """A save that failed is recorded as a compilation, but is no graph."""
    return sum(compilation.frontend != "save" for compilation in run.compilations)


def builds_nothing(run: ModelRun) -> bool:
    """Whether it stopped before every engine, as a dry run and `--no-build` do."""
    sizes = [engine.size_bytes for graph in run.compilations for engine in graph.engines]
    # The engine at which a compile crashed has no size either, though it was meant to be built.
    finished = any(graph.engines and not graph.failure for graph in run.compilations)
    stopped = run.dry_run or (run.no_gpu and finished)
    return stopped and all(size is None for size in sizes)


def by_building(run: ModelRun) -> list[ModelRun]:
    """The real builds, and apart from them the graphs whose engines were never built."""
    if builds_nothing(run):
        return [run] if run.compilations else []
    groups: dict[bool, list[Compilation]] = {False: [], True: []}
    for graph in run.compilations:
        groups[builds_nothing(alone(graph))].append(graph)
    return [ModelRun(compilations=tuple(graphs)) for graphs in groups.values() if graphs]


def time(run: ModelRun) -> Line:
    """The time spent compiling. That of compiles which built nothing is given apart."""
    times = [
        (units.duration(part.seconds), Words(" without builds" * builds_nothing(part), "aside"))
        for part in by_building(run)
    ]
    return parts.joined(" + ", times)


def phase_name(phase: str) -> str:
    """In a sum by phase, "engine" is only what an engine's own phases leave over."""
    return "engine overhead" if phase == "engine" else phase


def _flops_share(run: ModelRun) -> float | None:
    """The estimate, where it is fit for a headline. A profile has the real figure."""
    hidden = not run.is_all_traced or run.profile or _uncounted(run)
    return None if hidden else run.flops_coverage


def _uncounted(run: ModelRun) -> list[str]:
    return list(dict.fromkeys(name for c in run.runnable for name in c.uncounted_operators))


def _still_running(graph: Compilation) -> Note:
    """Nothing that is said of its model so far is the whole."""
    last = graph.phases[-1].walk() if graph.phases else ()
    opened = [phase for phase in last if phase.error_type == reasons.RUNNING]
    step = f", at `{opened[-1].step}`" if opened and opened[-1].step else ""
    phase = f" It is in the phase `{opened[-1].name}`{step}." if opened else ""
    place = f" at {units.place(graph.file, graph.line)}" if graph.file else ""
    return Note(f"The compile{place} has been running for {units.duration(graph.seconds)}.{phase}")


def _saved(module: SavedModule) -> str:
    size = "" if module.size_bytes is None else f"{units.size(module.size_bytes)} "
    place = f", at {units.place(module.file, module.line)}" if module.file else ""
    return f"{size}in {units.duration(module.seconds)}{place}"


def _notes(run: ModelRun) -> Iterator[str]:
    for graph in run.compilations:
        remedies = iter(graph.ignored_settings_remedies)
        for keyword in graph.ignored_settings:
            remedy = next(remedies, "")
            if all(cause.remedy != remedy for cause in graph.slow_causes):
                yield f"The setting `{keyword}` had no effect. {remedy}".strip()
    for unmatched in run.unmatched_exclusions:
        advice = f" Use {' or '.join(unmatched.suggestions)}." if unmatched.suggestions else ""
        yield f"'{unmatched.entry}' in `torch_executed_ops` matched no node.{advice}"
    if not run.sites_watched:
        why = (
            ", because a hook for them did not fit the installed torch (see `trt-otel doctor`)"
            if run.has_unfit_hooks
            else " when this was recorded"
        )
        yield (
            f"Graph breaks were not looked for{why}. More of the model may run in PyTorch than is "
            "shown."
        )
    if run.lacks_its_sites:
        yield (
            "A graph ends in a graph break, whose line is not among these records. It is recorded "
            "once in a process, so it is in an earlier trace, or the process ended too soon."
        )
    if run.engine_count and not run.profile and (operators := _uncounted(run)):
        yield (
            f"A share of nodes is not a share of time, and the work of {units.some(operators, 3)} "
            "cannot be estimated from the graph. `trt_otel.profile` will tell."
        )
    yield from run.guesses
    if run.omitted_fallbacks or run.omitted_nodes:
        pairs = units.count(run.omitted_fallbacks, "more fallback")
        yield (
            f"{pairs} ({units.count(run.omitted_nodes, 'node')}) did not fit on the span. Raise "
            "`OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT` and `OTEL_SPAN_EVENT_COUNT_LIMIT` to record them."
        )
