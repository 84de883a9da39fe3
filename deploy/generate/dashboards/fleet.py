"""Fleet: is anything wrong, and whose is it?"""

from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.generate import links, novelty, searches, settings
from deploy.generate.dashboards import alerting, layout, measured, shared, tables
from deploy.generate.dashboards.panels import SECONDS, SHARE, Panel, colours_from, stat, state
from deploy.generate.dashboards.tables import JOB_AND_OWNER, Figure, Label, table
from deploy.generate.dashboards.view import (
    BROKEN,
    DOUBTFUL,
    FLEET,
    GOOD,
    HOOK_FAILED,
    NO_PIPELINE,
    RANGE,
    RULES_MISSING,
    SILENCE_COLOURS,
)
from deploy.generate.promql import (
    FALLBACK,
    KIND,
    MODEL,
    OPERATOR,
    REASON,
    SLOW_CAUSE,
    any_of,
    coverage,
    total,
)

CHOSEN = FLEET.chosen
_NO_FALLBACK = "No traced operator fell back"


def build() -> Dashboard:
    with_reasons = any_of("torchtrt:fallback_nodes:added", "torchtrt:untraced_sites:added")
    variables = [
        layout.any_of(layout.variable("model", "Model", layout.ALL_MODELS, MODEL)),
        layout.any_of(layout.variable("reason", "Reason", with_reasons, REASON)),
    ]
    tiles = [alerting.models(FLEET), shared.hazard_count(FLEET), _failed()]
    rows = [
        [*tiles, shared.compilations(FLEET), _telemetry(), _learning()],
        [alerting.firing(FLEET).height(13)],
        [shared.hazards(FLEET), shared.failures(FLEET)],
        [shared.unfinished(FLEET).height(6), _slow_causes()],
        [shared.newly_seen(FLEET)],
        [shared.outcomes(FLEET), _lowest_coverage()],
    ]
    in_pytorch = [
        [_coverage(), _fallback_nodes(), shared.site_count(FLEET)],
        [measured.fallbacks(FLEET)],
        [_by_operator()],
        [_by_model()],
        [shared.sites(FLEET)],
        [measured.models(FLEET)],
    ]
    folded = {"What runs in PyTorch, and what it costs": in_pytorch}
    return layout.dashboard(links.FLEET, "24h", variables, rows, folded)


def _failed() -> Panel:
    return stat(
        "Failed compiles",
        "In the time range, including killed ones and errors that torch.compile kept to itself.",
        FLEET,
        total("compilations", RANGE, CHOSEN, shared.FAILED),
    ).thresholds(colours_from({1: BROKEN}))


def _telemetry() -> Panel:
    texts = {NO_PIPELINE: ("Pipeline down", BROKEN), HOOK_FAILED: ("Hooks failed", BROKEN)}
    states = {
        texts.get(text, (text, SILENCE_COLOURS[text])): holds
        for text, holds in FLEET.silences.items()
    }
    states[f"Silent for {settings.SILENT_AFTER}", DOUBTFUL] = FLEET.silent_for(
        settings.SILENT_AFTER
    )
    states["Reporting", GOOD] = "vector(1)"
    return state(
        "Telemetry",
        "Whether this dashboard can be believed. If a hook failed in the time range, fallbacks "
        "and hazards may have gone unreported: run `trt-otel doctor` in that job's environment.",
        FLEET,
        states,
        otherwise="Not known",
    )


def _learning() -> Panel:
    left = f"({settings.LEARNING_HOURS} - {novelty.HOURS_WATCHED}) * (1 - {novelty.ARMED})"
    hours = range(1, settings.LEARNING_HOURS + 1)
    return stat(
        "New-fallback alerts",
        "While they are learning, whatever falls back is taken as known and raises no alert. The "
        "hours count from the first compilation in production.",
        FLEET,
        f"clamp_min({left}, 0) unless on () {RULES_MISSING}",
        otherwise="Not known",
        texts={0: ("Armed", GOOD)} | {n: (f"Learning, {n} h left", DOUBTFUL) for n in hours},
    )


def _slow_causes() -> Panel:
    by_model = total("slow_cause_seconds", RANGE, CHOSEN, by=f"{SLOW_CAUSE}, {MODEL}, job")
    return table(
        "Costliest slow causes",
        "Compile time that a change could save. Click a cause for the dashboard that names the "
        "models.",
        FLEET,
        [Label("Cause", SLOW_CAUSE, link=links.between(links.COMPILE_TIME))],
        Figure("Time lost", f"sum by ({SLOW_CAUSE}) ({by_model})", SECONDS),
        Figure("Models", f"count by ({SLOW_CAUSE}) ({by_model})"),
        otherwise="No slow cause was found",
    )


def _lowest_coverage() -> Panel:
    shares = coverage(RANGE, CHOSEN, by=f"{MODEL}, {JOB_AND_OWNER}")
    return table(
        "Lowest coverage",
        "The 100 models with the smallest share of their traced nodes in TensorRT, over all their "
        "compiles in the time range.",
        FLEET,
        tables.whose(FLEET),
        Figure("Traced nodes in TensorRT", f"bottomk(100, {shares})", SHARE),
        order="ascending",
        otherwise=shared.NO_BUILD,
    )


def _coverage() -> Panel:
    return stat(
        "Traced nodes in TensorRT",
        "The share of compiled nodes that ended up in an engine. Untraced code has no nodes.",
        FLEET,
        coverage(RANGE, CHOSEN),
        SHARE,
        otherwise=shared.NO_BUILD,
    )


def _fallback_nodes() -> Panel:
    return stat(
        "Nodes in PyTorch",
        "Summed over compilations, for the chosen reasons.",
        FLEET,
        total("fallback_nodes", RANGE, CHOSEN, FLEET.reason),
    )


def _by_operator() -> Panel:
    by = f"{OPERATOR}, {REASON}, {KIND}"
    by_model = total("fallback_nodes", RANGE, CHOSEN, FLEET.reason, by=f"{by}, {MODEL}")
    return table(
        "Fallback by operator",
        "What one converter or decomposition would mend, and in how many models.",
        FLEET,
        [tables.OPERATOR, tables.REASON, Label("Kind", KIND, 110)],
        Figure("Nodes", total("fallback_nodes", RANGE, CHOSEN, FLEET.reason, by=by)),
        Figure("Models", f"count by ({by}) ({by_model})"),
        otherwise=_NO_FALLBACK,
    )


def _by_model() -> Panel:
    nodes = total("fallback_nodes", RANGE, CHOSEN, FLEET.reason, by=f"{FALLBACK}, {JOB_AND_OWNER}")
    return table(
        "Fallback by model",
        "The 100 largest. Click an operator for its traces.",
        FLEET,
        [*tables.whose(FLEET), tables.OPERATOR.to_traces(), tables.REASON],
        Figure("Nodes", f"topk(100, {nodes})"),
        traces=searches.FALLBACKS,
        otherwise=_NO_FALLBACK,
    )
