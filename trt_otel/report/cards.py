"""What is said of one fallback, site, failure or the like: a card, with a few short facts."""

import linecache
import os
import stat
from collections.abc import Iterable, Iterator

from trt_otel.records import (
    Compilation,
    Failure,
    Fallback,
    Hazard,
    SavedModule,
    SlowCause,
    UntracedSite,
    hazards,
    reasons,
    slow,
)
from trt_otel.records.model import ModelRun
from trt_otel.report import units
from trt_otel.report.parts import Card, Facts, Line, Paragraph, Part, Words, joined
from trt_otel.report.selection import Detail, Selection

Explained = Fallback | UntracedSite | Failure | Hazard | SlowCause

_SUMMARY_FAILURES = 3
_SUMMARY_LINES = 4
_MOST_GRAPH_LINKS = 20
_MOST_SOURCE_BYTES = 4 << 20
_MOST_SOURCE_CHARACTERS = 200


def of_failures(run: ModelRun, selection: Selection) -> Iterator[Part]:
    """In each, the cause comes first and the raw messages last."""
    detail = selection.detail
    shown = run.failures[: _SUMMARY_FAILURES if detail.is_summary else None]
    for failure in shown:
        facts: dict[str, Line] = {
            "why": why(failure),
            **place(failure, run, detail),
            "at": Words(", ".join(failure.operators), "exact"),
            "fix": remedy(failure),
            "message": Words(cut(failure.message, detail), "quote"),
            "TensorRT": Words(cut(failure.tensorrt_message, detail), "quote"),
            "in": graph_links(
                (g for g in run.compilations if g.failure == failure), run, selection
            ),
        }
        # The page's filter finds a failure by this word.
        badge = Words("failed" * detail.in_depth, "badge", "bad")
        heading = [Words(failure_title(failure), "strong", "bad"), badge]
        yield Card(heading, Facts.of(facts), tone="bad")
    if rest := len(run.failures) - len(shown):
        yield Paragraph(Words(f"And {units.count(rest, 'more failure')}.", "aside"))


def of_narrowing(save: SavedModule) -> Card:
    """A save that takes fewer shapes than the module was compiled for."""
    at = Words(units.place(save.file, save.line) if save.file else "", "exact")
    facts = Facts.of({"why": save.narrowing, "at": at, "fix": save.remedy})
    return Card([Words("The save lost a dynamic shape", "strong")], facts, tone="warning")


def failure_title(failure: Failure) -> str:
    """The kind of error, the phase, and what became of the graph."""
    phase = f" in {failure.phase}" if failure.phase not in ("", "unattributed") else ""
    fate = "; torch.compile kept the graph in PyTorch" if failure.swallowed else ""
    category = f" ({failure.category})" * (failure.category != failure.phase)
    return f"{failure.error_type}{phase}{category}{fate}"


def why(record: Explained) -> str:
    """The cause, in the user's terms where the record has them."""
    if isinstance(record, Failure):
        return record.cause or reasons.FAILURE_CATEGORIES.get(record.category, "")
    if isinstance(record, Hazard):
        return record.detail or hazards.CAUSES.get(record.cause, "")
    if isinstance(record, SlowCause):
        return record.detail or slow.CAUSES.get(record.cause, "")
    if isinstance(record, UntracedSite):
        return reasons.describe(record.reason).meaning
    if record.cpu_artifact:
        return "No-GPU mode traced it on CPU tensors. A GPU uses another operator here."
    return record.explanation or reasons.describe(record.reason).meaning


def remedy(record: Explained) -> str:
    """Its own remedy, or else the catalogue's."""
    if isinstance(record, Failure | Hazard | SlowCause):
        return record.remedy
    if isinstance(record, Fallback) and record.cpu_artifact:
        return "Record it again on a GPU: that operator may fall back too."
    return record.remedy or reasons.describe(record.reason).remedy


