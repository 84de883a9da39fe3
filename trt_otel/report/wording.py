"""What every format says of a model's run, and of its graphs and engines."""

import re
from collections.abc import Iterator
from pathlib import PureWindowsPath

from trt_otel.records import Compilation, Engine, Phase, SavedModule, UnmatchedExclusion, reasons
from trt_otel.records.model import ModelRun
from trt_otel.report import units
from trt_otel.report.facts import Facts, known

# An older recording does not say which operators its FLOPs leave out. These were counted rightly.
_COUNTED = re.compile(
    r"\.(add|sub|mul|div|relu|gelu|silu|sigmoid|tanh|sin|cos|exp|log|lgamma|digamma|erfc|erfinv|i0"
    r"|hypot|xlogy|_to_copy|getitem|linear|matmul|mm|bmm|addmm|convolution|deform_conv2d)(\.|$)"
)


def title(run: ModelRun) -> str:
    """The model's name and version."""
    version = f" (version {run.model_version})" if run.model_version else ""
    return (run.model_name or "(unnamed)") + version


def marks(run: ModelRun) -> list[str]:
    """What keeps this from being taken for a production build."""
    unbuilt = ["dry run"] if run.dry_run else ["not built"] * builds_nothing(run)
    return ["no-GPU mode"] * run.no_gpu + unbuilt


def outcome(run: ModelRun) -> str:
    """One word, unless that would claim more than was seen."""
    if not run.compilations and not run.untraced:
        return "not compiled here"
    return "breaks unknown" if run.outcome == "full" and not run.sites_watched else run.outcome


def result(run: ModelRun) -> str:
    """How much of the model runs in TensorRT, in a sentence or two."""
    if not run.compilations and not run.untraced:
        return "The recording has no compilation of this model."
    if run.is_all_traced:
        return _nodes(run, whole=True)
    graphs = "Of the traced graphs only: " * bool(run.node_count) + _nodes(run, whole=False)
    if not run.untraced:
        return graphs
    sites = f"torch.compile left work in PyTorch at {units.count(len(run.untraced), 'site')}"
    return (
        f"{sites}. {graphs}" if run.compilations else f"No graph reached Torch-TensorRT: {sites}."
    )


def graph_count(run: ModelRun) -> int:
    """A save that failed is recorded as a compilation, but is no graph."""
    return sum(compilation.frontend != "save" for compilation in run.compilations)


def graph_result(graph: Compilation) -> str:
    """The same for one graph, which under `torch.compile` need not be the whole model."""
    return _nodes(ModelRun(compilations=(graph,)), whole=not graph.dynamo)


def flops_share(run: ModelRun) -> float | None:
    """The estimate, where it is fit for a headline. A profile has the real figure."""
    hidden = not run.is_all_traced or run.profile or _uncounted(run)
    return None if hidden else run.flops_coverage


def notes(run: ModelRun) -> list[str]:
    """What else the reader must know of the run."""
    return list(dict.fromkeys(_notes(run)))


def origin(compilation: Compilation) -> str:
    """The front end, and the line that asked for the compile."""
    dynamo = compilation.dynamo
    graph = f" graph {dynamo.compile_id}" if dynamo else ""
    place = f" at {units.place(compilation.file, compilation.line)}" if compilation.file else ""
    reused = f", as compiled for {dynamo.reused_from}" if dynamo and dynamo.reused_from else ""
    return compilation.frontend + graph + place + reused


def brief_origin(compilation: Compilation) -> str:
    """What tells it from its neighbours in a list."""
    dynamo, name = compilation.dynamo, PureWindowsPath(compilation.file).name  # Either slash.
    which = f"graph {dynamo.compile_id}" if dynamo else compilation.frontend
    return which + (f", {name}:{compilation.line}" if name else "")


def saved(module: SavedModule) -> str:
    """Its size, how long saving took, and the line."""
    size = "" if module.size_bytes is None else f"{units.size(module.size_bytes)} "
    place = f", at {units.place(module.file, module.line)}" if module.file else ""
    return f"{size}in {units.duration(module.seconds)}{place}"


def engine_name(engine: Engine) -> str:
    """With the id that `TRT_OTEL_FORCE_FALLBACK` takes."""
    return "engine" if engine.id is None else f"engine {engine.id}"


def engine_summary(engine: Engine) -> str:
    """Its nodes, its size or why it has none, and its dtypes."""
    parts = [units.count(engine.node_count, "node")]
    if engine.forced:
        parts.append("forced into PyTorch")
    elif engine.size_bytes is not None:
        parts.append(units.size(engine.size_bytes))
    elif engine.id is not None:
        parts.append("not built")
    if engine.dtypes:
        parts.append(" and ".join(engine.dtypes))
    if engine.cache_result != "off":
        parts.append(f"cache {engine.cache_result}")
    return ", ".join(parts)


def engines(compilation: Compilation) -> list[str]:
    """A line for each."""
    every = (*compilation.engines, *compilation.forced_engines)
    return [f"{engine_name(engine)}: {engine_summary(engine)}" for engine in every]


