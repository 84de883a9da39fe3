"""The panels on the alerts themselves, from the series that Prometheus keeps of them."""

from collections.abc import Callable

from deploy.generate import groups, links, novelty
from deploy.generate.dashboards import tables
from deploy.generate.dashboards.panels import AGO, Panel, colours_from, stat
from deploy.generate.dashboards.tables import Figure, Label, table
from deploy.generate.dashboards.view import (
    BROKEN,
    DOUBTFUL,
    GOOD,
    PLAIN,
    QUIET,
    RANGE,
    View,
)
from deploy.generate.novelty_alerts import NEW_REASON
from deploy.generate.promql import (
    CAUSE,
    ERROR_TYPE,
    HAZARD_CAUSE,
    HOOK,
    MODEL,
    OWNED_MODEL,
    OWNERS,
    PHASE,
    REASON,
    WHOSE,
    joined,
    relabelled,
    select,
)
from deploy.generate.rules import TOPIC, Alert
from deploy.generate.settings import SILENT_AFTER

_ALERTS = groups.all_alerts()
_SEARCHES = [search._replace(alert=alert.name) for alert in _ALERTS for search in alert.traces]
_OURS = 'alertname=~"TorchTRT.+"'
_OF_A_MODEL = f'{MODEL}!=""'

_DASHBOARD, _RANK = "row_dashboard", "row_rank"
_STATE = Label(
    "State", "row_state", 80, texts={"firing": ("firing", BROKEN), "resolved": ("resolved", QUIET)}
)
_MODEL = Label("Model", MODEL, 265, links.to_alerting_model(links.cell(_DASHBOARD)))
_OWNERS = Label("Owner", "row_owners", 160)
_DETAIL = Label("Detail", "row_detail")
_WORST_FIRST = (_RANK, "alertname", MODEL, _DETAIL.name)


def models(view: View) -> Panel:
    return stat(
        "Models with alerts",
        "At the end of the time range. The table below names them.",
        view,
        f"count(group by ({OWNED_MODEL}) ({_of_models(view)}))",
    ).thresholds(colours_from({1: BROKEN}))


def firing(view: View) -> Panel:
    """What is wrong now, and whose it is."""
    of_no_model = began(f'{MODEL}=""', f'alertname!="{NEW_REASON}"')
    silent = f"No alert is firing, but no job has reported for {SILENT_AFTER}"
    learning = "No alert is firing, but the new-fallback alerts are still learning"
    return table(
        "Firing alerts",
        "At the end of the time range, the worst first. Click a model for the figures behind its "
        "alert. Alerts about the telemetry itself are shown whatever is chosen, and silences in "
        "Alertmanager hide none.",
        view,
        _columns(view, _colour),
        _since(f"{_of_models(view)} or {of_no_model}"),
        traces=_SEARCHES,
        order=_WORST_FIRST,
        doubts=[(silent, view.silent_for(SILENT_AFTER)), (learning, novelty.LEARNING)],
        otherwise="No alert is firing for what is chosen above",
        otherwise_colour=GOOD,
    )


def history(view: View, *matchers: str) -> Panel:
    """An alert lasts an hour, and its link may be opened much later."""
    chosen = (view.chosen, *matchers)
    states = {"firing": began(*chosen), "resolved": began(*chosen, window=RANGE)}
    now, ever = (relabelled(alerts, _STATE.name, state) for state, alerts in states.items())
    return table(
        "Alerts",
        "Those that fired in the time range, with the traces behind each.",
        view,
        [_STATE, *_columns(view, lambda alert: PLAIN)],
        _since(f"{now} or ignoring ({_STATE.name}) {ever}"),
        traces=_SEARCHES,
        order=(_STATE.name, *_WORST_FIRST),
        otherwise="No alert fired",
    )


def _columns(view: View, colour: Callable[[Alert], str]) -> list[Label]:
    problems = {alert.name: (alert.problem, colour(alert)) for alert in _ALERTS}
    problem = Label("Problem", "alertname", 185, texts=problems)
    whose = tables.SERVICE if view.is_one_model else _MODEL
    return [problem, whose, _OWNERS, _DETAIL, tables.TRACES]


def began(*matchers: str, window: str = "") -> str:
    """The second at which each alert last became active."""
    chosen = (_OURS, *matchers)
    series = select("ALERTS_FOR_STATE", *chosen), select("ALERTS", 'alertstate="firing"', *chosen)
    since, fired = (f"last_over_time({each}[{window}])" if window else each for each in series)
    return f"(1 * {since} and ignoring (alertstate) {fired})"


def _of_models(view: View) -> str:
    """A new reason's alert has no owner, so it is shown once for each case that has the reason."""
    case = f"{novelty.CASE}, {WHOSE}"
    cases = f"last_over_time({select(novelty.NEWS, view.chosen, view.reason)}[2h])"
    reasons = began(f'alertname="{NEW_REASON}"')
    return (
        f"(group by ({case}) ({cases}) * on ({REASON}) group_left (alertname) {reasons}"
        f" or on ({case}) {began(view.chosen, view.reason, _OF_A_MODEL)})"
    )


def _with_detail(rows: str) -> str:
    """An alert has at most one of these labels, after its reason if it has one."""
    phrases = {REASON: "$1: ", PHASE: "in the phase $1", HOOK: "the hook $1"}
    for label, phrase in phrases.items():
        rows = relabelled(rows, f"row_{label}", phrase, label, "(.+)")
    labels = (
        REASON,
        tables.OPERATOR.name,
        CAUSE,
        HAZARD_CAUSE,
        ERROR_TYPE,
        PHASE,
        HOOK,
        "exporter",
    )
    pieces = (f"row_{label}" if label in phrases else label for label in labels)
    rows = joined(tables.short_operator(rows), _DETAIL.name, "", pieces)
    return relabelled(rows, _DETAIL.name, "$1", _DETAIL.name, "(.*): ")


def _with_owners(rows: str) -> str:
    """Those that are set, or else the job."""
    rows = relabelled(joined(rows, "row_all", ", ", OWNERS), _OWNERS.name, "$1", "job", "(.*)")
    for _ in OWNERS[2:]:
        rows = relabelled(rows, "row_all", "$1, $2", "row_all", "(.*), , (.*)")
    return relabelled(rows, _OWNERS.name, "$1", "row_all", "[, ]*([^, ].*?)[, ]*")


def _since(alerts: str) -> Figure:
    """When each began, with the labels that its row needs."""
    rows = _with_owners(_with_detail(f"({alerts}) * 1000"))
    rows = relabelled(rows, _DASHBOARD, links.MODEL)
    rows = relabelled(rows, _DASHBOARD, links.COMPILE_TIME, TOPIC, "compile-time")
    for rank in sorted({_rank(alert) for alert in _ALERTS}):
        names = "|".join(alert.name for alert in _ALERTS if _rank(alert) == rank)
        rows = relabelled(rows, _RANK, str(rank), "alertname", names)
    return Figure("Began", rows, AGO)


def _rank(alert: Alert) -> int:
    return 2 * ("critical", "warning", "info").index(alert.severity) + (not alert.is_broken)


def _colour(alert: Alert) -> str:
    return BROKEN if alert.is_broken else DOUBTFUL if alert.severity == "warning" else PLAIN
