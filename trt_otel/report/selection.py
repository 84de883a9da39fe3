"""Which models come first, and how much of a recording a report has room for."""

from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import NamedTuple

from trt_otel.records import Compilation, UntracedSite, findings, hazards
from trt_otel.records.findings import Finding
from trt_otel.records.model import ModelRun
from trt_otel.report import units
from trt_otel.storage.recording import Recording


@dataclass(frozen=True, kw_only=True)
class Detail:
    """How much a medium has room for. A report says what it left out for want of room."""

    models: int | None
    graphs: int
    findings: int  # Sites, and as many fallbacks. The models share them evenly.
    causes: int  # Of a profile.
    is_terminal: bool = False  # It is narrow, and the eye lands on its end.
    is_summary: bool = False  # Long messages and lists are cut, and there is no table of models.
    in_depth: bool = False  # With drawings, definitions, source lines and earlier findings.
    conditions: bool = False  # With a validator's raw condition even where `why` explains it.

    def verbose(self) -> "Detail":
        """As many models and graphs, with all that is known of each."""
        return replace(self, in_depth=True, conditions=True)

    @property
    def elsewhere(self) -> str:
        """Where to find what was left out."""
        return f"`{'trt-otel report' if self.is_summary else '--format json'}` has all of them."


SUMMARY = Detail(models=3, graphs=0, findings=5, causes=5, is_terminal=True, is_summary=True)
TERMINAL = Detail(models=50, graphs=50, findings=2000, causes=15, is_terminal=True)
PULL_REQUEST = Detail(models=25, graphs=25, findings=500, causes=25)
PAGE = Detail(models=None, graphs=150, findings=2000, causes=200, in_depth=True)

MOST_TIMELINES = 100  # The newest compilations, which are read span by span.
_MOST_EARLIER_RUNS = 100
_LEAST_FINDINGS = 5  # For each model, however many share the room.

ORDER = (
    "Changed answers come first, then failures, then models that are slower than eager, then those "
    "with no engine or with whole functions in PyTorch, and then the rest by their share in "
    "TensorRT."
)


class Standing(NamedTuple):
    """A model among the others."""

    runs: list[ModelRun]  # The latest first.
    concern: str  # The worst thing about that one. Empty if nothing needs attention.

    @property
    def latest(self) -> ModelRun:
        return self.runs[0]

    @property
    def failed_runs(self) -> int:
        return sum(bool(run.failures) for run in self.runs)


def ranked(recording: Recording) -> list[Standing]:
    """Every model, in the order that `ORDER` describes."""
    runs = {run.model_name: [run] for run in recording.latest}
    for run in reversed(recording.runs):
        if run is not runs[run.model_name][0]:
            runs[run.model_name].append(run)
    concerns = {run.model_name: _concern(run) for run in recording.latest}
    names = sorted(runs, key=lambda name: (concerns[name][:2], name))
    return [Standing(runs[name], concerns[name][2]) for name in names]


