"""Finds the model whose records belong to a trace. A trace does not name its model."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from trt_otel.profiling.causes import causes_of, sites_by_frame, traced_name, user_frames
from trt_otel.profiling.timeline import ENGINE, PYTORCH, Timeline
from trt_otel.records import Fallback, reasons
from trt_otel.records.model import ModelRun


class Fit(NamedTuple):
    """How well a model's records fit a trace. A greater one fits better."""

    found: int  # Its fallbacks and sites that are in the trace, less its fallbacks that are not.
    same_engines: bool


def fit(timeline: Timeline, models: Iterable[ModelRun]) -> list[Fit]:
    """One for each model."""
    operators = {run.name for run in timeline.runs(PYTORCH)}
    functions = user_frames(timeline)
    engine_calls = sum(1 for _ in timeline.runs(ENGINE)) / timeline.calls

    def of(model: ModelRun, sites: int) -> Fit:
        causes = {traced_name(f.operator) for f in model.fallbacks if not causes_of(f)}
        expected = {traced_name(f.operator) for f in model.fallbacks if _always_traced(f)}
        found = len(causes & operators) - len(expected - operators) + sites
        return Fit(found, model.engine_count == engine_calls)

    fits = []
    for model in models:
        sites = len(set(sites_by_frame(model.untraced, functions).values()))
        # A call may run all of a model's graphs, or only one of several attempts at it.
        alone = (ModelRun(compilations=(graph,)) for graph in model.runnable if graph.node_count)
        fits.append(max(of(each, sites) for each in (model, *alone)))
    return fits


def best(timeline: Timeline, models: Sequence[ModelRun]) -> list[ModelRun]:
    """Those that fit best, in the order given."""
    fits = fit(timeline, models)
    best = max(fits, default=None)
    return [model for model, each in zip(models, fits, strict=True) if each == best]


def joined(main: ModelRun, others: Sequence[ModelRun]) -> ModelRun:
    """The records of several models that one call runs, under the name of the main one."""
    name, version = main.model_name, main.model_version
    graphs = (graph for other in others for graph in other.compilations)
    return replace(
        main,
        compilations=(
            *(replace(graph, model_name=name, model_version=version) for graph in graphs),
            *main.compilations,
        ),
        untraced=(*main.untraced, *(site for other in others for site in other.untraced)),
    )


def _always_traced(fallback: Fallback) -> bool:
    """A node that unpacks a tuple, adds up sizes or picks a branch runs no operator."""
    runs = fallback.operator.startswith("torch.ops.") and "higher_order" not in fallback.operator
    return runs and fallback.kind != reasons.COLLATERAL
