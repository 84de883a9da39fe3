"""A run's findings as a numbered list: what each is, what it costs and how to fix it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from trt_otel.records import Fallback, UntracedSite, reasons
from trt_otel.records.fallbacks import remedy_for_all
from trt_otel.records.findings import Finding
from trt_otel.records.model import ModelRun
from trt_otel.report import cards, measured, units
from trt_otel.report.parts import Card, Facts, Line, Paragraph, Part, Words
from trt_otel.report.selection import Detail, Selection

_SUMMARY_NAMES = 3


def of(run: ModelRun, selection: Selection) -> Iterator[Part]:
    """In the order of `Finding.rank`."""
    shown, left_out = selection.findings(run)
    if len(shown) > 1 and not selection.detail.is_summary:
        yield Paragraph(_order(list(shown.values())), is_caption=True)
    for rank, (anchor, finding) in enumerate(shown.items(), 1):
        facts = _facts(finding, run, selection.detail)
        keys = {fallback.key for fallback in finding.fallbacks}
        graphs = (g for g in run.compilations if any(each.key in keys for each in g.fallbacks))
        facts["in"] = cards.graph_links(graphs, run, selection)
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
    reason = Words(cards.reason_of(root), "badge", "warning")
    return [(Words(name, "subject", link=link), count), reason]


def fix_of(finding: Finding) -> str:
    """The root's remedy. A `min_block_size` must be small enough for all that it stands for."""
    root = finding.root
    if isinstance(root, Fallback) and finding.is_wholesale:
        root = replace(root, remedy=remedy_for_all(root, finding.fallbacks))
    return cards.remedy(root)


def _name(finding: Finding) -> str:
    root = finding.root
    if isinstance(root, UntracedSite):
        return root.cause_name or (f"{root.function}()" if root.function else "untraced code")
    return units.count(finding.node_count, "node") if finding.is_wholesale else root.operator


def _facts(finding: Finding, run: ModelRun, detail: Detail) -> dict[str, Line]:
    root, cause = finding.root, finding.measured
    costs = measured.costs(cause, run.profile) if cause and run.profile else {}
    # A share of the multiply-adds says nothing of hand-overs, so only a time replaces the estimate.
    if not cause or cause.gpu_ms is None:
        costs["cost"] = _estimate(finding)
    at, fix = cards.place(root, run, detail), {"fix": fix_of(finding)}
    if isinstance(root, UntracedSite):
        return {
            "why": cards.why(root),
            "detail": cards.cut(root.detail, detail),
            **at,
            **costs,
            **fix,
        }
    if root.kind == reasons.FAILED:  # The failure itself is shown, with its cause and its line.
        why_here = "A graph whose compile failed runs whole in PyTorch."
        return {"why": why_here, **costs, "fix": "See the failure above."}
    wholesale = finding.is_wholesale
    inputs = [" ".join(pair) for pair in zip(root.input_dtypes, root.input_shapes, strict=False)]
    is_noise = root.reason == "converter_rejected" and root.explanation and not detail.conditions
    raw = "" if is_noise else ": ".join(filter(None, (root.detail, root.condition)))
    return {
        "why": cards.why(root),
        "call": "" if wholesale else Words(root.call, "exact"),
        "detail": Words(cards.cut(raw, detail), "exact"),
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
    texts = [f"{each.operator} x{each.count}" if short else cards.brief(each) for each in members]
    # Its own part of the collateral that has several causes, whose line may be another's.
    shared, count = finding.shared, finding.shared_nodes
    if count and len(shared) == 1:
        texts.append(
            f"{shared[0].operator} x{count}" + f" ({cards.reason_of(shared[0])})" * (not short)
        )
    elif names := list(dict.fromkeys(each.operator for each in shared)):
        nodes = units.count(count, "node") if count else "some nodes"
        texts.append(f"{nodes} among {units.some(names, _SUMMARY_NAMES if short else len(names))}")
    return units.some(texts, _SUMMARY_NAMES) if short else "\n".join(texts)


def _order(findings: Sequence[Finding]) -> str:
    """What the numbers mean. They are a ranking only where something was measured or estimated."""
    unranked = [each for each in findings if not each.measured or not any(each.measured.gains)]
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
