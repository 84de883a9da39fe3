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
    HOOK,
    KIND,
    MODEL,
    OUTCOME,
    PHASE,
    PLACEMENT,
    SUCCEEDED,
    VERSIONS,
    select,
)
from deploy.generate.rules import Group, Record
from trt_otel.telemetry import schema

DURATION = schema.COMPILE_DURATION.prometheus_name
REAL_BUILD = f'{DRY_RUN}="false"'


def reported(series: str) -> str:
    """The highest value of each series that may still have something to count."""
    return f"max_over_time({series}[{settings.LATENESS}])"


def group() -> Group:
    counters = [
        ("compilations", schema.COMPILATIONS, f"job, {MODEL}, {OUTCOME}, {ERROR_TYPE}"),
        ("fallback_nodes", schema.FALLBACK_NODES, f"{FALLBACK}, {KIND}"),
        ("graph_nodes", schema.GRAPH_NODES, f"{MODEL}, {PLACEMENT}"),
        ("version_nodes", schema.VERSION_NODES, f"{MODEL}, {VERSIONS}, {PLACEMENT}"),
        ("engines", schema.ENGINES, f"{MODEL}, {CACHE_RESULT}"),
        ("recompilations", schema.RECOMPILATIONS, f"{MODEL}, instance"),
        ("recompile_limit_hits", schema.RECOMPILE_LIMIT_HITS, MODEL),
        ("instrumentation_errors", schema.INSTRUMENTATION_ERRORS, HOOK),
    ]
    rules = [
        rule for name, metric, by in counters for rule in _counter(name, metric.prometheus_name, by)
    ]
    phase_seconds = f"{schema.PHASE_DURATION.prometheus_name}_sum"
    rules += _counter("phase_seconds", phase_seconds, f"{MODEL}, {PHASE}")
    rules += [*_compile_duration(), _fallback_by_version()]
    return Group("ledger", rules, settings.RECORDING_MINUTES)


def _counter(name: str, series: str, by: str) -> list[Record]:
    # Written when the value changes, and once an hour so that a live process is not forgotten.
    unchanged = f"{reported(series)} == last_over_time(torchtrt:{name}:credited[1h])"
    credited = Record(f"torchtrt:{name}:credited", f"{reported(series)}\nunless {unchanged}")
    return [credited, _added(name, by)]


def _added(name: str, by: str) -> Record:
    return Record(f"torchtrt:{name}:added", f"sum by ({by}) (\n  {_growth(name)}\n) > 0")


def _growth(name: str, *matchers: str) -> str:
    now = select(f"torchtrt:{name}:credited", *matchers)
    # The offset leaves out the note that this very evaluation wrote.
    return f"({now} - last_over_time({now}[{settings.PROCESS_MEMORY}] offset 1ms) or {now})"


def _compile_duration() -> list[Record]:
    """The sum and the buckets are credited when the count is, so that the three stay in step."""
    by = f"{MODEL}, {OUTCOME}"
    counted = "torchtrt:timed_compilations:credited"
    seconds = reported(select(f"{DURATION}_sum", REAL_BUILD))
    buckets = reported(select(f"{DURATION}_bucket", REAL_BUILD, SUCCEEDED))
    # Prometheus 3 stores a scraped bound as "1.0" and one from OTLP as "1". They are made one, so
    # that a process which reports by two routes is still counted once.
    bounds = rf'label_replace({buckets}, "bound", "$1", "le", "(.*?)(?:\\.0)?")'
    grown = f'label_replace({_growth("compile_seconds_bucket")}, "le", "$1", "bound", "(.*)")'
    any_grown = _growth("compile_seconds_bucket", 'bound="+Inf"')
    return [
        *_counter("timed_compilations", select(f"{DURATION}_count", REAL_BUILD), by),
        Record("torchtrt:compile_seconds:credited", f"{seconds} and {counted}"),
        _added("compile_seconds", by),
        Record(
            "torchtrt:compile_seconds_bucket:credited",
            f"max without (le) ({bounds})\nand ignoring (bound) {counted}",
        ),
        # Empty buckets are kept: a percentile is interpolated from the bound below it.
        Record(
            "torchtrt:compile_seconds_bucket:added",
            f"sum by ({MODEL}, le) (\n  {grown}\n)\nand on ({MODEL}) {any_grown} > 0",
        ),
        Record(
            "torchtrt:compile_seconds:by_process",
            f"{_growth('compile_seconds')}\n/ ({_growth('timed_compilations')} > 0)",
        ),
    ]


def _fallback_by_version() -> Record:
    """Joins on the process. One that compiled two versions of a model says nothing of either."""
    process = f"job, instance, {MODEL}"
    versions = (
        f"group by ({process}, {VERSIONS}) ({reported(schema.VERSION_NODES.prometheus_name)})"
    )
    return Record(
        "torchtrt:fallback:by_version",
        f"group by ({FALLBACK}, {VERSIONS}) (\n"
        f"  (torchtrt:fallback_nodes:credited and on ({FALLBACK}) torchtrt:fallback_nodes:added)\n"
        f"  * on ({process}) group_left ({VERSIONS}) (\n"
        f"    {versions}\n"
        f"    and on ({process}) count by ({process}) ({versions}) == 1\n"
        "  )\n)",
    )
