"""What every format of the report shows of a recording."""

from collections import Counter
from dataclasses import dataclass

from trt_otel.records import Compilation
from trt_otel.records.model import ModelRun
from trt_otel.report import units, wording
from trt_otel.storage.reading import Recording

MOST_DETAILED = 100  # The compilations that any format shows span by span.

# The columns of the table of models. The first two are words, and the rest numbers.
HEADERS = ("Model", "Outcome", "Graphs", "Engines", "In PyTorch", "Coverage", "Time")


@dataclass(frozen=True)
class Overview:
    models: list[ModelRun]  # The latest run of each.
    recorded: Counter[str]  # By model, over all runs.
    failed: Counter[str]
    detailed: list[Compilation]  # The newest, oldest first.
    total: int
    notes: list[str]

    @property
    def has_history(self) -> bool:
        return any(
            self.recorded[model.model_name] > len(model.compilations) for model in self.models
        )

    @property
    def headers(self) -> tuple[str, ...]:
        return HEADERS + ("All runs",) * self.has_history

    def figures(self, model: ModelRun) -> list[str]:
        """The cells under `headers`, from the third on."""
        failed = (
            f", {self.failed[model.model_name]:,} failed" if self.failed[model.model_name] else ""
        )
        return [
            f"{len(model.compilations):,}",
            f"{model.engine_count:,}",
            f"{model.fallback_count:,} of {model.node_count:,}" if model.node_count else "-",
            units.percent(model.coverage),
            units.duration(model.seconds),
            *[f"{self.recorded[model.model_name]:,}{failed}"] * self.has_history,
        ]

    @property
    def scope(self) -> str:
        """Says so when some compilations are not shown one by one."""
        if len(self.detailed) == self.total:
            return ""
        shown = f"The newest {len(self.detailed)} of {self.total:,} compilations are shown"
        return f"{shown}; `--format json` has all of them."


def of(recording: Recording, detailed: int) -> Overview:
    compilations = recording.compilations
    notes = [
        wording.recompile_limit(limit)
        for limit in recording.untraced
        if limit.reason == "recompile_limit"
    ]
    if recording.skipped:
        places = wording.some([f"{s.file}:{s.line}" for s in recording.skipped], 3)
        notes.append(f"Part of the input was skipped, at {places}.")
    return Overview(
        models=sorted(
            recording.latest, key=lambda m: (m.outcome != "failed", -m.fallback_count, m.model_name)
        ),
        recorded=Counter(c.model_name for c in compilations),
        failed=Counter(c.model_name for c in compilations if c.failure),
        detailed=compilations[-detailed:],
        total=len(compilations),
        notes=notes,
    )
