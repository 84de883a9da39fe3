"""Groups and ranks what a model leaves to PyTorch, so that each finding is one thing to fix."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from trt_otel.records import reasons
from trt_otel.records.fallbacks import Fallback, UntracedSite
from trt_otel.records.model import ModelRun
from trt_otel.records.profile import CauseTime, OperatorTime

# These take whatever operators happen to be there, so one fix serves for all of them.
_WHOLESALE = ("compile_failed", "excluded_module", "forced")


@dataclass(frozen=True, slots=True)
class Finding:
    """An untraced site, or a fallback with those that follow from it."""

    root: Fallback | UntracedSite
    followers: tuple[Fallback, ...] = ()
    measured: CauseTime | None = None  # From the run's profile.
    # Collateral that other findings cause too. Neither its count nor its line is this one's.
    shared: tuple[Fallback, ...] = ()
    has_uncounted_work: bool = False  # The profile counted multiply-adds, but not all of its own.

    @property
    def fallbacks(self) -> tuple[Fallback, ...]:
        """The root and its followers. A site has none."""
        return (self.root, *self.followers) if isinstance(self.root, Fallback) else ()

    @property
    def node_count(self) -> int:
        """The nodes of all its fallbacks, and its part of those that it shares."""
        return sum(fallback.count for fallback in self.fallbacks) + self.shared_nodes

    @property
    def shared_nodes(self) -> int:
        """Its part of the nodes of `shared`: those that it strands and no follower holds."""
        held = sum(each.count for each in self.followers if each.kind == reasons.COLLATERAL)
        return max(0, self.stranded_nodes - held) if self.shared else 0

    @property
    def is_wholesale(self) -> bool:
        """Whether the root only stands for the rest: no operator is at fault."""
        return isinstance(self.root, Fallback) and _is_wholesale(self.root)

    @property
    def boundaries(self) -> int:
        """An estimate: the hand-overs with an engine that fixing it would remove."""
        return sum(fallback.boundaries for fallback in self.fallbacks)

    @property
    def shared_boundaries(self) -> int:
        """An estimate: those that it shares. Its fallbacks may all count the same ones."""
        return max((fallback.shared_boundaries for fallback in self.fallbacks), default=0)

    @property
    def boundary_bytes(self) -> int:
        """An estimate: the bytes that cross to and from engines."""
        return sum(fallback.boundary_bytes for fallback in self.fallbacks)

    @property
    def stranded_nodes(self) -> int:
        """An estimate: the supported nodes that stay in PyTorch because of it."""
        return sum(fallback.stranded_nodes for fallback in self.fallbacks)

    @property
    def rank(self) -> tuple[object, ...]:
        """Sorts by what was measured, and then by estimates. No estimate covers a site."""
        root, measured = self.root, self.measured
        gain, share = measured.gains if measured else (0, 0)
        gains = -gain, -share, not self.has_uncounted_work
        if isinstance(root, UntracedSite):
            return *gains, 0, root.reason == "graph_break", root.time_ns
        tier = {reasons.FAILED: -1, reasons.COLLATERAL: 2}.get(root.kind, 1)
        costs = (self.boundaries, self.shared_boundaries, self.stranded_nodes, self.boundary_bytes)
        return *gains, 3 if root.cpu_artifact else tier, *(-n for n in costs), root.rank


def of(run: ModelRun) -> list[Finding]:
    """Every site and fallback of the run, in the order of `rank`. Only `shared` ones come twice."""
    rows: dict[tuple[str, ...], list[OperatorTime]] = {}
    for cause in run.profile.causes if run.profile else ():
        first = cause.rows[0]
        place = (first.reason, first.location)
        rows.setdefault(place if first.function else first.cause_id, []).extend(cause.rows)

    def finding(
        root: Fallback | UntracedSite,
        keys: Iterable[tuple[str, ...]],
        followers: Iterable[Fallback] = (),
        shared: Iterable[Fallback] = (),
    ) -> Finding:
        found = tuple(row for key in keys for row in rows.pop(key, ()))
        measured = CauseTime(found) if found else None
        uncounted = bool(measured and run.profile and run.profile.has_uncounted_work(measured))
        return Finding(root, tuple(followers), measured, tuple(shared), uncounted)

    findings = [finding(site, [(site.reason, site.location)]) for site in run.untraced]
    for (root, *followers), shared in _groups(run.fallbacks):
        keys = ((fallback.key,) for fallback in (root, *followers))
        findings.append(finding(root, keys, followers, shared))
    return sorted(findings, key=lambda each: each.rank)


def unexplained(run: ModelRun) -> list[CauseTime]:
    """What the run's profile measured in PyTorch and no finding accounts for."""
    explained = {row for finding in of(run) if finding.measured for row in finding.measured.rows}
    return [c for c in run.profile.causes if c.rows[0] not in explained] if run.profile else []


def _groups(fallbacks: Sequence[Fallback]) -> list[tuple[list[Fallback], list[Fallback]]]:
    """For each finding its own fallbacks, the root first, and those that it shares."""
    by_key = {fallback.key: fallback for fallback in reversed(fallbacks)}
    groups: dict[Hashable, list[Fallback]] = {}
    shared: dict[Hashable, list[Fallback]] = {}
    roots = set()
    for fallback in fallbacks:
        if len(sharers := _sharers(fallback, by_key)) > 1:
            for group in sharers:
                shared.setdefault(group, []).append(fallback)
            continue
        root = fallback if fallback.cpu_artifact else _root(fallback, by_key)
        roots.add(root.key)
        groups.setdefault(_group_of(root), []).append(fallback)
    return [
        (sorted(own, key=lambda fallback: fallback.key not in roots), shared.get(group, []))
        for group, own in groups.items()
    ]


def _sharers(fallback: Fallback, by_key: Mapping[str, Fallback]) -> set[Hashable]:
    """The groups that a collateral fallback's nodes belong to."""
    if fallback.kind != reasons.COLLATERAL or fallback.cpu_artifact or len(fallback.caused_by) < 2:
        return set()
    causes = (by_key[key] for key in fallback.caused_by if key in by_key)
    roots = (_root(cause, by_key) for cause in causes if not cause.cpu_artifact)
    return {_group_of(root) for root in roots if root.kind != reasons.COLLATERAL}


def _root(fallback: Fallback, by_key: Mapping[str, Fallback]) -> Fallback:
    """Of several causes it follows the costliest. In a circle, the costliest is the root."""
    chain = [fallback]
    while True:
        causes = [by_key[key] for key in (fallback.root, *fallback.caused_by) if key in by_key]
        causes = [cause for cause in causes if cause is not fallback and not cause.cpu_artifact]
        if not causes:
            return fallback
        fallback = min(causes, key=lambda cause: cause.rank)
        if fallback in chain:
            return min(chain[chain.index(fallback) :], key=lambda cause: cause.rank)
        chain.append(fallback)


def _group_of(root: Fallback) -> Hashable:
    if root.cpu_artifact:
        return "cpu_artifact"
    if root.reason == "excluded_module":
        return root.reason, root.detail
    return root.reason if _is_wholesale(root) else root.key


def _is_wholesale(root: Fallback) -> bool:
    return root.cpu_artifact or root.kind == reasons.COLLATERAL or root.reason in _WHOLESALE
