"""A synthetic fleet's past, as OpenMetrics text: what its jobs sent, and what the rules recorded.

There are ten teams. A fifth of the models are compiled by torch.compile and have graph breaks, and
another fifth are profiled by every job. A third have a slow cause, and one job in 20 raises an
alert.
"""

import random
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, TextIO

from trt_otel.telemetry.schema import DURATION_BUCKETS

HOUR, DAY = 3600, 86400
BLOCK = 2 * HOUR
UNCOUNTED = 900  # The rules have recorded nothing for this many seconds when Prometheus starts.
MODELS, FALLBACKS, TEAMS = 500, 15, 10
PHASES = ("export", "decompose", "lower", "support", "partition", "convert", "build", "cleanup")
REASONS = ("no_converter", "converter_rejected", "dynamic_shape", "complex_dtype", "rank_limit")
TIMED = 'torchtrt_outcome="partial"'
REFUSED = 'torchtrt_fallback_kind="refused"'


class Series(NamedTuple):
    """`kept` are the labels that the ledger keeps, and `dropped` those that it sums over."""

    raw: str
    ledger: str
    value: float
    kept: str = ""
    dropped: str = ""


def job_series(model: int, versions: str, seconds: float, phase_buckets: bool) -> Iterator[Series]:
    """Series that the rules read, and the phases' buckets, which none does."""
    frontend = "torch_compile" if sites(model) else "export"
    yield Series("compilations_total", "compilations", 1, f'torchtrt_frontend="{frontend}",{TIMED}')
    for site in sites(model):
        yield Series("untraced_sites_total", "untraced_sites", 1, site)
    yield Series("engines_total", "engines", 3, 'torchtrt_cache_result="miss"')
    if model % 3 == 0:
        cause = 'torchtrt_slow_cause_cause="cache_miss"'
        yield Series("slow_cause_time_seconds_total", "slow_cause_seconds", seconds / 2, cause)
    for placement, nodes in (("tensorrt", 400), ("pytorch", 2 * FALLBACKS)):
        where = f'torchtrt_placement="{placement}"'
        yield Series("graph_nodes_total", "graph_nodes", nodes, where)
        yield Series("version_nodes_total", "version_nodes", nodes, f"{where},{versions}")
    for fallback in fallbacks(model):
        yield Series("fallback_nodes_total", "fallback_nodes", 2, f"{fallback},{REFUSED}")
    real = 'torchtrt_dry_run="false"'
    yield Series("compile_duration_seconds_count", "timed_compilations", 1, TIMED, real)
    yield Series("compile_duration_seconds_sum", "compile_seconds", seconds, TIMED, real)
    for le, count in buckets(seconds):
        name = "compile_duration_seconds_bucket"
        yield Series(name, "compile_seconds_bucket", count, le, f"{TIMED},{real}")
    for name in PHASES:
        phase = f'torchtrt_phase="{name}"'
        yield Series("phase_duration_seconds_sum", "phase_seconds", seconds / len(PHASES), phase)
        if phase_buckets:
            yield Series("phase_duration_seconds_count", "", 1, phase)
            for le, count in buckets(seconds / len(PHASES)):
                yield Series("phase_duration_seconds_bucket", "", count, f"{phase},{le}")


def profile_gauges(model: int) -> Iterator[tuple[str, str, str, float]]:
    """Each gauge's name, the name under which the rules keep it, its labels and its value."""
    if model % 5 == 2:
        for name, value in {"speedup": 2.0, "gpu_share": 0.5, "work_share": 0.75}.items():
            yield f"profile_{name}", f"profile_{name}", "", value
        for rank, fallback in enumerate(fallbacks(model), start=1):
            for raw, kept in (("gpu_time", "gpu"), ("gain", "gain")):
                names = (f"profile_fallback_{name}_seconds" for name in (raw, kept))
                yield next(names), next(names), fallback, rank / 1024


def fallbacks(model: int) -> Iterator[str]:
    for operator in random.Random(model).sample(range(200), FALLBACKS):
        name = f'torchtrt_operator_name="torch.ops.aten.op{operator}.default"'
        yield f'{name},torchtrt_fallback_reason="{REASONS[operator % len(REASONS)]}"'


def sites(model: int) -> list[str]:
    causes = range(3 if model % 5 == 0 else 0)
    return [f'torchtrt_fallback_reason="graph_break",torchtrt_untraced_cause="{n}"' for n in causes]


def buckets(seconds: float) -> list[tuple[str, int]]:
    return [
        *((f'le="{bound:g}"', int(seconds <= bound)) for bound in DURATION_BUCKETS),
        ('le="+Inf"', 1),
    ]


class Job(NamedTuple):
    """The labels and times of one process."""

    model: int
    process: list[str]  # The labels of its raw series.
    owned: list[str]  # Those of the series that the rules add up.
    reports: range
    hours: range  # When the rules rewrote what they keep of it.