class Selection:
    """The models, runs, graphs and findings that are shown, and the anchor of each."""

    def __init__(self, recording: Recording, detail: Detail) -> None:
        self.detail = detail
        self.ranked = ranked(recording)
        self.models = self.ranked[: detail.models]
        latest = [model.latest for model in self.models]
        earlier = [run for model in self.models for run in model.runs[1:]]
        earlier = sorted(earlier, key=lambda run: -run.start_ns)[:_MOST_EARLIER_RUNS]
        newest = [graph for run in latest for graph in run.compilations]
        newest.sort(key=lambda graph: (not graph.hazards, not (graph.failure or graph.fallbacks)))
        older = (graph for run in earlier for graph in run.compilations)
        self.graphs = list(islice(chain(newest, older), detail.graphs))
        self._models = {run.model_name: f"model-{n}" for n, run in enumerate(latest, 1)}
        self._anchors = {id(run): f"run-{n}" for n, run in enumerate(latest + earlier, 1)}
        self._anchors |= {id(graph): f"graph-{n}" for n, graph in enumerate(self.graphs, 1)}

    def anchor(self, record: ModelRun | Compilation) -> str:
        """Nothing, if it is not shown."""
        return self._anchors.get(id(record), "")

    def model_anchor(self, run: ModelRun) -> str:
        """That of its model's own group."""
        return self._models.get(run.model_name, "")

    def findings(self, run: ModelRun) -> tuple[dict[str, Finding], dict[str, list[Finding]]]:
        """Those that are shown, in order and by anchor, and the rest by their noun."""
        room = max(_LEAST_FINDINGS, self.detail.findings // len(self.models))
        shown: dict[str, Finding] = {}
        by_noun: dict[str, list[Finding]] = {"site": [], "fallback": []}
        for finding in findings.of(run):
            alike = by_noun["site" if isinstance(finding.root, UntracedSite) else "fallback"]
            alike.append(finding)
            if len(alike) <= room:
                shown[f"{self.anchor(run)}-finding-{len(shown) + 1}"] = finding
        return shown, {noun: alike[room:] for noun, alike in by_noun.items() if alike[room:]}


def _concern(run: ModelRun) -> tuple[int, float, str]:
    """Its level and its share in engines, which sort the most pressing first, and its words."""
    speedup = run.profile.speedup if run.profile else None
    share, what = _share_in_engines(run)
    whole_functions = [site for site in run.untraced if site.reason != "graph_break"]
    if run.hazards:
        causes = ", ".join(dict.fromkeys(hazard.cause for hazard in run.hazards))
        is_shown = any(hazard.confirmed for hazard in run.hazards)
        return -1, not is_shown, f"The compile changed its answer ({causes})."
    if run.failures:
        return 0, all(failure.swallowed for failure in run.failures), _failed(run)
    if run.running:
        return 1, 0, "It is still compiling."
    if speedup is not None and speedup < 1:
        return 1, speedup, f"It takes {1 / speedup:.2f} times as long as the eager model."
    if run.outcome == "unknown" and run.compilations:
        return 2, 0, "Its result could not be seen; `trt-otel doctor` shows the hooks."
    if run.hazards_watched is False:
        return 2, 0, "The search for hazards failed; `trt-otel doctor` shows the hooks."
    if any(save.narrowing for save in run.saves):
        return 2, 0, "Its save lost a dynamic shape."
    if run.outcome == "none":
        return 2, 0, "All of it runs in PyTorch."
    if whole_functions and what == "nodes":
        sites = units.count(len(whole_functions), "site")
        return 2, share, f"Whole functions run in PyTorch, from {sites}."
    if share < 1 or run.untraced:
        return 3, share, _in_part(run, share, what)
    if run.lacks_its_sites:
        return 3, share, "It has a graph break, whose line is not among these records."
    if run.guesses:
        return 4, 0, "No-GPU mode had to guess, so a GPU may give another result."
    if any(graph.ignored_settings for graph in run.compilations) or run.unmatched_exclusions:
        return 4, 1, "A setting had no effect."
    if run.slow_causes:
        causes = ", ".join(dict.fromkeys(each.cause for each in run.slow_causes))
        return 4, 2, f"Its compile could be faster ({causes})."
    if not run.sites_watched:
        return 5, 1, "Graph breaks were not looked for."
    if run.hazards_watched is None:
        return 5, 1, "Hazards were not looked for."
    if run.verification and run.verification.result != hazards.SAME:
        return 5, 1, "Its answer was not compared in full."
    return 6, 1, ""


def _share_in_engines(run: ModelRun) -> tuple[float, str]:
    """Goes by what was measured, where there is a profile."""
    profile = run.profile
    if profile and profile.gpu_share is not None:
        return profile.gpu_share, "work, by GPU time"
    if profile and profile.work_share is not None and profile.work_share < 1:
        return profile.work_share, "multiply-adds"
    return 1 if run.coverage is None else run.coverage, "nodes"


def _failed(run: ModelRun) -> str:
    raised = [graph for graph in run.compilations if graph.failure and not graph.produced_module]
    if not raised:
        return "A compile failed, and torch.compile kept that graph in PyTorch."
    if run.was_killed:
        return "Its process was killed in mid-compile."
    if all(graph.frontend == "save" for graph in raised):
        return "Saving it failed."
    return "Its compile failed." if len(raised) == 1 else f"{len(raised):,} compiles failed."


def _in_part(run: ModelRun, share: float, what: str) -> str:
    traced = "traced " if what == "nodes" and not run.is_all_traced else ""
    parts = [f"PyTorch runs {units.percent(1 - share)} of its {traced}{what}"] if share < 1 else []
    parts += [f"it has {units.count(len(run.untraced), 'untraced site')}"] if run.untraced else []
    sentence = ", and ".join(parts)
    return f"{sentence[0].upper()}{sentence[1:]}."
