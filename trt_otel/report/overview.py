"""What every format of the report shows of a recording."""

from dataclasses import dataclass

from trt_otel.records import Compilation
from trt_otel.records.model import ModelRun
from trt_otel.report import attention, units, wording
from trt_otel.storage.recording import Recording

MOST_DETAILED = 100  # The compilations that any format shows span by span.

# The columns of the table of models. The first two are words, and the rest numbers.
HEADERS = (
    "Model",
    "Outcome",
    "Runs",
    "Graphs",
    "Sites",
    "Engines",
    "In PyTorch",
    "Coverage",
    "Time",
)
TRACED_ONLY = "* Of the traced graphs only. Work at an untraced site is in no graph."


@dataclass(frozen=True)
class Overview:
    """The latest run of each model comes first in a report, and the graphs after it."""

    models: list[ModelRun]  # The one that most needs attention first.
    runs: dict[str, list[ModelRun]]  # By model, the latest first.
    detailed: list[Compilation]  # The newest, oldest first.
    total: int
    notes: list[str]

    @property
    def is_one_graph(self) -> bool:
        """Whether the recording is one compilation, so that its model and its graph are one."""
        return self.total == len(self.models) == 1 and bool(self.models[0].compilations)

    @property
    def has_partial_figures(self) -> bool:
        """Whether the table of models needs the footnote `TRACED_ONLY`."""
        return any(map(_is_traced_only, self.models))

    def figures(self, model: ModelRun) -> list[str]:
        """The cells under `HEADERS`, from the third on."""
        runs, failed = self.runs[model.model_name], self.failed_runs(model)
        return [
            f"{len(runs):,}" + (f", {failed:,} failed" if failed and len(runs) > 1 else ""),
            f"{wording.graph_count(model):,}",
            f"{len(model.untraced):,}" if model.sites_watched else "unknown",
            f"{model.engine_count:,}",
            f"{model.fallback_count:,} of {model.node_count:,}" if model.node_count else "-",
            units.percent(model.coverage) + "*" * _is_traced_only(model),
            wording.time(model) or "-",
        ]

    def failed_runs(self, model: ModelRun) -> int:
        """Of all that the recording has for it."""
        return sum(bool(run.failures) for run in self.runs[model.model_name])

    def other_runs(self, model: ModelRun) -> list[str]:
        """A note, for a report that has no table of models to say it."""
        runs = self.runs[model.model_name]
        if len(runs) == 1:
            return []
        ways = {(run.outcome, run.fallback_count, len(run.untraced)) for run in runs}
        alike = "with the same result" if len(ways) == 1 else "with different results"
        failures = f", and {failed:,} failed" if (failed := self.failed_runs(model)) else ""
        return [f"{len(runs):,} processes compiled it, {alike}{failures}. This is one of them."]

    @property
    def scope(self) -> str:
        """Says so when some compilations are not shown one by one."""
        if len(self.detailed) == self.total:
            return ""
        shown = f"The newest {len(self.detailed)} of {self.total:,} compilations are shown"
        return f"{shown}; `--format json` has all of them."


def of(recording: Recording, detailed: int) -> Overview:
    """`detailed` is how many compilations the format shows one by one."""
    runs = {run.model_name: [run] for run in recording.latest}
    for run in reversed(recording.runs):
        if run is not runs[run.model_name][0]:
            runs[run.model_name].append(run)
    return Overview(
        models=attention.ranked(recording.latest),
        runs=runs,
        detailed=recording.compilations[-detailed:],
        total=len(recording.compilations),
        notes=_losses(recording),
    )


def _losses(recording: Recording) -> list[str]:
    """A note, if records may be missing."""
    if not recording.losses:
        return []
    places = units.some(list(map(str, recording.losses)), 3)
    return [f"Part of the input was skipped, so this report may be incomplete: {places}."]


def _is_traced_only(model: ModelRun) -> bool:
    return bool(model.node_count and not model.is_all_traced)
