"""Times every panel's queries, one after another, and the rules, on a synthetic fleet.

Run `bash tests/stack/provision.sh`, then `python -m benchmarks.fleet_queries`.

Replaying a week through the rules would take hours, so what they would have recorded is written
along with the raw series. The last jobs are left for the real rules to count, and the run fails
unless the total then comes out exact.
"""

# The tests' helpers have no annotations.
# mypy: allow-untyped-calls

import argparse
import itertools
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import requests
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.fleet_history import DAY, FALLBACKS, HOUR, History
from tests.stack import grafana
from tests.stack.servers import Stack, program

CPU = "process_cpu_seconds_total"
COMPACTIONS = "prometheus_tsdb_compactions_total"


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
    compactions = None
    for _ in range(40):
        time.sleep(70)
        metrics = own_metrics(prometheus)
        before, compactions = compactions, metrics[COMPACTIONS]
        if before == compactions and not metrics["prometheus_tsdb_compaction_populating_block"]:
            return
    raise SystemExit("Prometheus is still compacting")


def time_rules(prometheus: Any, minutes: int) -> None:
    before = own_metrics(prometheus)
    time.sleep(60 * minutes)
    after = own_metrics(prometheus)
    if after[COMPACTIONS] != before[COMPACTIONS]:
        print("Prometheus compacted meanwhile, so the next figure is too high. Run it again.")
    cpu = (after[CPU] - before[CPU]) / minutes
    print(f"rules: {cpu:.2f} CPU-seconds a minute, for the whole process")
    for group in prometheus.get("/api/v1/rules")["data"]["groups"]:
        print(f"  {group['name']}: {group['evaluationTime']:.2f} s")
    memory, disk = after["process_resident_memory_bytes"], "prometheus_tsdb_storage_blocks_bytes"
    print(f"memory: {memory / 2**20:.0f} MiB, blocks on disk: {after[disk] / 2**20:.0f} MiB")


def time_panels(prometheus: Any, days: int) -> None:
    end = int(time.time())
    timings = []
    for name, board in grafana.DASHBOARDS.items():
        variables = {"model": "model-7"} if name == "model" else {}
        for panel in grafana.panels(board):
            runs, cpu = [], own_metrics(prometheus)[CPU]
            for _ in range(5):
                began = time.perf_counter()
                for target in panel["targets"]:
                    grafana.run(prometheus, panel, target, end - days * DAY, end, **variables)
                runs.append(time.perf_counter() - began)
            cpu = (own_metrics(prometheus)[CPU] - cpu) / len(runs)
            timings.append((statistics.median(runs), max(runs), cpu, f"{name} / {panel['title']}"))
    print(f"{len(timings)} panels over {days} days: median, worst and mean CPU of 5")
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
