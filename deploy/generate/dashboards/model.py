"""Model: what happened in its latest compile, and with which version that began."""

from collections.abc import Iterator

from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.generate import links, searches, settings
from deploy.generate.alerts import VANISHED
from deploy.generate.dashboards import alerting, layout, measured, shared, tables
from deploy.generate.dashboards.panels import (
    AGO,
    AHEAD,
    POINTS,
    SECONDS,
    SHARE,
    STEP,
    Panel,
    colours_from,
    points,
    stat,
    state,
)
from deploy.generate.dashboards.tables import Figure, Label, table
from deploy.generate.dashboards.view import BROKEN, DOUBTFUL, ONE_MODEL, PLAIN, RANGE
from deploy.generate.promql import (
    FALLBACK,
    KIND,
    MODEL,
    MODEL_VERSION,
    OPERATOR,
    PLACEMENT,
    REASON,
    SUCCEEDED,
    TENSORRT_VERSION,
    TORCH_TENSORRT_VERSION,
    VERSIONS,
    WHOSE,
    any_of,
    coverage,
    mean_seconds,
    total,
)
from deploy.generate.settings import RECENT

THIS_MODEL = ONE_MODEL.chosen
_HOUR = 3600
_LATEST = f"in the {RECENT} up to its last successful compile"
_VERSIONS = [
    Label("Model version", MODEL_VERSION, 120),
    Label("Torch-TensorRT", TORCH_TENSORRT_VERSION, 125),
    Label("TensorRT", TENSORRT_VERSION, 100),
]


def build() -> Dashboard:
    # A link that names a service and no model then opens one of that service's models.
    models = any_of(*layout.OF_ANY_MODEL, matchers=['job=~"$service"'])
    variables = [layout.variable("model", "Model", models, MODEL)]
    rows = [
        [
            *_latest_compile(),
            shared.hazard_count(ONE_MODEL),
            *_coverage(),
            measured.speedup(ONE_MODEL),
        ],
        [alerting.history(ONE_MODEL).height(6)],
        [shared.hazards(ONE_MODEL).height(4), shared.failures(ONE_MODEL)],
        [_coverage_graph(), _versions()],
        [shared.newly_seen(ONE_MODEL)],
        [shared.sites(ONE_MODEL)],
        [_differences()],
        [measured.fallbacks(ONE_MODEL).height(6)],
        [_fallbacks()],
    ]
    history = [
        [shared.compilations(ONE_MODEL), *_size(), shared.site_count(ONE_MODEL)],
        [shared.outcomes(ONE_MODEL)],
        [measured.models(ONE_MODEL).height(4)],
    ]
    folded = {"Totals and profiles": history}
    return layout.dashboard(links.MODEL, "7d", variables, rows, folded)


def _each_minute(ledger: str, *matchers: str, by: str = WHOSE, window: str = "1m") -> str:
    """For a subquery, which stops at the last whole minute. So each minute looks ahead."""
    return total(ledger, window, THIS_MODEL, *matchers, by=by, offset="-1m")


def _moment(which: str, ledger: str, *matchers: str, by: str = WHOSE) -> str:
    """The first ("min") or last ("max") minute of the range in which the ledger counted."""
    return f"{which}_over_time(timestamp({_each_minute(ledger, *matchers, by=by)})[{RANGE}:1m])"


def _latest(ledger: str, *matchers: str) -> str:
    """Each owner's total over the RECENT up to its last graph, which is what alerts judge."""
    built = _each_minute("graph_nodes")
    counted = _each_minute(ledger, *matchers, window=RECENT)
    return f"last_over_time((({counted} or 0 * {built}) and {built})[{RANGE}:1m])"


def _last_failure_and_success() -> Iterator[str]:
    return (_moment("max", "compilations", kind) for kind in (shared.FAILED, SUCCEEDED))


def _latest_compile() -> list[Panel]:
    failure, success = _last_failure_and_success()
    vanishings = alerting.began(THIS_MODEL, f'alertname="{VANISHED}"', window=RANGE)
    vanished = f"max by ({WHOSE}) ({vanishings})"
    return [
        state(
            "Latest compile",
            "Under torch.compile each graph is a compile, so a failure in the hour before the "
            "last one is shown too. Of several services or owners, this is the worst.",
            ONE_MODEL,
            {
                ("Failed", BROKEN): f"{failure} unless {failure} < {success}",
                ("Vanished", BROKEN): f"{vanished} unless {vanished} < {success}",
                ("Finished after a failure", DOUBTFUL): f"{success} - {failure} < {_HOUR}",
                ("Finished", PLAIN): success,
                ("Nothing was traced", DOUBTFUL): total("untraced_sites", RANGE, THIS_MODEL),
            },
            otherwise="None has ended",
        ),
        stat(
            "Last success",
            "When the last compile that did not fail was counted.",
            ONE_MODEL,
            f"max({success}) * 1000",
            AGO,
            otherwise="None in this range",
        ),
    ]


