"""What was read from files, by model and by the process that recorded it."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from trt_otel.analysis.slow import cache
from trt_otel.records import Compilation, Event, Profile, UntracedSite, reasons
from trt_otel.records.job import Job
from trt_otel.records.model import ModelRun
from trt_otel.storage.lines import Skipped


@dataclass(frozen=True)
class Recording:
    """Every list is oldest first. `Recording()` is an empty one."""

    runs: list[ModelRun] = field(default_factory=list)  # One for each model and process.
    skipped: list[Skipped] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)

    @classmethod
    def of(cls, events: Iterable[tuple[Hashable, Event]], skipped: list[Skipped]) -> "Recording":
        """Takes each record with the process that wrote it.

        A process that only loads a model, to profile or save it, is no run of its own: its records
        join the run that last compiled that version of the model.
        """
        groups: dict[tuple[str, Hashable], list[Event]] = {}
        last_compiled: dict[tuple[str, str | None], tuple[str, Hashable]] = {}
        for process, event in sorted(events, key=lambda pair: pair[1].start_ns):
            run, version = (event.model_name, process), (event.model_name, event.model_version)
            if isinstance(event, Compilation | UntracedSite):
                last_compiled[version] = run
            elif run not in groups:
                run = last_compiled.get(version, run)
            groups.setdefault(run, []).append(event)
        return cls(list(_with_misses_explained(map(ModelRun.of, groups.values()))), skipped)

    @property
    def losses(self) -> list[Skipped]:
        """The skipped input that may have held a record."""
        return [each for each in self.skipped if not each.harmless]

    @cached_property
    def latest(self) -> list[ModelRun]:
        """For each model, the run that compiled it last: a folder collects run after run.

        Of those that compiled at the same time, as the ranks of one job do, it is the worst.
        """
        return [max(runs, key=_badness) for runs in self.latest_jobs]

    @cached_property
    def latest_jobs(self) -> list[list[ModelRun]]:
        """For each model, the run that compiled it last, and those that overlap with it."""
        by_model: dict[str, list[ModelRun]] = {}
        for run in sorted(self.runs, key=_recency):
            by_model.setdefault(run.model_name, []).append(run)
        return [_beside_the_last(runs, self.jobs) for runs in by_model.values()]

    @cached_property
    def events(self) -> list[Event]:
        """Every record of every run."""
        events = (event for run in self.runs for event in run.events)
        return sorted(events, key=lambda event: event.start_ns)

    @cached_property
    def compilations(self) -> list[Compilation]:
        """Every graph."""
        return [event for event in self.events if isinstance(event, Compilation)]

    @property
    def untraced(self) -> list[UntracedSite]:
        """Every site, once for each run that met it."""
        return [event for event in self.events if isinstance(event, UntracedSite)]

    @property
    def profiles(self) -> list[Profile]:
        """Every measurement."""
        return [event for event in self.events if isinstance(event, Profile)]


def _with_misses_explained(runs: Iterable[ModelRun]) -> Iterator[ModelRun]:
    """A process knows only its own builds, and a recording has those of earlier ones."""
    earlier: dict[str, list[Compilation]] = {}
    for run in runs:
        keyed = [graph for graph in run.compilations if any(e.cache_key for e in graph.engines)]
        if keyed and (before := earlier.get(run.model_name)):
            graphs = (cache.explained(graph, before) for graph in run.compilations)
            run = replace(run, compilations=tuple(graphs))
        if keyed:
            earlier[run.model_name] = keyed
        yield run


def _recency(run: ModelRun) -> tuple[int, int]:
    compiled: list[Event] = [*run.compilations[-1:], *run.untraced]
    return max((event.start_ns for event in compiled), default=-1), run.start_ns


def _beside_the_last(runs: list[ModelRun], jobs: list[Job]) -> list[ModelRun]:
    """The last comes first, and so wins a tie. A rank that starts late hides no kill in its job."""
    *others, last = runs
    began = (job.start_ns for job in jobs if job.start_ns <= last.start_ns <= job.end_ns)
    job_start = max(began, default=last.start_ns)
    same = (run for run in reversed(others) if run.model_version == last.model_version)
    return [
        last,
        *(r for r in same if _lasts_until(r, job_start if r.was_killed else last.start_ns)),
    ]


def _lasts_until(run: ModelRun, time_ns: int) -> bool:
    return any(graph.end_ns > time_ns for graph in run.compilations)


def _badness(run: ModelRun) -> tuple[object, ...]:
    is_lost = [run.outcome == outcome for outcome in ("failed", reasons.RUNNING, "unknown", "none")]
    left = len(run.untraced), run.fallback_count
    return run.was_killed, len(run.hazards), *is_lost, *left, bool(run.profiles), bool(run.saves)
