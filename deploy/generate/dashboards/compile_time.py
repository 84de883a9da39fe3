"""Compile time: what is slow, stuck or gone, and why."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.generate import ledger, links, searches
from deploy.generate.dashboards import alerting, layout, shared, tables
from deploy.generate.dashboards.panels import (
    AHEAD,
    SECONDS,
    SHARE,
    STEP,
    Panel,
    as_bars,
    points,
    query,
    stat,
)
from deploy.generate.dashboards.tables import JOB_AND_OWNER, Figure, Label, table
from deploy.generate.dashboards.view import BROKEN, MODELS, RANGE
from deploy.generate.promql import (
    CACHE_RESULT,
    MODEL,
    OUTCOME,
    PHASE,
    SLOW_CAUSE,
    SUCCEEDED,
    select,
    share,
    total,
)
from deploy.generate.rules import TOPIC

CHOSEN = MODELS.chosen
ESTIMATE = "Estimated from histogram buckets, without dry runs and failures."
# The phases that can be long. The others are grey.
_PHASE_COLOURS = {
    "build": "blue",
    "export": "purple",
    "dynamo": "super-light-purple",
    "convert": "yellow",
    "lower": "#2ec4d6",
    "decompose": "#d96bc0",
    "verify": "#a07850",
}


def build() -> Dashboard:
    variables = [layout.any_of(layout.variable("model", "Model", layout.ALL_MODELS, MODEL))]
    rows = [
        _totals(),
        [alerting.history(MODELS, f'{TOPIC}="compile-time"').height(5)],
        [shared.unfinished(MODELS), _recompilations()],
        [_slowest(), _slow_causes()],
        [_percentiles(), _phases()],
    ]
    return layout.dashboard(links.COMPILE_TIME, "24h", variables, rows)


def _percentile(quantile: float, window: str, offset: str = "") -> str:
    buckets = total("compile_seconds_bucket", window, CHOSEN, by="le", offset=offset)
    return f"histogram_quantile({quantile}, {buckets})"


def _totals() -> list[Panel]:
    hits = total("engines", RANGE, CHOSEN, f'{CACHE_RESULT}="hit"')
    lookups = total("engines", RANGE, CHOSEN, f'{CACHE_RESULT}!="off"')
    times = {
        "Median": (ESTIMATE, _percentile(0.5, RANGE)),
        "95th percentile": (ESTIMATE, _percentile(0.95, RANGE)),
        "Time spent compiling": (
            "Over all processes, failures included and dry runs left out.",
            total("compile_seconds", RANGE, CHOSEN),
        ),
    }
    return [
        *(
            stat(title, description, MODELS, expr, SECONDS, otherwise="No build was timed")
            for title, (description, expr) in times.items()
        ),
        stat(
            "Engine cache hits",
            "Of the engines that were looked up.",
            MODELS,
            share(hits, lookups),
            SHARE,
            otherwise="Cache not used",
        ),
    ]


def _percentiles() -> Panel:
    series = {
        "Median": _percentile(0.5, STEP, AHEAD),
        "95th percentile": _percentile(0.95, STEP, AHEAD),
    }
    graph = points(
        "Percentiles",
        f"{ESTIMATE} Each diamond is a compilation sent over OTLP, by any owner, and opens its "
        "trace. Those of the last interval have none yet: see Slowest compilations.",
        MODELS,
        series,
        SECONDS,
        anything=total("timed_compilations", RANGE, CHOSEN, SUCCEEDED),
        otherwise="No build was timed",
        colours=dict(zip(series, ("blue", "purple"), strict=True)),
    )
    # Exemplars hang on the raw series, which are too many to graph. Their look-up ignores the
    # offset, so this query fetches the exemplars and no samples.
    raw = select(
        f"{ledger.DURATION}_bucket", MODELS.model, 'job=~"$service"', ledger.REAL_BUILD, SUCCEEDED
    )
    exemplars = query(f"{raw} offset 10y", len(series) + 1).range().exemplar(True)
    return graph.with_target(exemplars.legend_format("{{" + MODEL + "}}"))


def _phases() -> Panel:
    seconds = total("phase_seconds", STEP, CHOSEN, by=PHASE, offset=AHEAD)
    graph = points(
        "Time by phase",
        "Seconds spent by the compilations that finished in each interval, dry runs included.",
        MODELS,
        {"{{" + PHASE + "}}": seconds},
        SECONDS,
        anything=total("compilations", RANGE, CHOSEN),
        otherwise="No compile finished",
        colours=_PHASE_COLOURS,
    )
    return as_bars(graph)


def _slowest() -> Panel:
    def longest(*matchers: str) -> str:
        series = select("torchtrt:compile_seconds:by_process", CHOSEN, *matchers)
        return f"max_over_time({series}[{RANGE}])"

    slowest = f"topk(20, max by ({MODEL}, {OUTCOME}, job, instance) ({longest()}))"
    usual = f"quantile by ({MODEL}, job) (0.5, {longest(SUCCEEDED)})"
    outcome = Label("Outcome", OUTCOME, 80, texts={"failed": ("failed", BROKEN)})
    return table(
        "Slowest compilations",
        "The slowest of each process, beside the median of the model's processes in the time "
        "range. Several that ended within minutes may show as their mean.",
        MODELS,
        [tables.MODEL, outcome, tables.TRACES],
        Figure("Duration", slowest, SECONDS),
        Figure("Usual", f"0 * {slowest} + on ({MODEL}, job) group_left () {usual}", SECONDS),
        traces=[searches.PROCESS],
        otherwise="No build was timed",
    )


def _slow_causes() -> Panel:
    lost = total("slow_cause_seconds", RANGE, CHOSEN, by=f"{MODEL}, {SLOW_CAUSE}, {JOB_AND_OWNER}")
    return table(
        "Slow causes",
        "Compile time that a change could save. Click a cause for traces, whose "
        "torchtrt.slow_cause events have the line and the remedy.",
        MODELS,
        [*tables.whose(MODELS), Label("Cause", SLOW_CAUSE, 125).to_traces()],
        Figure("Time lost", lost, SECONDS),
        traces=[searches.SLOW_CAUSES],
        otherwise="No slow cause was found",
    )


def _recompilations() -> Panel:
    by = f"{MODEL}, job"
    recompilations = total("recompilations", RANGE, CHOSEN, by=by)
    limit_hits = total("recompile_limit_hits", RANGE, CHOSEN, by=by)
    return table(
        "Recompilations",
        "Under torch.compile, and how many frames reached Dynamo's limit. The traces name the "
        "guard that failed.",
        MODELS,
        [tables.MODEL, tables.TRACES],
        Figure("Recompiled", f"{recompilations} or 0 * {limit_hits}"),
        Figure("At the limit", f"{limit_hits} or 0 * {recompilations}"),
        traces=[searches.RECOMPILES],
        otherwise="Nothing was recompiled",
    )
