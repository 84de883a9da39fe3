"""What is said of one fallback, site, failure or the like: a card, with a few short facts."""

import linecache
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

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
from trt_otel.records.findings import Finding
from trt_otel.records.model import ModelRun
from trt_otel.report import measured, units
from trt_otel.report.parts import Card, Facts, Line, Paragraph, Part, Words, joined
from trt_otel.report.selection import Detail, Selection

Explained = Fallback | UntracedSite | Failure | Hazard | SlowCause

_SUMMARY_FAILURES = 3
_SUMMARY_LINES = 4
_SUMMARY_NAMES = 3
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
            "message": Words(_cut(failure.message, detail), "quote"),
            "TensorRT": Words(_cut(failure.tensorrt_message, detail), "quote"),
            "in": _graphs((g for g in run.compilations if g.failure == failure), run, selection),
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


def of_findings(run: ModelRun, selection: Selection) -> Iterator[Part]:
    """In the order of `Finding.rank`."""
    shown, left_out = selection.findings(run)
    if len(shown) > 1 and not selection.detail.is_summary:
        yield Paragraph(_order(list(shown.values())), is_caption=True)
    for rank, (anchor, finding) in enumerate(shown.items(), 1):
        facts = _facts(finding, run, selection.detail)
        keys = {fallback.key for fallback in finding.fallbacks}
        graphs = (g for g in run.compilations if any(each.key in keys for each in g.fallbacks))
        facts["in"] = _graphs(graphs, run, selection)
        yield Card(title(finding), Facts.of(facts), f"{rank}.", anchor=anchor)
    for noun, rest in left_out.items():
        names = units.some(list(dict.fromkeys(map(_name, rest))), _SUMMARY_NAMES)
        more = Words(f"And {units.count(len(rest), f'more {noun}')}: ", "aside")
        yield Paragraph([more, Words(names, "exact"), f". {selection.detail.elsewhere}"])


def title(finding: Finding, link: str = "") -> list[Line]:
    """Its name and its reason. A link stands in a table, which has less room."""
    root = finding.root
    name = units.short_operator(_name(finding)) if link else _name(finding)
    count = f" x{root.count}" if isinstance(root, Fallback) and not finding.is_wholesale else ""
    reason = Words(_reason(root), "badge", "warning")
    return [(Words(name, "subject", link=link), count), reason]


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


def fix_of(finding: Finding) -> str:
    """The remedy for all of it."""
    return remedy(replace(finding.root, remedy=finding.remedy))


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
    what = f"{fallback.operator} x{fallback.count} ({_reason(fallback)})"
    return f"{what} at {place}" if place else what


def _name(finding: Finding) -> str:
    root = finding.root
    if isinstance(root, UntracedSite):
        return root.cause_name or (f"{root.function}()" if root.function else "untraced code")
    return units.count(finding.node_count, "node") if finding.is_wholesale else root.operator


def _reason(record: Fallback | UntracedSite) -> str:
    is_misleading = isinstance(record, Fallback) and record.cpu_artifact
    return "artefact of tracing on the CPU" if is_misleading else record.reason


def _facts(finding: Finding, run: ModelRun, detail: Detail) -> dict[str, Line]:
    root, cause = finding.root, finding.measured
    costs = measured.costs(cause, run.profile) if cause and run.profile else {}
    # A share of the multiply-adds says nothing of hand-overs, so only a time replaces the estimate.
    if not cause or cause.gpu_ms is None:
        costs["cost"] = _estimate(finding)
    at, fix = place(root, run, detail), {"fix": fix_of(finding)}
    if isinstance(root, UntracedSite):
        return {"why": why(root), "detail": _cut(root.detail, detail), **at, **costs, **fix}
    if root.kind == reasons.FAILED:  # The failure itself is shown, with its cause and its line.
        why_here = "A graph whose compile failed runs whole in PyTorch."
        return {"why": why_here, **costs, "fix": "See the failure above."}
    wholesale = finding.is_wholesale
    inputs = [" ".join(pair) for pair in zip(root.input_dtypes, root.input_shapes, strict=False)]
    is_noise = root.reason == "converter_rejected" and root.explanation and not detail.conditions
    raw = "" if is_noise else ": ".join(filter(None, (root.detail, root.condition)))
    return {
        "why": why(root),
        "call": "" if wholesale else Words(root.call, "exact"),
        "detail": Words(_cut(raw, detail), "exact"),
        **at,
        "inputs": "" if detail.is_summary or wholesale else Words(units.some(inputs, 6), "exact"),
        "what" if wholesale else "with it": Words(_members(finding, detail), "exact"),
        **costs,
        **fix,
    }


