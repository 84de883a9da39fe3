"""What every format says of one fallback, site or failure: a few short texts, each with a label."""

from collections.abc import Sequence

from trt_otel.records import Failure, Fallback, UntracedSite, reasons
from trt_otel.records.findings import Finding
from trt_otel.report import profile_wording, units

Facts = dict[str, str]  # By label. A text can have several lines.
Located = Fallback | UntracedSite | Failure

CPU_ARTIFACT = "artefact of tracing on the CPU"
RAW = ("message", "TensorRT")  # The labels of texts that are quoted, and so not prose.


def name(finding: Finding) -> str:
    """What to call it in a heading."""
    root = finding.root
    if isinstance(root, UntracedSite):
        return root.cause or (f"{root.function}()" if root.function else "untraced code")
    return units.count(finding.node_count, "node") if finding.is_wholesale else root.operator


def reason(record: Fallback | UntracedSite) -> str:
    """Its reason, unless that would mislead."""
    return CPU_ARTIFACT if isinstance(record, Fallback) and record.cpu_artifact else record.reason


def why(record: Located) -> str:
    """The cause, in the user's terms where the record has them."""
    if isinstance(record, Failure):
        return record.cause or reasons.FAILURE_CATEGORIES.get(record.category, "")
    if isinstance(record, UntracedSite):
        return reasons.describe(record.reason).meaning
    if record.cpu_artifact:
        return "No-GPU mode traced it on CPU tensors. A GPU uses another operator here."
    return record.explanation or reasons.describe(record.reason).meaning


def remedy(record: Located) -> str:
    """Its own remedy, or else the catalogue's."""
    if isinstance(record, Failure):
        return record.remedy
    if isinstance(record, Fallback) and record.cpu_artifact:
        return "Record it again with this release, or on a GPU: that operator may fall back too."
    return record.remedy or reasons.describe(record.reason).remedy


def places(record: Located) -> list[tuple[str, bool]]:
    """Each `file:line` in full, and whether it is approximate."""
    others = record.locations if isinstance(record, Fallback) else ()
    lines = dict.fromkeys(filter(None, (record.location, *others)))
    return [(line, record.approximate and line == record.location) for line in lines]


def where(record: Located) -> str:
    """The first line with its module or function, and then the other lines."""
    lines = [units.path(line) + units.APPROXIMATE * rough for line, rough in places(record)]
    first, *others = list(dict.fromkeys(lines)) or [""]
    if isinstance(record, UntracedSite):
        holder = record.function
    else:
        holder = f"module {record.module_path}" if record.module_path else ""
    # Further lines of the same file need no second path.
    same_file = f"{units.path(record.file)}:"
    others = [f"line {p[len(same_file) :]}" if p.startswith(same_file) else p for p in others]
    place = f"{first} in {holder}".strip() if holder else first
    return place + (f"; also {units.some(others, 3)}" if others else "")


def estimate(finding: Finding) -> str:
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


def measurement(finding: Finding) -> str:
    """What the run's profile says of its cost, if anything."""
    measured = finding.measured
    if measured is None:
        return ""
    parts = []
    if measured.gpu_ms is not None:
        parts.append(f"{profile_wording.ms(measured.gpu_ms)} of GPU time a call")
    if measured.gain_ms is not None:
        parts.append(f"fixing it would save {profile_wording.gain(measured)} (estimated)")
    if measured.work_share is not None:
        parts.append(f"{units.percent(measured.work_share)} of the model's multiply-adds")
    return "; ".join(parts)


def of_finding(finding: Finding, limit: int | None = None) -> Facts:
    """With `limit`, only so many of its other fallbacks are named, and the inputs are left out."""
    root = finding.root
    # A share of the multiply-adds says nothing of hand-overs, so only a time replaces the estimate.
    timed = finding.measured is not None and finding.measured.gpu_ms is not None
    costs = {"measured": measurement(finding), "cost": "" if timed else estimate(finding)}
    if isinstance(root, UntracedSite):
        return known(
            why=why(root), detail=root.detail, where=where(root), **costs, fix=remedy(root)
        )
    if root.kind == reasons.FAILED:  # The failure itself is shown, with its cause and its line.
        why_here = "A graph whose compile failed runs whole in PyTorch."
        return known(why=why_here, **costs, fix="See the failure above.")
    wholesale = finding.is_wholesale
    return known(
        why=why(root),
        call="" if wholesale else root.call,
        detail=detail(root),
        where=where(root),
        inputs="" if limit or wholesale else _inputs(root),
        **{"what" if wholesale else "with it": _members(finding, limit)},
        **costs,
        fix=remedy(root),
    )


def detail(fallback: Fallback) -> str:
    """The compiler's own terms: the validator's name and its condition, the parent, and so on."""
    return ": ".join(filter(None, (fallback.detail, fallback.condition)))


def brief(fallback: Fallback) -> str:
    """One line, with no explanation."""
    place = units.place(fallback.file, fallback.line, fallback.approximate)
    what = f"{fallback.operator} x{fallback.count} ({reason(fallback)})"
    return f"{what} at {place}" if place else what


def failure_title(failure: Failure) -> str:
    """The kind of error, the phase, and what became of the graph."""
    phase = f" in {failure.phase}" if failure.phase not in ("", "unattributed") else ""
    fate = "; torch.compile kept the graph in PyTorch" if failure.swallowed else ""
    return f"{failure.error_type}{phase} ({failure.category}){fate}"


def of_failure(failure: Failure) -> Facts:
    """The cause comes first, and the raw messages last."""
    return known(
        why=why(failure),
        where=where(failure),
        at=", ".join(failure.operators),
        fix=remedy(failure),
        message=failure.message.strip(),
        TensorRT=failure.tensorrt_message.strip(),
    )


def known(**facts: str) -> Facts:
    """Those that have a text."""
    return {label: text for label, text in facts.items() if text}


def _inputs(fallback: Fallback) -> str:
    pairs = zip(fallback.input_dtypes, fallback.input_shapes, strict=False)
    return units.some([f"{dtype} {shape}" for dtype, shape in pairs], 6)


def _members(finding: Finding, limit: int | None) -> str:
    members: Sequence[Fallback] = finding.fallbacks if finding.is_wholesale else finding.followers
    texts = [f"{each.operator} x{each.count}" if limit else brief(each) for each in members]
    if finding.shared:
        texts.append(_share(finding, limit))
    return units.some(texts, limit) if limit else "\n".join(texts)


def _share(finding: Finding, limit: int | None) -> str:
    """Its own part of the collateral that has several causes, whose line may be another's."""
    (first, *others), count = finding.shared, finding.shared_nodes
    if count and not others:
        return f"{first.operator} x{count}" + ("" if limit else f" ({reason(first)})")
    names = list(dict.fromkeys(each.operator for each in finding.shared))
    nodes = units.count(count, "node") if count else "some nodes"
    return f"{nodes} among {units.some(names, limit or len(names))}"