def places(record: Explained) -> list[tuple[str, bool]]:
    """Each `file:line` in full, and whether it is approximate."""
    others = record.locations if isinstance(record, Fallback) else ()
    lines = dict.fromkeys(filter(None, (record.location, *others)))
    return [(line, record.approximate and line == record.location) for line in lines]


def where(record: Explained) -> str:
    """The first line with its module or function, and then the other lines."""
    lines = [units.path(line) + units.APPROXIMATE * rough for line, rough in places(record)]
    first, *others = list(dict.fromkeys(lines)) or [""]
    if isinstance(record, UntracedSite):
        holder = record.function
    elif isinstance(record, Hazard | SlowCause):
        holder = ""
    else:
        holder = f"module {record.module_path}" if record.module_path else ""
    # Further lines of the same file need no second path.
    same_file = f"{units.path(record.file)}:"
    others = [f"line {p[len(same_file) :]}" if p.startswith(same_file) else p for p in others]
    place = f"{first} in {holder}".strip() if holder else first
    return place + (f"; also {units.some(others, 3)}" if others else "")


def brief(fallback: Fallback) -> str:
    """One line, with no explanation."""
    place = units.place(fallback.file, fallback.line, fallback.approximate)
    what = f"{fallback.operator} x{fallback.count} ({reason_of(fallback)})"
    return f"{what} at {place}" if place else what


def reason_of(record: Fallback | UntracedSite) -> str:
    """Its reason, unless that comes only from tracing on the CPU."""
    is_misleading = isinstance(record, Fallback) and record.cpu_artifact
    return "artefact of tracing on the CPU" if is_misleading else record.reason


def graph_link(graph: Compilation, selection: Selection) -> Words:
    """Its name, which is a link if the graph is shown."""
    name = f"graph {graph.dynamo.compile_id}" if graph.dynamo else "the graph"
    name = "the save" if graph.frontend == "save" else name
    return Words(name, link=selection.anchor(graph))


def graph_links(found: Iterable[Compilation], run: ModelRun, selection: Selection) -> Line:
    """Links to those that are shown, and for the rest to the run. A site is in none."""
    graphs = list(found) if selection.detail.in_depth else []
    if not graphs:
        return ""
    links = [graph_link(each, selection) for each in graphs if selection.anchor(each)]
    del links[_MOST_GRAPH_LINKS:]
    whole = Words(f"the run of {units.moment(run.start_ns)}", link=selection.anchor(run))
    if links and (rest := len(graphs) - len(links)):
        return [joined(", ", links), f" and {rest:,} more of ", whole]
    return joined(", ", links) or whole


def place(record: Explained, run: ModelRun, detail: Detail) -> dict[str, Line]:
    """Its line, and in depth the code there."""
    line = Words(where(record), "exact")
    if not detail.in_depth:
        return {"where": line}
    hint = Words(" The true line is somewhere inside this call." * record.approximate, "aside")
    return {"where": (line, hint), "code": _source(record, run.start_ns)}


def _source(record: Explained, recorded_ns: int) -> Line:
    """The line as it is now. Only a Python file is opened, whatever a recording may name."""
    try:
        status = os.stat(record.file)
        is_python = os.path.realpath(record.file).endswith(".py") and stat.S_ISREG(status.st_mode)
    except (OSError, ValueError):
        return ""
    if not is_python or status.st_size > _MOST_SOURCE_BYTES:
        return ""
    linecache.checkcache(record.file)
    text = linecache.getline(record.file, record.line).strip()
    if len(text) > _MOST_SOURCE_CHARACTERS:
        text = text[:_MOST_SOURCE_CHARACTERS] + " ..."
    moved = " The file was written after this run, so the line may have moved."
    is_newer = bool(text) and status.st_mtime_ns > recorded_ns
    return Words(text, "quote"), Words(moved * is_newer, "aside")


def cut(text: str, detail: Detail) -> str:
    """A message, of which a summary has only the first lines."""
    rows = text.strip().split("\n")
    if detail.is_summary and len(rows) > _SUMMARY_LINES:
        rows[_SUMMARY_LINES:] = ["..."]
    return "\n".join(rows)
