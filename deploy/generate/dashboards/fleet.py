"""Fleet: did anything start falling back that didn't before?"""

from grafana_foundation_sdk.models.common import BigValueColorMode
from grafana_foundation_sdk.models.dashboard import Dashboard, ValueMap, ValueMappingResult

from deploy.generate import links, novelty, settings
from deploy.generate.dashboards import layout, shared
from deploy.generate.dashboards.panels import (
    RANGE,
    SHARE,
    STEP,
    Column,
    Panel,
    bars,
    points,
    stat,
    table,
)
from deploy.generate.promql import FALLBACK, KIND, MODEL, OPERATOR, REASON, coverage, total

MODELS = f'{MODEL}=~"$model"'
REASONS = f'{REASON}=~"$reason"'


def build() -> Dashboard:
    variables = [
        layout.any_of(layout.variable("model", "Model", "torchtrt:compilations:added", MODEL)),
        layout.any_of(layout.variable("reason", "Reason", "torchtrt:fallback_nodes:added", REASON)),
    ]
    rows = [
        [shared.compilations(MODELS), shared.node_coverage(MODELS), *_totals(), *_learning()],
        [shared.newly_seen(MODELS, REASONS)],
        [shared.outcomes(MODELS), *_graphs()],
        _fallback_tables(),
        [_lowest_coverage(), shared.failures(MODELS)],
    ]
    return layout.dashboard(links.FLEET, "24h", variables, rows)


def _totals() -> list[Panel]:
    return [
        stat(
            "Nodes in PyTorch",
            "Summed over compilations, for the chosen reasons.",
            total("fallback_nodes", RANGE, MODELS, REASONS),
        ),
        stat(
            "Instrumentation errors",
            "Across the fleet. Above zero, fallbacks may have gone unreported.",
            total("instrumentation_errors", RANGE),
        ),
    ]


def _learning() -> list[Panel]:
    states = {
        "0": ValueMappingResult(text="Learning", color="orange"),
        "1": ValueMappingResult(text="Armed", color="green"),
    }
    state = stat(
        "New-fallback alerts",
        "While they are learning, whatever falls back is taken as known and raises no alert.",
        novelty.ARMED,
    )
    state.mappings([ValueMap(states)]).color_mode(BigValueColorMode.VALUE)
    left = f"({settings.LEARNING_HOURS} - {novelty.HOURS_WATCHED}) * (1 - {novelty.ARMED})"
    return [
        state.no_value("Rules not loaded"),
        stat(
            "Hours of learning left",
            "The count starts with the first compilation.",
            f"clamp_min({left}, 0)",
        ),
    ]


def _graphs() -> list[Panel]:
    return [
        points(
            "Coverage",
            "The share of the nodes compiled in each interval that ended up in an engine.",
            {"In TensorRT": coverage(STEP, MODELS)},
            SHARE,
        ),
        bars(
            "Fallback by reason",
            "Nodes left in PyTorch by the compilations of each interval.",
            REASON,
            total("fallback_nodes", STEP, MODELS, REASONS, by=REASON),
        ),
    ]


def _fallback_tables() -> list[Panel]:
    by = f"{OPERATOR}, {REASON}, {KIND}"
    by_model = total("fallback_nodes", RANGE, MODELS, REASONS, by=f"{by}, {MODEL}")
    return [
        table(
            "Fallback by operator",
            "What one converter or decomposition would mend, and in how many models.",
            by,
            Column("Nodes", total("fallback_nodes", RANGE, MODELS, REASONS, by=by)),
            Column("Models", f"count by ({by}) ({by_model})"),
        ),
        table(
            "Fallback by model",
            "The 100 largest. Click an operator for its traces.",
            FALLBACK,
            Column(
                "Nodes",
                f"topk(100, {total('fallback_nodes', RANGE, MODELS, REASONS, by=FALLBACK)})",
            ),
            links=shared.TO_MODEL | shared.TO_FALLBACK_TRACES,
        ),
    ]


def _lowest_coverage() -> Panel:
    return table(
        "Lowest coverage",
        "The 100 models with the smallest share of their nodes in TensorRT.",
        MODEL,
        Column("In TensorRT", f"bottomk(100, {coverage(RANGE, MODELS, by=MODEL)})", SHARE),
        links=shared.TO_MODEL,
        descending=False,
    )
