"""Adds up the compilations of each model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from trt_otel.records import Compilation, Failure, Fallback, UnmatchedExclusion


@dataclass(frozen=True)
class Rollup:
    """One or more compilations of one model, taken together, oldest first."""

    compilations: Sequence[Compilation]

    @property
    def name(self) -> str:
        return self.compilations[-1].model_name

    @property
    def version(self) -> str | None:
        return self.compilations[-1].model_version

    @cached_property
    def runnable(self) -> list[Compilation]:
        """Those that left a module to run. As in the metrics, only their nodes are counted."""
        return [c for c in self.compilations if c.produced_module]

    @property
    def outcome(self) -> str:
        outcomes = {compilation.outcome for compilation in self.compilations} - {"empty"}
        if len(outcomes) <= 1:
            return outcomes.pop() if outcomes else "empty"
        return next((worst for worst in ("failed", "unknown") if worst in outcomes), "partial")

    @property
    def node_count(self) -> int:
        return sum(compilation.node_count or 0 for compilation in self.runnable)

    @property
    def fallback_count(self) -> int:
        return sum(c.fallback_count for c in self.runnable if c.node_count)

    @property
    def engine_count(self) -> int:
        return sum(len(compilation.engines) for compilation in self.runnable)

    @property
    def coverage(self) -> float | None:
        return 1 - self.fallback_count / self.node_count if self.node_count else None

    @property
    def flops_coverage(self) -> float | None:
        """Known for one graph only: a record has the share, and not the FLOPs to weigh it by."""
        graphs = [compilation for compilation in self.runnable if compilation.node_count]
        return graphs[0].flops_coverage if len(graphs) == 1 else None

    @property
    def seconds(self) -> float:
        return sum(compilation.seconds for compilation in self.compilations)

    @property
    def dry_run(self) -> bool:
        return any(compilation.dry_run for compilation in self.compilations)

    @property
    def no_gpu(self) -> bool:
        return any(compilation.no_gpu for compilation in self.compilations)

    @property
    def omitted_fallbacks(self) -> int:
        return sum(compilation.omitted_fallbacks for compilation in self.compilations)

    @property
    def omitted_nodes(self) -> int:
        return sum(compilation.omitted_nodes for compilation in self.compilations)

    @cached_property
    def fallbacks(self) -> list[Fallback]:
        """One for each operator and reason, with counts and costs added, costliest first."""
        # Those of a compile that raised would not add up with the totals, so they come second.
        counted = [c for c in self.runnable if c.fallbacks] or self.compilations
        groups: dict[tuple[str, bool], list[Fallback]] = {}
        for fallback in chain.from_iterable(c.fallbacks for c in counted):
            groups.setdefault((fallback.key, fallback.cpu_artifact), []).append(fallback)
        return sorted(map(_merged, groups.values()), key=lambda fallback: fallback.rank)

    @property
    def failures(self) -> list[Failure]:
        return list(dict.fromkeys(c.failure for c in self.compilations if c.failure))

    @property
    def unmatched_exclusions(self) -> list[UnmatchedExclusion]:
        """Those that matched in none of the graphs that were given the same list."""
        by_setting: dict[str | None, dict[str, UnmatchedExclusion]] = {}
        for compilation in (c for c in self.compilations if c.node_count):
            here = {unmatched.entry: unmatched for unmatched in compilation.unmatched_exclusions}
            setting = compilation.settings.get("torch_executed_ops")
            by_setting[setting] = {
                entry: unmatched if unmatched.suggestions else here[entry]
                for entry, unmatched in by_setting.get(setting, here).items()
                if entry in here
            }
        return list(dict.fromkeys(u for group in by_setting.values() for u in group.values()))

    def phase_seconds(self) -> dict[str, float]:
        """The longest first."""
        totals: Counter[str] = Counter()
        for compilation in self.compilations:
            totals.update(compilation.phase_seconds())
        return {phase: seconds for phase, seconds in totals.most_common() if seconds > 0}


def by_model(compilations: Iterable[Compilation]) -> list[Rollup]:
    """Failed models come first, and then those with the most nodes in PyTorch."""
    groups: dict[str, list[Compilation]] = {}
    for compilation in compilations:
        groups.setdefault(compilation.model_name, []).append(compilation)
    return sorted(
        map(Rollup, groups.values()),
        key=lambda model: (model.outcome != "failed", -model.fallback_count, model.name),
    )


def _merged(group: Sequence[Fallback]) -> Fallback:
    if len(group) == 1:
        return group[0]
    return replace(
        min(group, key=lambda fallback: fallback.rank),
        count=sum(fallback.count for fallback in group),
        boundaries=sum(fallback.boundaries for fallback in group),
        shared_boundaries=sum(fallback.shared_boundaries for fallback in group),
        boundary_bytes=sum(fallback.boundary_bytes for fallback in group),
        stranded_nodes=sum(fallback.stranded_nodes for fallback in group),
        locations=tuple(dict.fromkeys(p for f in group for p in (f.location, *f.locations) if p)),
        caused_by=tuple(dict.fromkeys(cause for f in group for cause in f.caused_by)),
    )
