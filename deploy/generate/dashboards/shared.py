"""Panels that stand on more than one dashboard. `models` matches the chosen models and jobs."""

from grafana_foundation_sdk.models.common import BigValueTextMode

from deploy.generate import links, novelty, profiles
from deploy.generate.dashboards.panels import (
    AHEAD,
    RANGE,
    SECONDS,
    SHARE,
    STEP,
    TIME,
    Column,
    Panel,
    bars,
    stat,
    table,
)
from deploy.generate.promql import (
    CAUSE,
    ERROR_TYPE,
    FALLBACK,
    HAZARD,
    HAZARD_CAUSE,
    MODEL,
    OPERATOR,
    OUTCOME,
    REASON,
    SITE,
    coverage,
    select,
    total,
)
from trt_otel.telemetry import schema

TO_MODEL = {MODEL: ("Open this model", links.model_dashboard())}
TO_FALLBACK_TRACES = {OPERATOR: ("Traces, with the file and line", links.fallback_traces())}
TO_SITE_TRACES = {
    REASON: ("Traces with this reason", links.fallback_traces(schema.UNTRACED_SPAN)),
    CAUSE: ("Traces, with the file and line", links.site_traces()),
}
IN_TENSORRT = "Traced nodes in TensorRT"
UNTRACED = "Graph breaks, and other code that torch.compile kept from the compiler."


def compilations(models: str) -> Panel:
    return stat(
        "Compilations",
        "Finished in the time range. Under torch.compile, each graph is one.",
        total("compilations", RANGE, models),
    )


def coverage_stats(models: str) -> list[Panel]:
    """The share, beside the count of what it leaves out."""
    share = stat(
        "Nodes in TensorRT",
        "The share of compiled nodes that ended up in an engine. Untraced code has no nodes.",
        coverage(RANGE, models),
        SHARE,
    )
    share.display_name("of the traced graphs only").text_mode(BigValueTextMode.VALUE_AND_NAME)
    untraced = stat(
        "Untraced sites",
        f"{UNTRACED} Each line counts once in each process.",
        total("untraced_sites", RANGE, models),
    )
    return [share, untraced]


def outcomes(models: str) -> Panel:
    return bars(
        "Outcomes",
        "Of each graph, and not of a whole model. full: no fallback. partial: engines and "
        "fallback. none: no engine. No outcome says that the answer is right.",
        OUTCOME,
        total("compilations", STEP, models, by=OUTCOME, offset=AHEAD),
    )


def hazards(models: str) -> Panel:
    by = f"{HAZARD}, job"
    traces = links.traces({schema.HAZARD_HAS_PREFIX + links.cell(HAZARD_CAUSE): True})
    return (
        table(
            "Hazards",
            "The compile changed what these models compute, whatever their outcome is. Click a "
            "cause for its line and its remedy.",
            by,
            Column("Times", total("hazards", RANGE, models, by=by)),
            links=TO_MODEL | {HAZARD_CAUSE: ("Traces, with the file and line", traces)},
        )
        .height(5)
        .no_value("No hazard was recorded, or nothing is reporting")
    )


def _first_seen(by: str, *matchers: str) -> str:
    samples = f"last_over_time({select(novelty.NEWS, *matchers)}[{RANGE}])"
    return f"max by ({by}) ({samples}) * 1000 >= $__from"


def newly_seen(*matchers: str) -> Panel:
    by = f"{FALLBACK}, job"
    new = _first_seen(by, *matchers, f'{OPERATOR}!=""')
    cost = f"last_over_time({select(profiles.FALLBACK_GPU_TIME, *matchers)}[{RANGE}])"
    return table(
        "Newly seen",
        "First seen in production in the time range, and not while learning. The GPU time is "
        "known if the model has been profiled since. Click an operator for its traces.",
        by,
        Column("First seen", new, TIME),
        Column("GPU time a call", f"max by ({by}) ({cost}) and {new}", SECONDS),
        links=TO_MODEL | TO_FALLBACK_TRACES,
    )


def newly_seen_sites(*matchers: str) -> Panel:
    by = f"{SITE}, job"
    return table(
        "Newly seen untraced code",
        f"{UNTRACED} First seen in production in the time range. Click a cause for its line.",
        by,
        Column("First seen", _first_seen(by, *matchers, f'{OPERATOR}=""'), TIME),
        links=TO_MODEL | TO_SITE_TRACES,
    )


def sites(*matchers: str) -> Panel:
    by = f"{SITE}, job"
    return table(
        "Untraced code",
        f"{UNTRACED} The 100 commonest. Click a cause for its line.",
        by,
        Column("Sites", f"topk(100, {total('untraced_sites', RANGE, *matchers, by=by)})"),
        links=TO_MODEL | TO_SITE_TRACES,
    )


def failures(models: str) -> Panel:
    by = f"{MODEL}, {ERROR_TYPE}, job"
    traces = links.traces({schema.ERROR_TYPE: links.cell(ERROR_TYPE)})
    return table(
        "Failures",
        "Including errors that torch.compile kept to itself. Click an error for its traces.",
        by,
        Column("Compilations", total("compilations", RANGE, models, f'{OUTCOME}="failed"', by=by)),
        links=TO_MODEL | {ERROR_TYPE: ("Traces", traces)},
    )
