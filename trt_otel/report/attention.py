"""Which model to look at first, and why."""

from collections.abc import Iterable
from typing import NamedTuple

from trt_otel.records.model import ModelRun
from trt_otel.report import units


class Concern(NamedTuple):
    """The worst thing about a run. Concerns sort with the most pressing first."""

    level: int
    share_in_engines: float
    why: str  # Empty if nothing needs attention.


ORDER = (
    "Failures come first, then models that are slower than eager, then those with no engine or "
    "with whole functions in PyTorch, and then the rest by their share in TensorRT."
)


def ranked(runs: Iterable[ModelRun]) -> list[ModelRun]:
    """In the order that `ORDER` describes."""
    return sorted(runs, key=lambda run: (concern(run)[:2], run.model_name))


def concern(run: ModelRun) -> Concern:
    """Goes by what was measured, where there is a profile."""
    speedup = run.profile.speedup if run.profile else None
    share, what = _share_in_engines(run)
    whole_functions = [site for site in run.untraced if site.reason != "graph_break"]
    if run.failures:
        return Concern(0, all(failure.swallowed for failure in run.failures), _failed(run))
    if speedup is not None and speedup < 1:
        return Concern(1, speedup, f"It takes {1 / speedup:.2f} times as long as the eager model.")
    if run.outcome == "unknown" and run.compilations:
        return Concern(2, 0, "Its result could not be seen; `trt-otel doctor` shows the hooks.")
    if run.outcome == "none":
        return Concern(2, 0, "All of it runs in PyTorch.")
    if whole_functions and what == "nodes":
        sites = units.count(len(whole_functions), "site")
        return Concern(2, share, f"Whole functions run in PyTorch, from {sites}.")
    if share < 1 or run.untraced:
        return Concern(3, share, _in_part(run, share, what))
    if run.lacks_its_sites:
        return Concern(3, share, "It has a graph break, whose line is not among these records.")
    if any(graph.ignored_settings for graph in run.compilations) or run.unmatched_exclusions:
        return Concern(4, 1, "A setting had no effect.")
    if not run.sites_watched:
        return Concern(5, 1, "Graph breaks were not looked for.")
    return Concern(6, 1, "")


def _share_in_engines(run: ModelRun) -> tuple[float, str]:
    profile = run.profile
    if profile and profile.gpu_share is not None:
        return profile.gpu_share, "work, by GPU time"
    if profile and profile.work_share is not None and profile.work_share < 1:
        return profile.work_share, "multiply-adds"
    return 1 if run.coverage is None else run.coverage, "nodes"


def _failed(run: ModelRun) -> str:
    raised = [graph for graph in run.compilations if not graph.produced_module]
    if not raised:
        return "A compile failed, and torch.compile kept that graph in PyTorch."
    if all(graph.frontend == "save" for graph in raised):
        return "Saving it failed."
    return "Its compile failed." if len(raised) == 1 else f"{len(raised):,} compiles failed."


def _in_part(run: ModelRun, share: float, what: str) -> str:
    traced = "traced " if what == "nodes" and not run.is_all_traced else ""
    parts = [f"PyTorch runs {units.percent(1 - share)} of its {traced}{what}"] if share < 1 else []
    parts += [f"it has {units.count(len(run.untraced), 'untraced site')}"] if run.untraced else []
    sentence = ", and ".join(parts)
    return f"{sentence[0].upper()}{sentence[1:]}."
