"""The report as text."""

from collections.abc import Iterable, Sequence
from typing import TextIO

from trt_otel.records import Compilation, Event, Fallback, reasons
from trt_otel.records.model import ModelRun
from trt_otel.report import overview, units, wording
from trt_otel.report.console import Part, Printer
from trt_otel.storage.reading import Recording

OUTCOME_STYLES = {"full": "green", "partial": "yellow", "none": "red", "failed": "bold red"}

DETAILED = 50

_SHORT_MODELS = 3
_SHORT_FALLBACKS = 5
_SHORT_FAILURES = 2
_SHORT_MESSAGE_LINES = 4


def print_short(recorded: Recording | Iterable[Event], file: TextIO) -> None:
    """What fell back, why, where and what to do, for the few models that need it most."""
    printer = Printer(file)
    models = ModelRun.by_model(recorded.events if isinstance(recorded, Recording) else recorded)
    if not models:
        printer.line("No Torch-TensorRT compilation was recorded.")
    for model in models[:_SHORT_MODELS]:
        printer.line()
        _short_model(printer, model)
    if rest := models[_SHORT_MODELS:]:
        affected = sum(model.outcome not in ("full", "empty") for model in rest)
        printer.line()
        more = units.count(len(rest), "more model")
        printer.line(f"And {more}, {affected:,} of them not wholly in TensorRT.")


def write(recording: Recording, file: TextIO) -> None:
    """Each compilation; then, where the eye lands in a terminal, the models."""
    printer = Printer(file)
    report = overview.of(recording, DETAILED)
    told: wording.Facts = {}
    for index, compilation in enumerate(report.detailed):
        if index:
            printer.line()
        _compilation(printer, compilation, alone=report.total == 1)
        environment = wording.environment(compilation)
        if compilation.outcome != "empty":
            printer.facts(_news(environment, told), 2, 11)
            told = environment
    if report.total > 1:
        printer.line()
        printer.line(("By model, in its latest run", "bold underline"))
        told_already = [(compilation,) for compilation in report.detailed]
        for model in [m for m in report.models if m.compilations not in told_already][
            :_SHORT_MODELS
        ]:
            printer.line()
            _short_model(printer, model)
            printer.line()
            printer.facts({"time": _phase_table(model)}, 2, 11)
        printer.line()
        rows = ([wording.title(m), _outcome(m), *report.figures(m)] for m in report.models)
        printer.table(report.headers, rows, left=2)
    _notes(printer, [note for note in (report.scope, *report.notes) if note])


def _compilation(printer: Printer, compilation: Compilation, alone: bool) -> None:
    model = ModelRun(compilations=(compilation,))
    _heading(printer, model, f"{wording.origin(compilation)}, {units.moment(compilation.start_ns)}")
    if compilation.outcome == "empty":
        return
    _failures(printer, model, 1)
    _fallbacks(printer, compilation.fallbacks)
    _notes(printer, wording.notes(model))
    if compilation.fallbacks or compilation.failure:
        printer.line()
    engines = "\n".join(wording.engines(compilation))
    time = _phase_table(model) if alone else wording.times(model)
    printer.facts({"engines": engines, "time": time}, 2, 11)


def _phase_table(model: ModelRun) -> str:
    phases = wording.main_phases(model)
    whole = sum(phases.values())
    return "\n".join(
        f"{phase:12} {units.duration(seconds):>11} {seconds / whole:4.0%}"
        for phase, seconds in phases.items()
    )


def _news(environment: wording.Facts, told: wording.Facts) -> wording.Facts:
    """Leaves out what is the same for graph after graph."""
    constant = ("versions", "GPU", "memory")
    return {k: text for k, text in environment.items() if k not in constant or text != told.get(k)}


def _short_model(printer: Printer, model: ModelRun) -> None:
    _heading(printer, model)
    _failures(printer, model, _SHORT_FAILURES, _SHORT_MESSAGE_LINES)
    _fallbacks(printer, model.fallbacks, _SHORT_FALLBACKS)
    _notes(printer, wording.notes(model)[:_SHORT_FALLBACKS])