def _coverage() -> list[Panel]:
    in_tensorrt = f'{PLACEMENT}="tensorrt"'
    part, whole = _latest("graph_nodes", in_tensorrt), _latest("graph_nodes")
    all_parts, all_wholes = (
        total("graph_nodes", RANGE, THIS_MODEL, *matchers, by=WHOSE)
        for matchers in ([in_tensorrt], [])
    )
    # Beside a compile that failed, the figure of an earlier one would read as health.
    failure, success = _last_failure_and_success()
    latest = f"({part} / {whole} unless {failure} - {success} >= {_HOUR})"
    before = f"({all_parts} - {part} or 0 * {whole}) / ({all_wholes} - {whole} > 0)"
    dropped = colours_from({-100 * settings.COVERAGE_DROP: PLAIN}, below=DOUBTFUL)
    return [
        stat(
            "Latest coverage",
            f"The share of traced nodes in TensorRT, {_LATEST}. Untraced code has no nodes. Of "
            "several services or owners, this is the lowest.",
            ONE_MODEL,
            f"min({latest})",
            SHARE,
            otherwise="Nothing was built",
        ),
        stat(
            "Change in coverage",
            "Against all the earlier compiles in the time range, in percentage points.",
            ONE_MODEL,
            f"100 * min({latest} - {before})",
            POINTS,
            otherwise="Nothing to compare",
        ).thresholds(dropped),
    ]


def _size() -> list[Panel]:
    graphs = _latest("compilations", SUCCEEDED)
    return [
        stat(
            "Engines in a graph",
            f"The rounded mean, {_LATEST}. Each fallback in the middle of a graph adds one.",
            ONE_MODEL,
            f"round(max({_latest('engines')} / ({graphs} > 0)))",
            otherwise=shared.NO_BUILD,
        ),
        stat(
            "Mean compile time",
            "Without dry runs and failures.",
            ONE_MODEL,
            mean_seconds(RANGE, THIS_MODEL),
            SECONDS,
            otherwise=shared.NO_BUILD,
        ),
    ]


def _seen(heading: str, which: str, ledger: str, by: str) -> Figure:
    return Figure(heading, f"{_moment(which, ledger, by=by)} * 1000", AGO)


def _versions() -> Panel:
    return table(
        "Versions",
        "Each combination of model and compiler that was compiled in the time range, and the "
        "share of its traced nodes in TensorRT.",
        ONE_MODEL,
        [each._replace(width=None) for each in _VERSIONS],
        _seen("Last compiled", "max", "version_nodes", VERSIONS),
        Figure("Coverage", coverage(RANGE, THIS_MODEL, by=VERSIONS, ledger="version_nodes"), SHARE),
        otherwise=shared.NO_BUILD,
    )


def _differences() -> Panel:
    by = f"{FALLBACK}, {VERSIONS}"
    samples = f"max_over_time(torchtrt:fallback:by_version{{{THIS_MODEL}}}[{RANGE}])"
    seen = f"group by ({by}, job) ({samples})"
    versions = f"scalar(count({total('version_nodes', RANGE, THIS_MODEL, by=VERSIONS)}))"
    partial = f"count by ({OPERATOR}, {REASON}) (group by ({by}) ({samples})) < {versions}"
    differing = f"({seen} and on ({OPERATOR}, {REASON}) {partial})"
    last = _moment("max", "version_nodes", by=VERSIONS)
    return table(
        "Fallbacks that differ between versions",
        "Each row falls back in this combination of versions, and not in some other. Click an "
        "operator for its traces.",
        ONE_MODEL,
        [tables.OPERATOR.to_traces(), tables.REASON, *_VERSIONS, tables.SERVICE],
        Figure("Last compiled", f"{differing} * on ({VERSIONS}) group_left () {last} * 1000", AGO),
        traces=searches.FALLBACKS,
        otherwise="No fallback differs between the versions in this range",
    ).height(6)


def _coverage_graph() -> Panel:
    shares = coverage(STEP, THIS_MODEL, offset=AHEAD)
    return points(
        "Coverage",
        "The share of the nodes traced in each interval that ended up in an engine.",
        ONE_MODEL,
        {"Traced nodes in TensorRT": shares},
        SHARE,
        anything=total("graph_nodes", RANGE, THIS_MODEL),
        otherwise=shared.NO_BUILD,
        colours={"Traced nodes in TensorRT": "blue"},
    ).max(1)


def _fallbacks() -> Panel:
    by = f"{FALLBACK}, {KIND}, job"
    return table(
        "Fallbacks",
        "Everything that fell back in the time range. Click an operator for its traces.",
        ONE_MODEL,
        [tables.SERVICE, tables.OPERATOR.to_traces(), tables.REASON, Label("Kind", KIND, 110)],
        Figure("Nodes", total("fallback_nodes", RANGE, THIS_MODEL, by=by)),
        _seen("First", "min", "fallback_nodes", by),
        _seen("Last", "max", "fallback_nodes", by),
        traces=searches.FALLBACKS,
        otherwise="No traced operator fell back",
    )
