"""Panels that stand on more than one dashboard. `models` is the matcher for the chosen models."""

from deploy.generate import links, novelty
from deploy.generate.dashboards.panels import (
    RANGE,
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
    ERROR_TYPE,
    FALLBACK,
    MODEL,
    OPERATOR,
    OUTCOME,
    coverage,
    select,
    total,
)
from trt_otel.telemetry import schema

TO_MODEL = {MODEL: ("Open this model", links.model_dashboard())}
TO_FALLBACK_TRACES = {OPERATOR: ("Traces, with the file and line", links.fallback_traces())}


def compilations(models: str) -> Panel:
    return stat(
        "Compilations",
        "Finished in the time range, dry runs included.",
        total("compilations", RANGE, models),
    )


def node_coverage(models: str) -> Panel:
    return stat(
        "Nodes in TensorRT",
        "The share of all compiled nodes that ended up in an engine.",
        coverage(RANGE, models),
        SHARE,
    )


def outcomes(models: str) -> Panel:
    return bars(
        "Outcomes",
        "full: no fallback. partial: engines and fallback. none: no engine.",
        OUTCOME,
        total("compilations", STEP, models, by=OUTCOME),
    )


def newly_seen(*matchers: str) -> Panel:
    first_seen = f"last_over_time({select(novelty.FALLBACK_FIRST_SEEN, *matchers)}[{RANGE}])"
    return table(
        "Newly seen",
        "First seen in the time range, and not while learning. Click an operator for its traces.",
        FALLBACK,
        Column("First seen", f"max by ({FALLBACK}) ({first_seen}) * 1000 >= $__from", TIME),
        links=TO_MODEL | TO_FALLBACK_TRACES,
    )


def failures(models: str) -> Panel:
    by = f"{MODEL}, {ERROR_TYPE}"
    traces = links.traces({schema.ERROR_TYPE: links.cell(ERROR_TYPE)})
    return table(
        "Failures",
        "Including errors that torch.compile kept to itself. Click an error for its traces.",
        by,
        Column("Compilations", total("compilations", RANGE, models, f'{OUTCOME}="failed"', by=by)),
        links=TO_MODEL | {ERROR_TYPE: ("Traces", traces)},
    )