def _heading(printer: Printer, model: ModelRun, origin: str = "") -> None:
    several = len(model.compilations) > 1
    graphs = f"{units.count(len(model.compilations), 'compilation')} in " if several else ""
    printer.line(
        (wording.title(model), "bold"),
        "  ",
        _outcome(model),
        (f"  {graphs}{units.duration(model.seconds)}", "dim"),
        *((f"  [{mark}]", "magenta") for mark in wording.marks(model)),
    )
    if origin:
        printer.line((origin, "dim"), indent=2)
    printer.line(wording.result(model), indent=2)


def _outcome(model: ModelRun) -> Part:
    return model.outcome, OUTCOME_STYLES.get(model.outcome, "dim")


def _failures(printer: Printer, model: ModelRun, limit: int, line_limit: int | None = None) -> None:
    for failure in model.failures[:limit]:
        printer.line()
        printer.line((wording.failure_title(failure), "red"), indent=2)
        facts = wording.of_failure(failure)
        printer.facts({k: _first_lines(text, line_limit) for k, text in facts.items()}, 5, 10)
    if (rest := len(model.failures) - limit) > 0:
        printer.line((f"and {units.count(rest, 'more failure')}", "dim"), indent=2)


def _first_lines(text: str, limit: int | None) -> str:
    rows = text.split("\n")
    return text if limit is None or len(rows) <= limit else "\n".join([*rows[:limit], "..."])


def _fallbacks(printer: Printer, fallbacks: Sequence[Fallback], limit: int | None = None) -> None:
    """Causes one by one; then, a paragraph for each reason, what merely follows from them."""
    causes = [fallback for fallback in fallbacks if not _follows(fallback)]
    for rank, fallback in enumerate(causes[:limit], 1):
        printer.line()
        printer.line(
            (fallback.operator, "bold cyan"),
            f" x{fallback.count}  ",
            (fallback.reason, "yellow"),
            indent=2,
            label=f"{rank}. ",
        )
        facts = wording.of_fallback(fallback)
        if limit:
            facts.pop("inputs", None)
        printer.facts(facts, 4 + len(str(rank)))
    if limit and (rest := causes[limit:]):
        printer.line()
        operators = wording.some([fallback.operator for fallback in rest], 3)
        printer.line(("Cheaper fallbacks: ", "dim"), operators, indent=2)
    groups: dict[str, list[Fallback]] = {}
    for fallback in fallbacks:
        if _follows(fallback):
            name = wording.CPU_ARTIFACT if fallback.cpu_artifact else fallback.reason
            groups.setdefault(name, []).append(fallback)
    for name, group in groups.items():
        _followers(printer, name, group, limit)


def _follows(fallback: Fallback) -> bool:
    """Its operator is not at fault."""
    return (
        fallback.cpu_artifact or fallback.kind == reasons.COLLATERAL or fallback.reason == "forced"
    )


def _followers(printer: Printer, name: str, group: Sequence[Fallback], limit: int | None) -> None:
    nodes = units.count(sum(fallback.count for fallback in group), "node")
    printer.line()
    printer.line(f"{nodes}  ", (name, "blue"), indent=2, label="+  ")
    if limit:
        listed = wording.some([f"{f.operator} x{f.count}" for f in group], 3)
    else:
        listed = "\n".join(f"{f.operator} x{f.count}  {wording.where(f)}" for f in group)
    details = list(dict.fromkeys(f.detail for f in group if f.detail))
    causes = dict.fromkeys(key.partition(".")[2] for f in group for key in f.caused_by)
    places = (place for fallback in group for place in wording.locations(fallback))
    remedies = list(dict.fromkeys(map(wording.remedy, group)))
    facts = {
        "why": wording.why(group[0]),
        "what": listed,
        "detail": wording.some(details, 3),
        "cause": wording.some([cause for cause in causes if cause not in details], 3),
        "where": wording.some(list(dict.fromkeys(places)), 2) if limit else "",
        "fix": "\n".join(remedies[:limit]),
    }
    printer.facts(facts, 5)


def _notes(printer: Printer, notes: Sequence[str]) -> None:
    if notes:
        printer.line()
    for note in notes:
        printer.line(note, indent=2, label=("!  ", "yellow"))
