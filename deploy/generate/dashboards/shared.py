"""Panels that stand on more than one dashboard."""

from deploy.generate import novelty, profiles, searches
from deploy.generate.dashboards import tables
from deploy.generate.dashboards.panels import (
    AGO,
    AHEAD,
    COUNT,
    SECONDS,
    STEP,
    Panel,
    as_bars,
    colours_from,
    points,
    stat,
)
from deploy.generate.dashboards.tables import JOB_AND_OWNER, Figure, Label, table
from deploy.generate.dashboards.view import BROKEN, DOUBTFUL, PLAIN, RANGE, View
from deploy.generate.promql import (
    CAUSE,
    ERROR_TYPE,
    HAZARD,
    HAZARD_CAUSE,
    MODEL,
    OUTCOME,
    PHASE,
    SITE,
    last_elapsed,
    relabelled,
    running,
    select,
    total,
    vanished,
)
from deploy.generate.runs import LEDGER_RUNS, RUN
from deploy.generate.settings import RECENT, VANISHED_AFTER

FAILED = f'{OUTCOME}="failed"'
NO_BUILD = "No compile succeeded"
# None is green: a compile with no fallback may still have changed the answer.
_OUTCOME_COLOURS = {"full": "blue", "partial": "purple", "none": DOUBTFUL, "failed": BROKEN}
_UNTRACED = "Graph breaks, and other code that torch.compile kept from the compiler."


def compilations(view: View) -> Panel:
    return stat(
        "Compilations",
        "Finished in the time range. Under torch.compile, each graph is one.",
        view,
        total("compilations", RANGE, view.chosen),
    )


def hazard_count(view: View) -> Panel:
    return stat(
        "Hazards found",
        "How often a compile changed what a model computes, in the time range. Only known kinds "
        "of change are looked for, so 0 does not prove that the answers are right.",
        view,
        total("hazards", RANGE, view.chosen),
    ).thresholds(colours_from({1: BROKEN}))


def site_count(view: View) -> Panel:
    return stat(
        "Untraced sites",
        f"{_UNTRACED} Each line counts once in each process.",
        view,
        total("untraced_sites", RANGE, view.chosen),
    )


def outcomes(view: View) -> Panel:
    counts = total("compilations", STEP, view.chosen, by=OUTCOME, offset=AHEAD)
    graph = points(
        "Outcomes",
        "Of each graph, and not of a whole model. full: no fallback. partial: engines and "
        "fallback. none: no engine. No outcome says that the answer is right.",
        view,
        {"{{" + OUTCOME + "}}": counts},
        COUNT,
        anything=total("compilations", RANGE, view.chosen),
        otherwise="No compile finished",
        colours=_OUTCOME_COLOURS,
    )
    return as_bars(graph).decimals(0)


def hazards(view: View) -> Panel:
    return table(
        "Hazards",
        "The compile changed what these models compute, whatever their outcome is. Click a "
        "hazard for its traces, which have the line and the remedy.",
        view,
        [*tables.whose(view), _fact("Hazard", HAZARD_CAUSE, view)],
        Figure("Times", total("hazards", RANGE, view.chosen, by=f"{HAZARD}, {JOB_AND_OWNER}")),
        traces=[searches.HAZARDS],
        otherwise="No hazard was found",
    ).height(5)


def failures(view: View) -> Panel:
    by = f"{MODEL}, {ERROR_TYPE}, {JOB_AND_OWNER}"
    return table(
        "Failures",
        "Including errors that torch.compile kept to itself. Click an error for its traces.",
        view,
        [*tables.whose(view), _fact("Error", ERROR_TYPE, view)],
        Figure("Times", total("compilations", RANGE, view.chosen, FAILED, by=by)),
        traces=[searches.FAILURES],
        otherwise="No compile failed",
    ).height(5)


def _fact(heading: str, name: str, view: View) -> Label:
    return Label(heading, name, None if view.is_one_model else 180).to_traces()


def newly_seen(view: View) -> Panel:
    by = f"{novelty.CASE}, {JOB_AND_OWNER}"
    first_seen, cost = (
        f"max by ({by}) (last_over_time({select(series, view.chosen, view.reason)}[{RANGE}]))"
        for series in (novelty.NEWS, profiles.FALLBACK_GPU_TIME)
    )
    new = f"{first_seen} * 1000 >= $__from"
    return table(
        "Newly seen",
        "Fallbacks and untraced code that production first had in the time range. The GPU time "
        "is known if the model has been profiled since. Click an operator or a cause for its "
        "traces, which have the file and the line.",
        view,
        [*tables.whose(view), tables.SUBJECT.to_traces(), tables.REASON],
        Figure("First seen", new, AGO),
        Figure("GPU time", f"{cost} and {new}", SECONDS),
        traces=searches.FALLBACKS,
        doubts=[("Nothing counts as new while the rules are learning", novelty.LEARNING)],
        otherwise="Nothing new fell back",
    ).height(6)


def sites(view: View) -> Panel:
    counts = total("untraced_sites", RANGE, view.chosen, view.reason, by=f"{SITE}, {JOB_AND_OWNER}")
    return table(
        "Untraced code",
        f"{_UNTRACED} The 100 commonest. Click a cause for its traces, which have the line.",
        view,
        [*tables.whose(view), Label("Cause", CAUSE).to_traces(), tables.REASON.to_traces()],
        Figure("Sites", f"topk(100, {counts})"),
        traces=searches.FALLBACKS,
        otherwise="No untraced code was reported",
    ).height(5)


def unfinished(view: View) -> Panel:
    by, state = f"{MODEL}, {PHASE}, job, instance", "row_state"
    last, long_ago = (last_elapsed(view.model, ago=ago) for ago in ("", RECENT))
    states = {
        ("vanished", BROKEN): vanished(view.model),
        ("running", PLAIN): running(view.model),
        ("silent", DOUBTFUL): f"({last} > 0 unless {last} == {long_ago})",
    }
    chosen = f"on ({RUN}) {select(LEDGER_RUNS.series, view.chosen)}"
    rows = (
        relabelled(f"max by ({by}) ({elapsed} and {chosen})", state, name)
        for (name, _), elapsed in states.items()
    )
    colours = {name: (name, colour) for name, colour in states}
    return table(
        "Running or vanished",
        "A compile joins this list within two minutes. One that stops reporting without ending is "
        f"silent, and after {VANISHED_AFTER} it has vanished. Click its phase for its trace, which "
        "has the phases that it finished.",
        view,
        [
            tables.MODEL,
            Label("State", state, 85, texts=colours),
            Label("Phase", PHASE, 100).to_traces(),
        ],
        Figure("Elapsed", f" or on ({by}) ".join(rows), SECONDS),
        traces=[searches.UNFINISHED],
        otherwise=f"None is running, and none vanished in the last {RECENT}",
    ).height(5)
