"""Recording rules that turn per-process counters into exact totals.

A job that counts once and exits has one sample, from which increase() makes nothing. So each
counter gets two rules. `credited` notes how much of a process's series has been counted, and
`added` holds the difference from the note before, summed over processes. The total for any range
is sum_over_time(added[range]).

This needs one writer per series, which a fresh `instance` for every process gives.
"""

from deploy.generate import settings
from deploy.generate.promql import (
    CACHE_RESULT,
    DRY_RUN,
    ERROR_TYPE,
    FALLBACK,
    FRONTEND,
    HAZARD,
    HOOK,
    KIND,
    MODEL,
    OUTCOME,
    PHASE,
    PLACEMENT,
    SILENT,
    SITE,
    SLOW_CAUSE,
    SUCCEEDED,
    VERSIONS,
    WHOSE,
    relabelled,
    reported,
    select,
)
from deploy.generate.rules import Record
from deploy.generate.runs import LEDGER_RUNS, RUN
from trt_otel.telemetry import schema

DURATION = schema.COMPILE_DURATION.prometheus_name
REAL_BUILD = f'{DRY_RUN}="false"'
TIMED = f"{MODEL}, {OUTCOME}"

# Each ledger's raw series, and the labels that it keeps beside the owners.
COUNTERS = {
    "compilations": (
        schema.COMPILATIONS.prometheus_name,
        f"{MODEL}, {FRONTEND}, {OUTCOME}, {ERROR_TYPE}",
    ),
    "fallback_nodes": (schema.FALLBACK_NODES.prometheus_name, f"{FALLBACK}, {KIND}"),
    "untraced_sites": (schema.UNTRACED_SITES.prometheus_name, SITE),
    "hazards": (schema.HAZARDS.prometheus_name, HAZARD),
    "graph_nodes": (schema.GRAPH_NODES.prometheus_name, f"{MODEL}, {PLACEMENT}"),
    "version_nodes": (schema.VERSION_NODES.prometheus_name, f"{MODEL}, {VERSIONS}, {PLACEMENT}"),
    "engines": (schema.ENGINES.prometheus_name, f"{MODEL}, {CACHE_RESULT}"),
    "recompilations": (schema.RECOMPILATIONS.prometheus_name, f"{MODEL}, instance"),
    "recompile_limit_hits": (schema.RECOMPILE_LIMIT_HITS.prometheus_name, MODEL),
    "instrumentation_errors": (schema.INSTRUMENTATION_ERRORS.prometheus_name, HOOK),
    "phase_seconds": (f"{schema.PHASE_DURATION.prometheus_name}_sum", f"{MODEL}, {PHASE}"),
    "slow_cause_seconds": (schema.SLOW_CAUSE_TIME.prometheus_name, f"{MODEL}, {SLOW_CAUSE}"),
    "timed_compilations": (select(f"{DURATION}_count", REAL_BUILD), TIMED),
}


def credit(name: str, value: str) -> Record:
    """Written when the value changes, and once an hour so that a live process is not forgotten."""
    unchanged = f"{value} == last_over_time(torchtrt:{name}:credited[1h])"
    return Record(f"torchtrt:{name}:credited", f"{value}\nunless {unchanged}")


def counter_credits() -> list[Record]:
    """The `credited` rule of each counter."""
    return [credit(name, reported(series)) for name, (series, _) in COUNTERS.items()]


def duration_credits() -> list[Record]:
    """The sum and the buckets are credited when the count is, so that the three stay in step."""
    counted = "torchtrt:timed_compilations:credited"
    seconds = reported(select(f"{DURATION}_sum", REAL_BUILD))
    buckets = reported(select(f"{DURATION}_bucket", REAL_BUILD, SUCCEEDED))
    # Prometheus 3 stores a scraped bound as "1.0" and one from OTLP as "1". They are made one, so
    # that a process which reports by two routes is still counted once.
    bounds = relabelled(buckets, "bound", "$1", "le", r"(.*?)(?:\.0)?")
    return [
        Record("torchtrt:compile_seconds:credited", f"{seconds} and {counted}"),
        Record(
            "torchtrt:compile_seconds_bucket:credited",
            f"max without (le) ({bounds})\nand ignoring (bound) {counted}",
        ),
    ]


def totals() -> list[Record]:
    """The `added` rules, and the others that are worked out from what has just been credited."""
    mean = f"({_growth('compile_seconds')}\n/ ({_growth('timed_compilations')} > 0))"
    return [
        *(_added(name, by) for name, (_, by) in COUNTERS.items()),
        _added("compile_seconds", TIMED),
        _added_buckets(),
        Record("torchtrt:compile_seconds:by_process", LEDGER_RUNS.label(mean)),
        _fallback_by_version(),
    ]


def _added(name: str, by: str) -> Record:
    return Record(f"torchtrt:{name}:added", f"{_sum(_growth(name), by)} > 0")


def _sum(values: str, by: str) -> str:
    return f"sum by ({by}, {WHOSE}, {SILENT}) (\n  {LEDGER_RUNS.label(values)}\n)"


def _growth(name: str, *matchers: str) -> str:
    now = select(f"torchtrt:{name}:credited", *matchers)
    # The offset leaves out the note that this very evaluation wrote.
    return f"({now} - last_over_time({now}[{settings.PROCESS_MEMORY}] offset 1ms) or {now})"


def _added_buckets() -> Record:
    """Empty buckets are kept: a percentile is interpolated from the bound below it."""
    grown = relabelled(_growth("compile_seconds_bucket"), "le", "$1", "bound", "(.*)")
    any_grown = _sum(_growth("compile_seconds_bucket", 'bound="+Inf"'), MODEL)
    return Record(
        "torchtrt:compile_seconds_bucket:added",
        f"{_sum(grown, f'{MODEL}, le')}\nand ignoring (le) {any_grown} > 0",
    )


def _fallback_by_version() -> Record:
    """Joins on the process. One that compiled two versions of a model says nothing of either."""
    versions = f"group by ({RUN}, {VERSIONS}) ({reported(schema.VERSION_NODES.prometheus_name)})"
    grown = f"(torchtrt:fallback_nodes:credited and on ({FALLBACK}) torchtrt:fallback_nodes:added)"
    return Record(
        "torchtrt:fallback:by_version",
        f"group by ({FALLBACK}, {VERSIONS}, {WHOSE}, {SILENT}) (\n"
        f"  {LEDGER_RUNS.label(grown)}\n"
        f"  * on ({RUN}) group_left ({VERSIONS}) (\n"
        f"    {versions}\n"
        f"    and on ({RUN}) count by ({RUN}) ({versions}) == 1\n"
        "  )\n)",
    )
