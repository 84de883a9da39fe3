"""Model: its history, and what changed with which version of the model or the compiler."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.generate import links
from deploy.generate.dashboards import layout, measured, shared
from deploy.generate.dashboards.panels import (
    AHEAD,
    RANGE,
    SECONDS,
    SHARE,
    STEP,
    TIME,
    Column,
    Panel,
    points,
    stat,
    table,
)
from deploy.generate.promql import (
    FALLBACK,
    KIND,
    MODEL,
    MODEL_VERSION,
    OPERATOR,
    REASON,
    TENSORRT_VERSION,
    TORCH_TENSORRT_VERSION,
    VERSIONS,
    coverage,
    mean_seconds,
    total,
)

THIS_MODEL = f'{MODEL}="$model", {layout.CHOSEN_JOBS}'


def build() -> Dashboard:
    variables = [layout.variable("model", "Model", layout.ALL_MODELS, MODEL)]
    rows = [
        [shared.hazards(THIS_MODEL)],
        [shared.compilations(THIS_MODEL), *shared.coverage_stats(THIS_MODEL)],
        [shared.newly_seen(THIS_MODEL), shared.newly_seen_sites(THIS_MODEL)],
        [measured.fallbacks(THIS_MODEL), measured.models(THIS_MODEL)],
        [shared.failures(THIS_MODEL), shared.sites(THIS_MODEL)],
        [_versions(), _differences()],
        _totals(),
        [shared.outcomes(THIS_MODEL), *_history()],
        [_fallbacks()],
    ]
    return layout.dashboard(links.MODEL, "7d", variables, rows)


def _totals() -> list[Panel]:
    engines, compilations = (total(name, RANGE, THIS_MODEL) for name in ("engines", "compilations"))
    return [
        stat(
            "Engines per compilation",
            "Each fallback in the middle of a graph adds one.",
            f"{engines} / {compilations}",
        ),
        stat(
            "Mean compile time",
            "Without dry runs and failures.",
            mean_seconds(RANGE, THIS_MODEL),
            SECONDS,
        ),
    ]


def _seen(ledger: str, by: str) -> list[Column]:
    """The first and the last minute of the range in which the ledger counted something."""
    # A subquery stops at the last whole minute, so each minute looks ahead.
    minutes = f"timestamp({total(ledger, '1m', THIS_MODEL, by=by, offset='-1m')})[{RANGE}:1m]"
    return [
        Column("Last", f"max_over_time({minutes}) * 1000", TIME),
        Column("First", f"min_over_time({minutes}) * 1000", TIME),
    ]


def _versions() -> Panel:
    return table(
        "Versions",
        "Each combination of model and compiler that was compiled in the time range.",
        VERSIONS,
        *_seen("version_nodes", VERSIONS),
        Column(
            shared.IN_TENSORRT,
            coverage(RANGE, THIS_MODEL, by=VERSIONS, ledger="version_nodes"),
            SHARE,
        ),
    )


def _differences() -> Panel:
    by = f"{FALLBACK}, {VERSIONS}"
    samples = f"max_over_time(torchtrt:fallback:by_version{{{THIS_MODEL}}}[{RANGE}])"
    seen = f"group by ({by}, job) ({samples})"
    versions = f"scalar(count({total('version_nodes', RANGE, THIS_MODEL, by=VERSIONS)}))"
    partial = f"count by ({OPERATOR}, {REASON}) (group by ({by}) ({samples})) < {versions}"
    return table(
        "Fallbacks that differ between versions",
        "Each row falls back in this combination of versions, and not in some other.",
        f"{by}, job",
        Column("Versions with it", f"{seen} * on ({OPERATOR}, {REASON}) group_left () ({partial})"),
        links=shared.TO_FALLBACK_TRACES,
        descending=False,
    )


def _history() -> list[Panel]:
    names = (MODEL_VERSION, TORCH_TENSORRT_VERSION, TENSORRT_VERSION)
    legend = "{} Torch-TensorRT {}, TensorRT {}".format(*("{{" + name + "}}" for name in names))
    return [
        points(
            "Coverage by version",
            "The share of traced nodes in TensorRT, by the version of the model and the compiler.",
            {legend: coverage(STEP, THIS_MODEL, by=VERSIONS, offset=AHEAD, ledger="version_nodes")},
            SHARE,
        ),
        points(
            "Compile time",
            "The mean of each interval, without dry runs and failures.",
            {"Mean": mean_seconds(STEP, THIS_MODEL, offset=AHEAD)},
            SECONDS,
        ),
    ]


def _fallbacks() -> Panel:
    by = f"{FALLBACK}, {KIND}, job"
    return table(
        "Fallbacks",
        "Everything that fell back in the time range. Click an operator for its traces.",
        by,
        Column("Nodes", total("fallback_nodes", RANGE, THIS_MODEL, by=by)),
        *_seen("fallback_nodes", by),
        links=shared.TO_FALLBACK_TRACES,
    )
