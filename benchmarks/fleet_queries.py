"""Times every dashboard query, and the rules, on real Prometheus holding a synthetic fleet.

Run `bash tests/stack/provision.sh`, then `python -m benchmarks.fleet_queries`.

Replaying a week through the rules would take hours, so what they would have recorded is written
along with the raw series. The last jobs are left for the real rules to count, and the run fails
unless the total then comes out exact.
"""

# The tests' helpers have no annotations.
# mypy: allow-untyped-calls

import argparse
import itertools
import random
import statistics
import subprocess
import tempfile
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.stack import grafana
from tests.stack.servers import Stack, program
from trt_otel.telemetry.schema import DURATION_BUCKETS

HOUR, DAY = 3600, 86400
BLOCK = 2 * HOUR
UNCOUNTED = 900  # The rules have recorded nothing for this many seconds when Prometheus starts.
MODELS, FALLBACKS = 500, 15
PHASES = ("export", "decompose", "lower", "support", "partition", "convert", "build", "cleanup")
REASONS = ("no_converter", "converter_rejected", "dynamic_shape", "complex_dtype", "rank_limit")
CPU = "process_cpu_seconds_total"
TIMED = 'torchtrt_outcome="partial"'


class Series(NamedTuple):
    """`kept` are the labels that the ledger keeps, and `dropped` those that it sums over."""

    raw: str
    ledger: str
    value: float
    kept: str = ""
    dropped: str = ""


def job_series(model: int, versions: str, seconds: float, phase_buckets: bool) -> Iterator[Series]:
    """50 series, every one of which the rules read, and the phases' buckets, which none does."""
    yield Series("compilations_total", "compilations", 1, f'job="trt-otel",{TIMED}')
    yield Series("engines_total", "engines", 3, 'torchtrt_cache_result="miss"')
    for placement, nodes in (("tensorrt", 400), ("pytorch", 2 * FALLBACKS)):
        where = f'torchtrt_placement="{placement}"'
        yield Series("graph_nodes_total", "graph_nodes", nodes, where)
        yield Series("version_nodes_total", "version_nodes", nodes, f"{where},{versions}")
    for fallback in fallbacks(model):
        kind = 'torchtrt_fallback_kind="refused"'
        yield Series("fallback_nodes_total", "fallback_nodes", 2, f"{fallback},{kind}")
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


def fallbacks(model: int) -> Iterator[str]:
    for operator in random.Random(model).sample(range(200), FALLBACKS):
        name = f'torchtrt_operator_name="torch.ops.aten.op{operator}.default"'
        yield f'{name},torchtrt_fallback_reason="{REASONS[operator % len(REASONS)]}"'


def buckets(seconds: float) -> list[tuple[str, int]]:
    return [
        *((f'le="{bound:g}"', int(seconds <= bound)) for bound in DURATION_BUCKETS),
        ('le="+Inf"', 1),
    ]


class History:
    """Samples as OpenMetrics text, in a file for each block."""

    def __init__(self, folder: Path, now: int, files: ExitStack) -> None:
        self.folder, self.now, self._stack = folder, now, files
        self._files: dict[int, TextIO] = {}
        self._refreshed: dict[str, int] = defaultdict(int)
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
        chance = random.Random(number)
        model = f'torchtrt_model_name="model-{number % MODELS}"'
        process = ['job="trt-otel"', f'instance="{uuid.UUID(int=chance.getrandbits(128))}"', model]
        versions = (
            f'torchtrt_model_version="{(at // DAY + number % MODELS) // 3}",'
            'torchtrt_torch_tensorrt_version="2.14.0",torchtrt_tensorrt_version="10.16"'
        )
        seconds = round(chance.lognormvariate(4, 1.2), 3)
        reports = range(at, self.now if live else at + 1, 15)
        hours = range(at, reports[-1] + 3 * HOUR, HOUR)
        for series in job_series(number % MODELS, versions, seconds, phase_buckets):
            self.raw_series += 1
            labels = [*process, *series.kept.split(","), series.dropped]
            for moment in reports:
                self.write(f"torchtrt_{series.raw}", labels, series.value, moment)
            if series.ledger:
                noted = [label.replace('le="', 'bound="') for label in labels]
                for hour in hours:
                    self.write(f"torchtrt:{series.ledger}:credited", noted, series.value, hour)
                self.write(
                    f"torchtrt:{series.ledger}:added", [model, series.kept], series.value, at
                )
        labels = [*process, TIMED, 'torchtrt_dry_run="false"']
        self.write("torchtrt:compile_seconds:by_process", labels, seconds, at)
        refreshes = [hour for hour in hours if hour >= self._refreshed[model] + HOUR and not live]
        self._refreshed[model] = max(refreshes, default=self._refreshed[model])
        for fallback in fallbacks(number % MODELS):
            self.write("torchtrt:fallback:by_version", [model, fallback, versions], 1, at)
            labels = [model, fallback, 'torchtrt_fallback_kind="refused"']
            for hour in refreshes:
                self.write("torchtrt:fallback:first_seen", labels, 0, hour)