class History:
    """Samples in a file for each block."""

    def __init__(self, folder: Path, now: int, files: ExitStack) -> None:
        self.folder, self.now, self._stack = folder, now, files
        self._files: dict[int, TextIO] = {}
        self._refreshed: dict[int, int] = defaultdict(int)
        self.raw_series = 0

    def write(self, name: str, labels: list[str], value: float, at: int) -> None:
        if at > self.now - (UNCOUNTED if ":" in name else 0):
            return
        if at // BLOCK not in self._files:
            file = self._stack.enter_context((self.folder / f"{at // BLOCK}.om").open("w"))
            self._stack.callback(file.write, "# EOF\n")
            self._files[at // BLOCK] = file
        text = ",".join(dict.fromkeys(filter(None, labels)))
        self._files[at // BLOCK].write(f"{name}{{{text}}} {value} {at}\n")

    def add_job(self, number: int, at: int, live: bool, phase_buckets: bool) -> None:
        """A live process goes on reporting its one compilation every 15 s."""
        chance, model = random.Random(number), number % MODELS
        service = f'job="ml/service-{model % TEAMS}"'
        name = f'torchtrt_model_name="model-{model}"'
        instance = f'instance="{uuid.UUID(int=chance.getrandbits(128))}"'
        owners = [f'team="team-{model % TEAMS}"', 'deployment_environment_name="production"']
        reports = range(at, self.now if live else at + 1, 15)
        hours = range(at, reports[-1] + 3 * HOUR, HOUR)
        job = Job(model, [service, instance, name], [service, name, *owners], reports, hours)
        versions = (
            f'torchtrt_model_version="{(at // DAY + model) // 3}",'
            'torchtrt_torch_tensorrt_version="2.14.0",torchtrt_tensorrt_version="10.16"'
        )
        seconds = round(chance.lognormvariate(4, 1.2), 3)
        self._report(job, "target_info", [service, instance, *owners], 1)
        for series in job_series(model, versions, seconds, phase_buckets):
            self._count(job, series)
        self._profile(job)
        labels = [*job.process, *owners, TIMED, 'torchtrt_dry_run="false"']
        self.write("torchtrt:compile_seconds:by_process", labels, seconds, at)
        peaks = {"compile_seconds": seconds, "pytorch_nodes": 30, "graph_nodes": 430}
        for measure, peak in peaks.items():
            self.write(f"torchtrt:{measure}:peak", job.owned, peak, at)
        for fallback in fallbacks(model):
            self.write("torchtrt:fallback:by_version", [*job.owned, fallback, versions], 1, at)
        for group in ("ledger", "novelty"):
            for table in ("seen", "described", "info"):
                for hour in hours:
                    self.write(f"torchtrt:{group}_run:{table}", [instance, *job.owned], 1, hour)
        if not live:
            self._remember(job)
        if chance.random() < 0.05:
            self._alert(job)

    def _alert(self, job: Job) -> None:
        at = job.reports[0]
        labels = [*job.owned, 'alertname="TorchTRTCompileSlower"', 'torchtrt_topic="compile-time"']
        for minute in range(at, at + HOUR, 60):
            self.write("ALERTS", [*labels, 'alertstate="firing"'], 1, minute)
            self.write("ALERTS_FOR_STATE", labels, at, minute)

    def _report(self, job: Job, name: str, labels: list[str], value: float) -> None:
        self.raw_series += 1
        for moment in job.reports:
            self.write(name, labels, value, moment)

    def _count(self, job: Job, series: Series) -> None:
        labels = [*job.process, *series.kept.split(","), series.dropped]
        self._report(job, f"torchtrt_{series.raw}", labels, series.value)
        if series.ledger:
            noted = [label.replace('le="', 'bound="') for label in labels]
            for hour in job.hours:
                self.write(f"torchtrt:{series.ledger}:credited", noted, series.value, hour)
            added = f"torchtrt:{series.ledger}:added"
            self.write(added, [*job.owned, series.kept], series.value, job.reports[0])

    def _profile(self, job: Job) -> None:
        at, gauges = job.reports[0], list(profile_gauges(job.model))
        for raw, kept, labels, value in gauges:
            self._report(job, f"torchtrt_{raw}", [*job.process, labels], value)
            self.write(f"torchtrt:{kept}:latest", [*job.owned, labels], value, at)
        if gauges:
            self.write("torchtrt:profile:time", job.owned, at, at)
            for fallback in fallbacks(job.model):
                self.write("torchtrt:profile_fallback:time", [*job.owned, fallback], at, at)
            for hour in job.hours:
                self.write(
                    "torchtrt:profile:credited", job.process, sum(g[3] for g in gauges), hour
                )

    def _remember(self, job: Job) -> None:
        cases = [f"{fallback},{REFUSED}" for fallback in fallbacks(job.model)]
        cases += [f'{site},torchtrt_fallback_kind="untraced"' for site in sites(job.model)]
        for hour in job.hours:
            if hour >= self._refreshed[job.model] + HOUR:
                self._refreshed[job.model] = hour
                for name, value in {"active": 1, "first_seen": 0}.items():
                    self.write(f"torchtrt:model:{name}", job.owned, value, hour)
                for case in cases:
                    self.write("torchtrt:fallback:first_seen", [*job.owned, case], 0, hour)
                    self.write("torchtrt:fallback:remembered", [*job.owned, case], 0, hour)
