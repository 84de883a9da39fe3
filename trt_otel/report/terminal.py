"""The report as text."""

from collections.abc import Iterable, Sequence
from typing import TextIO

from trt_otel.records import Compilation, Event, Fallback, UntracedSite, findings
from trt_otel.records.findings import Finding
from trt_otel.records.model import ModelRun
from trt_otel.report import (
    attention,
    facts,
    overview,
    profile_text,
    profile_wording,
    units,
    wording,
)
from trt_otel.report.console import Part, Printer
from trt_otel.storage.recording import Recording

OUTCOME_STYLES = {"full": "green", "partial": "yellow", "none": "red", "failed": "bold red"}

DETAILED = 50  # Models, and compilations.

_SHORT_MODELS = 3
_SHORT_FINDINGS = 5  # Of sites, and as many of fallbacks.
_SHORT_FAILURES = 3
_SHORT_LINES = 4
_SHORT_NAMES = 3
_WIDTH = 11  # Of the labels.


def print_short(recorded: Recording | Iterable[Event], file: TextIO) -> None:
    """What stays in PyTorch, why, where and what to do, for the few models that need it most."""
    printer = Printer(file)
    if not isinstance(recorded, Recording):
        recorded = Recording(ModelRun.by_model(recorded))
    report = overview.of(recorded, 1)
    models = report.models
    if not models:
        printer.line("No Torch-TensorRT compilation was recorded.")
    for model in models[:_SHORT_MODELS]:
        printer.line()
        _model(printer, model, short=True)
        _notes(printer, report.other_runs(model))
    if rest := models[_SHORT_MODELS:]:
        affected = sum(
            bool(attention.concern(model).why or report.failed_runs(model)) for model in rest
        )
        printer.line()
        more = units.count(len(rest), "more model")
        printer.line(f"And {more}, {affected:,} of them in need of attention: `trt-otel report`.")
    _notes(printer, report.notes)


def write(recording: Recording, file: TextIO) -> None:
    """The latest run of each model, and then each graph."""
    printer = Printer(file)
    report = overview.of(recording, DETAILED)
    for index, model in enumerate(report.models[:DETAILED]):
        if index:
            printer.line()
        _model(printer, model)
    if report.is_one_graph:
        printer.line()
        _particulars(printer, report.detailed[0], {}, _phase_table(report.models[0]))
    elif report.detailed:
        _graphs(printer, report)
    if len(recording.runs) > 1:
        _table(printer, report)
    cut = f"The first {DETAILED} models are shown in full." * (len(report.models) > DETAILED)
    _notes(printer, [note for note in (cut, report.scope, *report.notes) if note])


def _model(printer: Printer, run: ModelRun, *, short: bool = False) -> None:
    _heading(printer, run)
    printer.line(wording.result(run), indent=2)
    _failures(printer, run, short)
    if run.profile:
        printer.line()
        printer.line((f"From a {profile_wording.scope(run.profile)}", "bold"), indent=2)
        limit, causes = _SHORT_FINDINGS if short else None, findings.unexplained(run)
        profile_text.show(printer, run.profile, indent=2, limit=limit, causes=causes)
    _findings(printer, findings.of(run), short)
    _notes(printer, wording.notes(run))
    if run.saves:
        printer.line()
        printer.facts({"saved": "\n".join(map(wording.saved, run.saves))}, 2, _WIDTH)
    if not run.compilations and not short and (trace := run.events[0].trace_id):
        printer.line()
        printer.facts({"trace": trace}, 2, _WIDTH)


def _heading(printer: Printer, run: ModelRun) -> None:
    count = wording.graph_count(run)
    graphs = f"{count:,} compilations in " if count > 1 else ""
    printer.line(
        (wording.title(run), "bold"),
        "  ",
        _outcome(run),
        (f"  {graphs}{wording.time(run)}" if run.compilations else "", "dim"),
        *((f"  [{mark}]", "magenta") for mark in wording.marks(run)),
    )


def _outcome(run: ModelRun) -> Part:
    return wording.outcome(run), OUTCOME_STYLES.get(wording.outcome(run), "dim")


def _failures(printer: Printer, run: ModelRun, short: bool) -> None:
    shown = run.failures[: _SHORT_FAILURES if short else None]
    for failure in shown:
        printer.line()
        printer.line((facts.failure_title(failure), "red"), indent=2)
        printer.facts(_cut(facts.of_failure(failure), short), 5, 10)
    if rest := len(run.failures) - len(shown):
        printer.line((f"And {units.count(rest, 'more failure')}.", "dim"), indent=2)