def load(stack: Any, options: argparse.Namespace, now: int) -> int:
    """Fills Prometheus's storage, and returns the number of jobs."""
    jobs = options.jobs_per_day * options.days
    start = now - options.days * DAY
    moments = [(start + (n + 1) * (now - start - 60) // jobs, n, False) for n in range(jobs)]
    moments += [(now - 4 * HOUR + n, jobs + n, True) for n in range(options.live)]
    with ExitStack() as files:
        history = History(stack.folder, now, files)
        for at, number, live in sorted(moments):
            history.add_job(number, at, live, options.phase_buckets)
        for hour, name in itertools.product(range(start, now, HOUR), ("watch", "compile")):
            history.write(f"torchtrt:{name}:hourly", [], 1, hour)
    for path in stack.folder.glob("*.om"):
        command = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", "--quiet"]
        subprocess.run([*command, path, stack.prometheus.folder / "data" / "data"], check=True)
        path.unlink()
    print(f"{len(moments):,} jobs, {history.raw_series:,} raw series")
    return len(moments)


def own_metrics(prometheus: Any) -> dict[str, float]:
    text = requests.get(f"{prometheus.url}/metrics", timeout=30).text
    families = text_string_to_metric_families(text)
    return {sample.name: sample.value for family in families for sample in family.samples}


def wait_for_compaction(prometheus: Any) -> None:
    """Imported blocks are merged in the first minutes, which is no cost of the rules."""
    blocks = None
    for _ in range(20):
        time.sleep(70)
        before, blocks = blocks, own_metrics(prometheus)["prometheus_tsdb_compactions_total"]
        if before == blocks:
            return
    raise SystemExit("Prometheus is still compacting")


def time_rules(prometheus: Any, minutes: int) -> None:
    before = own_metrics(prometheus)
    time.sleep(60 * minutes)
    after = own_metrics(prometheus)
    cpu = (after[CPU] - before[CPU]) / minutes
    print(f"rules: {cpu:.2f} CPU-seconds a minute, for the whole process (target: under 2)")
    for group in prometheus.get("/api/v1/rules")["data"]["groups"]:
        print(f"  {group['name']}: {group['evaluationTime']:.2f} s")
    memory, disk = after["process_resident_memory_bytes"], "prometheus_tsdb_storage_blocks_bytes"
    print(f"memory: {memory / 2**20:.0f} MiB, blocks on disk: {after[disk] / 2**20:.0f} MiB")


def time_panels(prometheus: Any, days: int) -> None:
    end = int(time.time())
    timings = []
    for name, board in grafana.DASHBOARDS.items():
        variables = {"model": "model-7"} if name == "model" else {}
        for panel in board["panels"]:
            for target in panel["targets"]:
                runs, cpu = [], own_metrics(prometheus)[CPU]
                for _ in range(5):
                    began = time.perf_counter()
                    grafana.run(prometheus, panel, target, end - days * DAY, end, **variables)
                    runs.append(time.perf_counter() - began)
                title = f"{name} / {panel['title']} / {target['refId']}"
                cpu = (own_metrics(prometheus)[CPU] - cpu) / len(runs)
                timings.append((statistics.median(runs), max(runs), cpu, title))
    print(f"{len(timings)} queries over {days} days: median, worst and mean CPU of 5 (target: 1 s)")
    for median, worst, cpu, title in sorted(timings, reverse=True):
        print(f"  {median:6.3f} {worst:6.3f} {cpu:6.3f}  {title}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs-per-day", type=int, default=1000)
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--live", type=int, default=0, help="processes that keep reporting")
    parser.add_argument("--phase-buckets", action="store_true", help="160 more series for each job")
    parser.add_argument("--minutes", type=int, default=4, help="for which to watch the rules")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Stack(Path(folder), intervals={}) as stack:
        jobs = load(stack, options, int(time.time()))
        prometheus = stack.prometheus.start()
        wait_for_compaction(prometheus)
        time_rules(prometheus, options.minutes)
        time_panels(prometheus, options.days)
        added = f"sum(sum_over_time(torchtrt:fallback_nodes:added[{options.days + 1}d]))"
        ((_, counted),), true = prometheus.query(added), jobs * FALLBACKS * 2
        print(f"fallback nodes: {counted:,.0f} counted, {true:,} true")
        raise SystemExit(int(counted != true))


if __name__ == "__main__":
    main()
