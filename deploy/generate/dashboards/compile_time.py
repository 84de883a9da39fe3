"""Compile time: how long, in which phase, and what is running now."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.generate import ledger, links, settings
from deploy.generate.dashboards import layout, shared
from deploy.generate.dashboards.panels import (
    AHEAD,
    RANGE,
    SECONDS,
    SHARE,
    STEP,
    Column,
    Panel,
    bars,
    points,
    query,
    stat,
    table,
)
from deploy.generate.promql import (
    CACHE_RESULT,
    MODEL,
    OUTCOME,
    PHASE,
    SLOW_CAUSE,
    SUCCEEDED,
    running,
    select,
    share,
    total,
    vanished,
)
from deploy.generate.runs import LEDGER_RUNS, RUN
from trt_otel.telemetry import schema

MODEL_NAMES = f'{MODEL}=~"$model"'
MODELS = f"{MODEL_NAMES}, {layout.CHOSEN_JOBS}"
NARROW = 120  # Pixels, at which five columns fit half a row.
ESTIMATE = "Estimated from histogram buckets, without dry runs and failures."


def build() -> Dashboard:
    variables = [layout.any_of(layout.variable("model", "Model", layout.ALL_MODELS, MODEL))]
    rows = [
        _totals(),
        [_percentiles(), _phases()],
        [_slowest(), _slow_causes()],
        [_running(), _vanished()],
        [_cache(), _recompilations()],
    ]
    return layout.dashboard(links.COMPILE_TIME, "24h", variables, rows)


def _percentile(quantile: float, window: str, offset: str = "") -> str:
    buckets = total("compile_seconds_bucket", window, MODELS, by="le", offset=offset)
    return f"histogram_quantile({quantile}, {buckets})"


def _totals() -> list[Panel]:
    hits = total("engines", RANGE, MODELS, f'{CACHE_RESULT}="hit"')
    lookups = total("engines", RANGE, MODELS, f'{CACHE_RESULT}!="off"')
    return [
        stat("Median", ESTIMATE, _percentile(0.5, RANGE), SECONDS),
        stat("95th percentile", ESTIMATE, _percentile(0.95, RANGE), SECONDS),
        stat(
            "Time spent compiling",
            "Over all processes, failures included and dry runs left out.",
            total("compile_seconds", RANGE, MODELS),
            SECONDS,
        ),
        stat(
            "Engine cache hits",
            "Of the engines that were looked up. None, if the cache is off.",
            share(hits, lookups),
            SHARE,
        ),
    ]


def _percentiles() -> Panel:
    series = {
        "Median": _percentile(0.5, STEP, AHEAD),
        "95th percentile": _percentile(0.95, STEP, AHEAD),
    }
    description = (
        f"{ESTIMATE} Each diamond is a compilation sent over OTLP, by any owner, and opens its "
        "trace. Those of the last interval have none yet: see Slowest compilations."
    )
    # Exemplars hang on the raw series, which are too many to graph. Their look-up ignores the
    # offset, so this query fetches the exemplars and no samples.
    raw = select(
        f"{ledger.DURATION}_bucket", MODEL_NAMES, 'job=~"$service"', ledger.REAL_BUILD, SUCCEEDED
    )
    exemplars = query(f"{raw} offset 10y", len(series)).range().exemplar(True)
    return points("Percentiles", description, series, SECONDS).with_target(exemplars)


def _phases() -> Panel:
    return bars(
        "Time by phase",
        "Seconds spent by the compilations that finished in each interval, dry runs included.",
        PHASE,
        total("phase_seconds", STEP, MODELS, by=PHASE, offset=AHEAD),
        SECONDS,
    )


def _slowest() -> Panel:
    by = f"{MODEL}, {OUTCOME}, job, instance"
    longest = f"max_over_time(torchtrt:compile_seconds:by_process{{{MODELS}}}[{RANGE}])"
    return table(
        "Slowest compilations",
        "The slowest of each process. Several that ended within minutes may show as their mean. "
        "Click a process for its traces.",
        by,
        Column("Duration", f"topk(20, max by ({by}) ({longest}))", SECONDS),
        links=shared.TO_MODEL | {"instance": ("Traces", links.process_traces())},
    ).min_width(NARROW)


def _running() -> Panel:
    return _unfinished(
        "Running now",
        "A compilation joins this list within two minutes. A killed job leaves it after three.",
        running(MODEL_NAMES),
    )


def _vanished() -> Panel:
    return _unfinished(
        "Vanished",
        f"Compilations that were running in the last {settings.RECENT}, and have been silent for "
        f"{settings.VANISHED_AFTER} without ending.",
        vanished(MODEL_NAMES),
    )


def _unfinished(title: str, description: str, elapsed: str) -> Panel:
    by = f"{MODEL}, {PHASE}, job, instance"
    chosen = f"{elapsed} and on ({RUN}) {select(LEDGER_RUNS.series, MODELS)}"
    return table(
        title,
        f"{description} Click a process for the phases that it has finished.",
        by,
        Column("Elapsed", f"max by ({by}) ({chosen})", SECONDS),
        links=shared.TO_MODEL | {"instance": ("Traces", links.unfinished_traces())},
    ).min_width(NARROW)


def _slow_causes() -> Panel:
    by = f"{MODEL}, {SLOW_CAUSE}, job"
    search = links.traces({schema.SLOW_CAUSE_HAS_PREFIX + links.cell(SLOW_CAUSE): True})
    return table(
        "Slow causes",
        "Compile time that a change could save. Click a cause for traces, whose "
        "torchtrt.slow_cause events have the line and the remedy.",
        by,
        Column("Time", total("slow_cause_seconds", RANGE, MODELS, by=by), SECONDS),
        links=shared.TO_MODEL | {SLOW_CAUSE: ("Traces", search)},
    )


def _cache() -> Panel:
    return bars(
        "Engines by cache result",
        "off: the engine cache was not in use.",
        CACHE_RESULT,
        total("engines", STEP, MODELS, by=CACHE_RESULT, offset=AHEAD),
    )


def _recompilations() -> Panel:
    by = f"{MODEL}, job"
    recompilations = total("recompilations", RANGE, MODELS, by=by)
    limit_hits = total("recompile_limit_hits", RANGE, MODELS, by=by)
    return table(
        "Recompilations",
        "Under torch.compile. Click a model for traces, which name the guard that failed.",
        by,
        Column("Recompilations", f"{recompilations} or 0 * {limit_hits}"),
        Column("Frames at the limit", f"{limit_hits} or 0 * {recompilations}"),
        links={MODEL: ("Traces", links.traces({schema.RECOMPILATION: True}))},
    )
