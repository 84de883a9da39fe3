"""The record of a whole model: its graphs, and all that never became one."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from trt_otel.records import reasons
from trt_otel.records.compilation import Compilation, UnmatchedExclusion
from trt_otel.records.fallbacks import Failure, Fallback, UntracedSite, remedy_for_all
from trt_otel.records.hazards import DIFFERS, NOT_COMPARED, SAME, Hazard, Verification
from trt_otel.records.profile import Profile
from trt_otel.records.saving import SavedModule
from trt_otel.records.slow import SlowCause

# The records that are published as they happen.
Event = Compilation | UntracedSite | Profile | SavedModule


@dataclass(frozen=True, kw_only=True)
class ModelRun:
    """What one process did with one model. Each part is oldest first, and one at least is there.

    Nodes, engines and coverage are those of the graphs. Work at an untraced site is in no graph.
    """

    compilations: tuple[Compilation, ...] = ()
    untraced: tuple[UntracedSite, ...] = ()
    profiles: tuple[Profile, ...] = ()
    saves: tuple[SavedModule, ...] = ()

    @classmethod
    def of(cls, events: Iterable[Event]) -> "ModelRun":
        """Takes the records of one model together. A site that comes twice is kept once."""
        ordered = sorted(events, key=lambda event: event.start_ns)
        sites = {e.identity: e for e in ordered if isinstance(e, UntracedSite)}
        return cls(
            compilations=tuple(e for e in ordered if isinstance(e, Compilation)),
            untraced=tuple(sites.values()),
            profiles=tuple(e for e in ordered if isinstance(e, Profile)),
            saves=tuple(e for e in ordered if isinstance(e, SavedModule)),
        )

    @classmethod
    def by_model(cls, events: Iterable[Event]) -> list["ModelRun"]:
        """One for each model that the records name, in the order of first mention."""
        groups: dict[str, list[Event]] = {}
        for event in events:
            groups.setdefault(event.model_name, []).append(event)
        return [cls.of(group) for group in groups.values()]

    @property
    def events(self) -> tuple[Event, ...]:
        """Every record of the run."""
        return (*self.compilations, *self.untraced, *self.profiles, *self.saves)

    @property
    def model_name(self) -> str:
        """From `trt_otel.model()`, `TRT_OTEL_MODEL` or the module's class."""
        return (self.compilations or self.events)[0].model_name

    @property
    def model_version(self) -> str | None:
        """That of the last graph."""
        return (self.compilations or self.events)[-1].model_version

    @cached_property
    def start_ns(self) -> int:
        """When its first record began."""
        return min(event.start_ns for event in self.events)

    @property
    def profile(self) -> Profile | None:
        """The latest measurement, if there is one."""
        return self.profiles[-1] if self.profiles else None

    @cached_property
    def runnable(self) -> list[Compilation]:
        """The graphs that left a module to run. As in the metrics, only their nodes count."""
        return [c for c in self.compilations if c.produced_module]

    @property
    def running(self) -> list[Compilation]:
        """The graphs that had not ended when their folder was read."""
        return [c for c in self.compilations if c.outcome == reasons.RUNNING]

    @property
    def was_killed(self) -> bool:
        """Whether its process died in mid-compile."""
        return any(failure.category == reasons.KILLED for failure in self.failures)

    @cached_property
    def outcome(self) -> str:
        """One of `reasons.OUTCOMES`, for the whole model. With an untraced site it is not full."""
        outcomes = {compilation.outcome for compilation in self.compilations} - {"empty"}
        if self.untraced or self.lacks_its_sites:
            outcomes.add("none")
        if len(outcomes) <= 1:
            return outcomes.pop() if outcomes else "empty" if self.compilations else "unknown"
        worst_first = ("failed", reasons.RUNNING, "unknown")
        return next((worst for worst in worst_first if worst in outcomes), "partial")

    @cached_property
    def hazards(self) -> list[Hazard]:
        """Where a compile changed the answer. A line that is in several graphs comes once."""
        found: dict[tuple[str, str], Hazard] = {}
        for hazard in chain.from_iterable(graph.hazards for graph in self.compilations):
            if hazard.confirmed or (hazard.key, hazard.location) not in found:
                found[hazard.key, hazard.location] = hazard
        return list(found.values())

    @cached_property
    def slow_causes(self) -> list[SlowCause]:
        """The costliest first. Those with one line and one remedy are added up, as the last."""
        found: dict[tuple[str, ...], SlowCause] = {}
        for each in chain.from_iterable(graph.slow_causes for graph in self.compilations):
            key = each.cause, each.location, each.remedy
            found[key] = replace(each, seconds=each.seconds + getattr(found.get(key), "seconds", 0))
        return sorted(found.values(), key=lambda each: -each.seconds)

    @property
    def _lowered(self) -> list[Compilation]:
        """A refit changes only the weights of a graph that was compiled before."""
        return [graph for graph in self.runnable if graph.frontend != "refit"] or self.runnable

    @property
    def hazards_watched(self) -> bool | None:
        """False if the search failed in any graph, and None if it was not tried in one."""
        states = {graph.hazards_watched for graph in self._lowered}
        return False if False in states else None if None in states else True

    @property
    def verification(self) -> Verification | None:
        """That of all its graphs together. None if no comparison was asked for."""
        found = [graph.verification for graph in self._lowered if graph.verification]
        if not found:
            return None
        if len(found) < len(self._lowered):
            found.append(Verification(result=NOT_COMPARED, detail="Some graphs were left out."))
        results = {each.result for each in found}
        return Verification(
            result=DIFFERS if DIFFERS in results else SAME if results == {SAME} else NOT_COMPARED,
            detail=" ".join(dict.fromkeys(each.detail for each in found if each.detail)),
            ran_engines=any(each.ran_engines for each in found),
        )

    @property
    def sites_watched(self) -> bool:
        """False if a Dynamo graph was recorded without looking for untraced sites."""
        return all(c.dynamo.sites_watched for c in self.compilations if c.dynamo)

    @property
    def has_unfit_hooks(self) -> bool:
        """Whether a hook for Dynamo did not fit the installed torch."""
        return any(c.dynamo.unfit_hooks for c in self.compilations if c.dynamo)

    @property
    def lacks_its_sites(self) -> bool:
        """A graph ends in a break, but no site is here: it is in an earlier trace, or was lost."""
        breaks = (graph.dynamo.ends_in_a_break for graph in self.compilations if graph.dynamo)
        return not self.untraced and any(breaks)

    @property
    def is_all_traced(self) -> bool:
        """Whether the graphs are known to be the whole model."""
        return self.sites_watched and not self.untraced and not self.lacks_its_sites

    @cached_property
    def node_count(self) -> int:
        """The nodes of its graphs."""
        return sum(compilation.node_count or 0 for compilation in self.runnable)

    @cached_property
    def fallback_count(self) -> int:
        """Those that stay in PyTorch."""
        return sum(c.fallback_count for c in self.runnable if c.node_count)

    @property
    def engine_count(self) -> int:
        """The TensorRT engines of its graphs."""
        return sum(len(compilation.engines) for compilation in self.runnable)

    @property
    def coverage(self) -> float | None:
        """The share of the traced graphs' nodes that is in engines."""
        return 1 - self.fallback_count / self.node_count if self.node_count else None

    @property
    def flops_coverage(self) -> float | None:
        """Known for one graph only: a record has the share, and not the FLOPs to weigh it by."""
        graphs = [compilation for compilation in self.runnable if compilation.node_count]
        return graphs[0].flops_coverage if len(graphs) == 1 else None

    @property
    def seconds(self) -> float:
        """The time spent compiling."""
        return sum(compilation.seconds for compilation in self.compilations)

    @property
    def dry_run(self) -> bool:
        """Whether any graph stopped before its engines were built."""
        return any(record.dry_run for record in self.compilations or self.untraced)

    @property
    def guesses(self) -> tuple[str, ...]:
        """Where no-GPU mode could not model what a GPU would do."""
        return tuple(dict.fromkeys(each for graph in self.compilations for each in graph.caveats))

    @property
    def no_gpu(self) -> bool:
        """Whether no-GPU mode was on."""
        return any(record.no_gpu for record in self.compilations or self.untraced or self.profiles)

    @property
    def omitted_fallbacks(self) -> int:
        """The operator and reason pairs that did not fit on the spans."""
        return sum(compilation.omitted_fallbacks for compilation in self.compilations)

    @property
    def omitted_nodes(self) -> int:
        """The nodes of those pairs."""
        return sum(compilation.omitted_nodes for compilation in self.compilations)

    @cached_property
    def fallbacks(self) -> list[Fallback]:
        """One for each operator and reason, with counts and costs added, costliest first."""
        if len(self.compilations) == 1:
            return sorted(self.compilations[0].fallbacks, key=lambda fallback: fallback.rank)
        # Those of a compile that raised would not add up with the totals, so they come second.
        counted = [c for c in self.runnable if c.fallbacks] or self.compilations
        groups: dict[tuple[str, bool], list[Fallback]] = {}
        for fallback in chain.from_iterable(c.fallbacks for c in counted):
            groups.setdefault((fallback.key, fallback.cpu_artifact), []).append(fallback)
        return sorted(map(_merged, groups.values()), key=lambda fallback: fallback.rank)

    @property
    def failures(self) -> list[Failure]:
        """Each distinct one, oldest first."""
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
        """The time by phase, the longest first."""
        totals: Counter[str] = Counter()
        for compilation in self.compilations:
            totals.update(compilation.phase_seconds())
        return {phase: seconds for phase, seconds in totals.most_common() if seconds > 0}


def _merged(group: Sequence[Fallback]) -> Fallback:
    if len(group) == 1:
        return group[0]
    first = min(group, key=lambda fallback: fallback.rank)
    return replace(
        first,
        remedy=remedy_for_all(first, group),
        count=sum(fallback.count for fallback in group),
        boundaries=sum(fallback.boundaries for fallback in group),
        shared_boundaries=sum(fallback.shared_boundaries for fallback in group),
        boundary_bytes=sum(fallback.boundary_bytes for fallback in group),
        stranded_nodes=sum(fallback.stranded_nodes for fallback in group),
        locations=tuple(dict.fromkeys(p for f in group for p in (f.location, *f.locations) if p)),
        caused_by=tuple(dict.fromkeys(cause for f in group for cause in f.caused_by)),
    )
