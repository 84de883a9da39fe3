"""Reduces what a model's records say to the counts that are compared."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace
from pathlib import PureWindowsPath

from trt_otel.records import Compilation, Event, Hazard, UntracedSite, reasons
from trt_otel.records.model import ModelRun
from trt_otel.storage.baseline import Allowance, Work


class UndecidableError(Exception):
    """The records cannot answer the question, so the gate must not pass."""


def models(
    events: Iterable[Event], *, dry_runs: bool = False, may_be_none: bool = False
) -> list[ModelRun]:
    """The models to compare, by name.

    A dry run partitions graphs that a real compile skips, so it counts only with `dry_runs`, and
    then only for a model that has nothing else.
    """
    found = []
    passed_over = False
    for run in sorted(ModelRun.by_model(events), key=lambda run: run.model_name):
        graphs = [graph for graph in run.compilations if graph.frontend != "refit"]
        real = [graph for graph in graphs if "dryrun" not in graph.settings]
        if graphs and not real and not dry_runs:
            passed_over = True
        elif graphs or run.untraced:
            for graph in real or graphs:
                _require_whole(graph)
            _require_its_sites(run)
            found.append(replace(run, compilations=tuple(real or graphs)))
    if not found and (passed_over or not may_be_none):
        why = ", only dry runs, which can differ from a real one" if passed_over else ""
        raise UndecidableError(f"no compilation was found{why}")
    return found


def distinct(run: ModelRun) -> ModelRun:
    """For its findings, a graph that was compiled repeatedly counts once."""
    return replace(run, compilations=tuple({identity_of(g): g for g in run.compilations}.values()))


def measure(run: ModelRun, work: Work, command: str) -> Allowance:
    """The least that would allow this run, apart from its hazards."""
    run = distinct(run)
    nodes: Counter[str] = Counter()
    for graph in run.runnable:
        nodes.update({f.key: f.count for f in graph.fallbacks if not f.cpu_artifact})
    lines = {key: tuple(map(short_line, group)) for key, group in sites(run).items()}
    return Allowance(
        command=command,
        engines=engine_count(run),
        fallbacks=dict(nodes),
        untraced=lines if run.sites_watched else None,
        in_engines=work,
    )


def engine_count(run: ModelRun) -> int:
    """Those that a GPU would build."""
    return run.engine_count - sum(map(_cuts_by_artifacts, run.runnable))


def sites(run: ModelRun) -> dict[str, list[UntracedSite]]:
    """By a key that stays the same when lines move, or files or the checkout are renamed."""
    groups: dict[str, list[UntracedSite]] = {}
    distinct = {(site.key, site.location): site for site in run.untraced}  # Over all versions.
    for site in sorted(distinct.values(), key=lambda site: (site.file, site.line)):
        key = f"{site.key} in {site.function}" if site.function else site.key
        groups.setdefault(key, []).append(site)
    return groups


def short_line(site: UntracedSite | Hazard) -> str:
    """Its file's name and its line, which are the same in any checkout."""
    return f"{PureWindowsPath(site.file).name}:{site.line}"  # That class knows either slash.


def _require_whole(graph: Compilation) -> None:
    if graph.outcome == reasons.RUNNING:
        raise UndecidableError(f"a compile of {graph.model_name} is still running")
    if graph.outcome == "unknown":
        why = f"the result for {graph.model_name} is unknown: see `trt-otel doctor`"
        raise UndecidableError(why)
    if graph.omitted_fallbacks or graph.omitted_nodes:
        raise UndecidableError(
            f"{graph.omitted_fallbacks or 'some'} fallbacks of {graph.model_name} were left off "
            "its span. Check the command itself, or record it with "
            "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT and OTEL_SPAN_EVENT_COUNT_LIMIT raised"
        )


def _require_its_sites(run: ModelRun) -> None:
    if run.has_unfit_hooks:
        raise UndecidableError(
            f"the graph breaks of {run.model_name} could not be seen, because a hook for them does "
            "not fit the installed torch: see `trt-otel doctor`"
        )
    if run.lacks_its_sites:
        raise UndecidableError(
            f"a graph of {run.model_name} ends in a graph break whose site was not "
            "recorded, so the run was cut short or this is only a part of it"
        )


def identity_of(graph: Compilation) -> Hashable:
    """The same for compiles from one line with one result."""
    return (
        (graph.file, graph.line, graph.failure),
        frozenset((fallback.key, fallback.count) for fallback in graph.fallbacks),
        tuple((engine.node_count, engine.operators) for engine in graph.engines),
    )


def _cuts_by_artifacts(graph: Compilation) -> int:
    """A CPU artefact with an engine on either side has cut one engine in two."""
    artifacts = [fallback for fallback in graph.fallbacks if fallback.cpu_artifact]
    operators = {fallback.operator for fallback in artifacts}
    between_engines = sum(section.operator in operators for section in graph.sections[1:-1])
    return min(between_engines, sum(fallback.boundaries for fallback in artifacts) // 2)