def _estimate(finding: Finding) -> str:
    """What the graph says of its cost. Nothing there does not mean that it is free."""
    if isinstance(finding.root, UntracedSite):
        if finding.measured:
            return "its time is not known; `trt_otel.profile` measures it on a GPU"
        return "not known from the graphs; `trt_otel.profile` measures it"
    parts = []
    if finding.boundaries:
        parts.append(units.count(finding.boundaries, "engine boundary", "engine boundaries"))
    if finding.shared_boundaries:
        shared = units.count(finding.shared_boundaries, "boundary", "boundaries")
        parts.append(f"{shared} shared with other fallbacks")
    if finding.boundary_bytes:
        parts.append(f"{units.size(finding.boundary_bytes)} crossing")
    if finding.stranded_nodes:
        parts.append(units.count(finding.stranded_nodes, "supported node") + " stranded")
    return f"{', '.join(parts)} (estimated)" if parts else "its own time in PyTorch, not estimated"


def _members(finding: Finding, detail: Detail) -> str:
    short = detail.is_summary
    members: Sequence[Fallback] = finding.fallbacks if finding.is_wholesale else finding.followers
    texts = [f"{each.operator} x{each.count}" if short else brief(each) for each in members]
    # Its own part of the collateral that has several causes, whose line may be another's.
    shared, count = finding.shared, finding.shared_nodes
    if count and len(shared) == 1:
        texts.append(f"{shared[0].operator} x{count}" + f" ({_reason(shared[0])})" * (not short))
    elif names := list(dict.fromkeys(each.operator for each in shared)):
        nodes = units.count(count, "node") if count else "some nodes"
        texts.append(f"{nodes} among {units.some(names, _SUMMARY_NAMES if short else len(names))}")
    return units.some(texts, _SUMMARY_NAMES) if short else "\n".join(texts)


def _order(findings: Sequence[Finding]) -> str:
    """What the numbers mean. They are a ranking only where something was measured or estimated."""
    unranked = [each for each in findings if not each.measured or not any(each.measured.rank[:2])]
    groups = {
        "those that the profile measured, the largest first": len(unranked) < len(findings),
        "work that could not be counted, which may be the costliest": any(
            each.has_uncounted_work for each in unranked
        ),
        "graphs whose compile failed": any(each.root.kind == reasons.FAILED for each in unranked),
        "untraced sites, whose cost is not known, as they were met and with graph breaks last": any(
            isinstance(each.root, UntracedSite) for each in unranked
        ),
        "fallbacks by their estimated hand-overs, which leave out their own time": any(
            each.fallbacks and not each.has_uncounted_work and each.root.kind != reasons.FAILED
            for each in unranked
        ),
    }
    return f"In this order: {'; then '.join(text for text, has in groups.items() if has)}."


def graph_link(graph: Compilation, selection: Selection) -> Words:
    """Its name, which is a link if the graph is shown."""
    name = f"graph {graph.dynamo.compile_id}" if graph.dynamo else "the graph"
    name = "the save" if graph.frontend == "save" else name
    return Words(name, link=selection.anchor(graph))


def _graphs(found: Iterable[Compilation], run: ModelRun, selection: Selection) -> Line:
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


def _cut(text: str, detail: Detail) -> str:
    rows = text.strip().split("\n")
    if detail.is_summary and len(rows) > _SUMMARY_LINES:
        rows[_SUMMARY_LINES:] = ["..."]
    return "\n".join(rows)