def _cut(texts: facts.Facts, short: bool) -> facts.Facts:
    cut = dict(texts)
    for label in (*facts.RAW, "detail") if short else ():
        if len(rows := texts.get(label, "").split("\n")) > _SHORT_LINES:
            cut[label] = "\n".join([*rows[:_SHORT_LINES], "..."])
    return cut


def _findings(printer: Printer, found: Sequence[Finding], short: bool) -> None:
    sites = [finding for finding in found if isinstance(finding.root, UntracedSite)]
    fallbacks = [finding for finding in found if finding.fallbacks]
    shown = [*sites[:_SHORT_FINDINGS], *fallbacks[:_SHORT_FINDINGS]] if short else found
    for rank, finding in enumerate(sorted(shown, key=lambda finding: finding.rank), 1):
        root = finding.root
        count = f" x{root.count}" if isinstance(root, Fallback) and not finding.is_wholesale else ""
        printer.line()
        printer.line(
            (facts.name(finding), "bold cyan"),
            f"{count}  ",
            (facts.reason(root), "yellow"),
            indent=2,
            label=f"{rank}. ",
        )
        texts = facts.of_finding(finding, _SHORT_NAMES if short else None)
        printer.facts(_cut(texts, short), 4 + len(str(rank)), 9 if "measured" in texts else 8)
    for noun, group in (("site", sites), ("fallback", fallbacks)) if short else ():
        if rest := group[_SHORT_FINDINGS:]:
            names = units.some(list(dict.fromkeys(map(facts.name, rest))), _SHORT_NAMES)
            printer.line()
            printer.line(
                (f"And {units.count(len(rest), f'more {noun}')}: ", "dim"), names, indent=2
            )


def _graphs(printer: Printer, report: overview.Overview) -> None:
    printer.line()
    printer.line(("Each graph, oldest first", "bold underline"))
    latest = {id(graph) for model in report.models[:DETAILED] for graph in model.compilations}
    told: facts.Facts = {}
    for graph in report.detailed:
        run = ModelRun(compilations=(graph,))
        printer.line()
        printer.line((wording.title(run), "bold"), f"  {wording.brief_origin(graph)}")
        marks = "".join(f" [{mark}]" for mark in wording.marks(run))
        printer.line(wording.graph_result(graph), marks, indent=2)
        if id(graph) not in latest:  # The others' are above.
            _failures(printer, run, short=True)
        if graph.outcome != "empty":
            printer.facts({"PyTorch": "\n".join(map(facts.brief, graph.fallbacks))}, 2, _WIDTH)
            time = f"{wording.time(run)}: {wording.times(run)}"
            told = _particulars(printer, graph, told, time)


def _particulars(printer: Printer, graph: Compilation, told: facts.Facts, time: str) -> facts.Facts:
    """Leaves out what is as it was `told` for the graph before, and returns all that holds now."""
    environment = wording.environment(graph)
    constant = ("versions", "GPU", "memory", "trace")
    news = {k: text for k, text in environment.items() if k not in constant or text != told.get(k)}
    own = {
        "from": f"{wording.origin(graph)}, {units.moment(graph.start_ns)}",
        "engines": "\n".join(wording.engines(graph)),
        "time": time,
    }
    printer.facts(own | news, 2, _WIDTH)
    return environment


def _phase_table(run: ModelRun) -> str:
    phases = wording.main_phases(run)
    whole = sum(phases.values())
    return "\n".join(
        f"{phase:15} {units.duration(seconds):>11} {seconds / whole:4.0%}"
        for phase, seconds in phases.items()
    )


def _table(printer: Printer, report: overview.Overview) -> None:
    """It comes last, where the eye lands in a terminal."""
    printer.line()
    printer.line(("By model, in its latest run", "bold underline"))
    rows = ([wording.title(m), _outcome(m), *report.figures(m)] for m in report.models)
    printer.table(overview.HEADERS, rows, left=2)
    if report.has_partial_figures:
        printer.line((overview.TRACED_ONLY, "dim"))


def _notes(printer: Printer, notes: Sequence[str]) -> None:
    if notes:
        printer.line()
    for note in notes:
        printer.line(note, indent=2, label=("!  ", "yellow"))