def span_note(phase: Phase) -> str:
    """What stands beside a span's name."""
    parts = (
        phase.error_type,
        engine_summary(phase.engine) if phase.engine else phase.cache_result,
        phase.partition.partitioner if phase.partition else "",
        f"{phase.omitted_steps:,} steps not recorded" if phase.omitted_steps else "",
    )
    return ", ".join(filter(None, parts))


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
        groups[builds_nothing(ModelRun(compilations=(graph,)))].append(graph)
    return [ModelRun(compilations=tuple(graphs)) for graphs in groups.values() if graphs]


def time(run: ModelRun) -> str:
    """The time spent compiling. That of compiles which built nothing is given apart."""
    return " + ".join(
        units.duration(part.seconds) + " without builds" * builds_nothing(part)
        for part in by_building(run)
    )


def phase_name(phase: str) -> str:
    """In a sum by phase, "engine" is only what an engine's own phases leave over."""
    return "engine overhead" if phase == "engine" else phase


def main_phases(run: ModelRun) -> dict[str, float]:
    """Phases of under 2% of the whole are given together."""
    phases, least = run.phase_seconds(), 0.02 * run.seconds
    shown = {phase_name(name): seconds for name, seconds in phases.items() if seconds >= least}
    if len(shown) < len(phases):
        shown["the rest"] = sum(seconds for seconds in phases.values() if seconds < least)
    return shown


def times(run: ModelRun) -> str:
    """The main phases on one line."""
    phases = main_phases(run).items()
    return ", ".join(f"{phase} {units.duration(seconds)}" for phase, seconds in phases)


def environment(compilation: Compilation) -> Facts:
    """What a graph was compiled with."""
    peak, dynamo = compilation.peak_memory_bytes, compilation.dynamo
    return known(
        recompiled=(dynamo.recompile_reason or "yes") if dynamo and dynamo.recompilation else "",
        settings=", ".join(f"{name}={value}" for name, value in compilation.settings.items()),
        versions=", ".join(f"{name} {value}" for name, value in compilation.versions.items()),
        GPU=compilation.gpu,
        memory=f"{units.size(peak)} at the process's peak" if peak else "",
        trace=compilation.trace_id,
    )


def _nodes(run: ModelRun, *, whole: bool) -> str:
    if not run.runnable:
        only_saves = all(graph.frontend == "save" for graph in run.compilations)
        return "The module was not saved." if only_saves else "No module was produced."
    if not run.node_count:
        return reasons.OUTCOMES.get(run.runnable[-1].outcome, reasons.OUTCOMES["unknown"])
    nodes = units.count(run.node_count, "node")
    if not run.engine_count and run.fallback_count:
        return f"{run.fallback_count:,} of {nodes} in PyTorch, and no TensorRT engine."
    built = units.count(run.engine_count, "TensorRT engine")
    if not run.fallback_count:
        return f"{nodes} in {built}{', and none in PyTorch' if whole else ''}."
    shares = units.percent(run.coverage) + " of nodes"
    if whole and (flops := flops_share(run)) is not None:
        shares += f", an estimated {units.percent(flops)} of FLOPs"
    placed = f"{run.node_count - run.fallback_count:,} of {nodes} in {built}"
    return f"{placed}: {shares}." if whole else f"{placed} ({shares})."


def _uncounted(run: ModelRun) -> list[str]:
    operators = [name for graph in run.runnable for name in graph.uncounted_operators]
    for graph in run.runnable:
        if not any(engine.dtypes for engine in graph.engines):  # Newer recordings have both.
            causes = (f for f in graph.fallbacks if f.kind != reasons.COLLATERAL)
            operators += (f.operator for f in causes if not _COUNTED.search(f.operator))
    return list(dict.fromkeys(operators))


def _notes(run: ModelRun) -> Iterator[str]:
    for graph in run.compilations:
        remedies = iter(graph.ignored_settings_remedies)
        for keyword in graph.ignored_settings:
            yield f"The setting `{keyword}` had no effect. {next(remedies, '')}".strip()
    yield from map(_unmatched, run.unmatched_exclusions)
    if not run.sites_watched:
        why = (
            "a hook for them did not fit the installed torch (see `trt-otel doctor`)"
            if run.has_unfit_hooks
            else "an older release of trt_otel made this recording"
        )
        yield (
            f"Graph breaks were not looked for, because {why}. More of the model may run in "
            "PyTorch than is shown."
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
    yield from (caveat for graph in run.compilations for caveat in graph.caveats)
    if run.omitted_fallbacks or run.omitted_nodes:
        pairs = units.count(run.omitted_fallbacks, "more fallback")
        yield (
            f"{pairs} ({units.count(run.omitted_nodes, 'node')}) did not fit on the span. Raise "
            "`OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT` and `OTEL_SPAN_EVENT_COUNT_LIMIT` to record them."
        )


def _unmatched(unmatched: UnmatchedExclusion) -> str:
    advice = f" Use {' or '.join(unmatched.suggestions)}." if unmatched.suggestions else ""
    return f"'{unmatched.entry}' in `torch_executed_ops` matched no node.{advice}"
