"""Fleet: did anything start falling back that didn't before?"""

from grafana_foundation_sdk.models.common import BigValueColorMode
from grafana_foundation_sdk.models.dashboard import Dashboard, ValueMap, ValueMappingResult

from deploy.generate import links, novelty, settings
from deploy.generate.dashboards import layout, measured, shared
from deploy.generate.dashboards.panels import (
    AHEAD,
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
from deploy.generate.promql import FALLBACK, KIND, MODEL, OPERATOR, REASON, any_of, coverage, total

MODELS = f'{MODEL}=~"$model", {layout.CHOSEN_JOBS}'
REASONS = f'{REASON}=~"$reason"'


def build() -> Dashboard:
    with_reasons = any_of("torchtrt:fallback_nodes:added", "torchtrt:untraced_sites:added")
    variables = [
        layout.any_of(layout.variable("model", "Model", layout.ALL_MODELS, MODEL)),
        layout.any_of(layout.variable("reason", "Reason", with_reasons, REASON)),
    ]
    rows = [
        [shared.hazards(MODELS)],
        [shared.compilations(MODELS), *shared.coverage_stats(MODELS), _fallback_nodes()],
        [_errors(), *_learning()],
        [shared.newly_seen(MODELS, REASONS), shared.newly_seen_sites(MODELS, REASONS)],
        [measured.fallbacks(MODELS, REASONS), measured.models(MODELS)],
        [shared.outcomes(MODELS), *_graphs()],
        _fallback_tables(),
        [shared.sites(MODELS, REASONS)],
        [_lowest_coverage(), shared.failures(MODELS)],
    ]
    return layout.dashboard(links.FLEET, "24h", variables, rows)


def _fallback_nodes() -> Panel:
    return stat(
        "Nodes in PyTorch",
        "Summed over compilations, for the chosen reasons.",
        total("fallback_nodes", RANGE, MODELS, REASONS),
    )


def _errors() -> Panel:
    return stat(
        "Instrumentation errors",
        "Whichever models are chosen. Above zero, fallbacks may have gone unreported.",
        total("instrumentation_errors", RANGE, layout.CHOSEN_JOBS),
    )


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
            "The count starts with the first compilation in production.",
            f"clamp_min({left}, 0)",
        ),
    ]


def _graphs() -> list[Panel]:
    return [
        points(
            "Coverage",
            "The share of the nodes traced in each interval that ended up in an engine.",
            {shared.IN_TENSORRT: coverage(STEP, MODELS, offset=AHEAD)},
            SHARE,
        ),
        bars(
            "Fallback by reason",
            "Nodes left in PyTorch by the compilations of each interval.",
            REASON,
            total("fallback_nodes", STEP, MODELS, REASONS, by=REASON, offset=AHEAD),
        ),
    ]


def _fallback_tables() -> list[Panel]:
    by = f"{OPERATOR}, {REASON}, {KIND}"
    by_model = total("fallback_nodes", RANGE, MODELS, REASONS, by=f"{by}, {MODEL}")
    by_service = total("fallback_nodes", RANGE, MODELS, REASONS, by=f"{FALLBACK}, job")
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
            f"{FALLBACK}, job",
            Column("Nodes", f"topk(100, {by_service})"),
            links=shared.TO_MODEL | shared.TO_FALLBACK_TRACES,
        ),
    ]


def _lowest_coverage() -> Panel:
    return table(
        "Lowest coverage",
        "The 100 models with the smallest share of their traced nodes in TensorRT.",
        MODEL,
        Column(shared.IN_TENSORRT, f"bottomk(100, {coverage(RANGE, MODELS, by=MODEL)})", SHARE),
        links=shared.TO_MODEL,
        descending=False,
    )
