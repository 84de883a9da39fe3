"""One model's run against what it is allowed, and the verdict that comes of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from trt_otel.compare import caveats, measuring, work
from trt_otel.records import Failure, Fallback, Hazard, UntracedSite, findings, reasons
from trt_otel.records.model import ModelRun
from trt_otel.storage.baseline import Allowance, Baseline

_WHERE_WORK_GOES = (
    "Look for code that has moved behind a graph break or to another backend, or is no longer "
    "compiled. A smaller model has this effect too."
)
_WHERE_PRECISION_GOES = (
    "Look for a `.half()`, an autocast or a precision setting that is gone, and for inputs that "
    "are now float32."
)


@dataclass(frozen=True)
class Difference:
    """One way in which a model is not as it was."""

    model: str
    message: str
    records: tuple[
        Fallback | UntracedSite | Failure | Hazard, ...
    ] = ()  # Those that have its lines.
    consequences: tuple[str, ...] = ()  # Other differences that follow from this one.
    is_explained: bool = True  # The first record has the explanation and the remedy.
    advice: str = ""  # Where no record has the remedy.


@dataclass
class Verdict:
    """What was found, and how it differs from what was allowed."""

    measured: dict[str, Allowance] = field(default_factory=dict)
    runs: list[ModelRun] = field(default_factory=list)  # Those that were measured.
    hazards: list[Difference] = field(default_factory=list)  # Only `--accept` allows these.
    accepted: list[Difference] = field(default_factory=list)  # The hazards that are allowed.
    failures: list[Difference] = field(default_factory=list)  # No baseline allows these.
    regressions: list[Difference] = field(default_factory=list)
    improvements: list[Difference] = field(default_factory=list)
    notes: list[Difference] = field(default_factory=list)
    guesses: list[Difference] = field(default_factory=list)  # No-GPU mode's. They fail nothing.
    narrowed: list[Difference] = field(default_factory=list)  # Nor do saves that lost a shape.


class Comparison:
    """`now` is the run's own measure, and `known` the entry in `baseline` that it is held to."""

    def __init__(
        self,
        run: ModelRun,
        now: Allowance,
        known: Allowance | None,
        baseline: Baseline,
        source: str,
    ) -> None:
        self._run, self._source, self._name = measuring.distinct(run), source, run.model_name
        self._now, self._known = now, known
        self._allowed = known or Allowance(
            engines=0, untraced={} if baseline.records_sites else None
        )

    def verdict(self) -> Verdict:
        if self._known and self._known.untraced is not None and not self._run.sites_watched:
            raise measuring.UndecidableError(
                f"the recording of {self._name} did not look for graph breaks, so it cannot be "
                f"compared with {self._source}. Record it again"
            )
        sites, fallbacks = list(self._new_sites()), list(self._more_fallbacks())
        lost = self._lost_work()
        unexplained = [*self._more_engines(), *lost]
        effects = [difference.message for difference in unexplained]
        # A break splits a graph, which adds engines and leaves pieces too small for one.
        if moved := [d for d in fallbacks if sites and _is_collateral(d.records[0])]:
            fallbacks = [d for d in fallbacks if d not in moved]
            effects.append("more supported operators are left in pieces too small for an engine")
        if regressions := [*sites, *fallbacks]:
            first = regressions[0]
            regressions[0] = replace(first, consequences=(*effects, *first.consequences))
        regressions = [*(regressions or unexplained), *self._lost_precision()]
        # A fallback that has left the graphs is no better for it.
        improvements = () if sites or lost else self._improvements(bool(regressions))
        return Verdict(
            regressions=regressions,
            improvements=[Difference(self._name, message) for message in improvements],
            notes=[Difference(self._name, note) for note in self._notes(bool(regressions))],
        )

    def _new_sites(self) -> Iterator[Difference]:
        if self._allowed.untraced is None:
            return
        for key, group in measuring.sites(self._run).items():
            known = self._allowed.untraced.get(key, ())
            if (excess := len(group) - len(known)) <= 0:
                continue
            cause = group[-1].cause_name.partition(":")[0]  # The part that they all share.
            what = f"{group[0].reason} ({cause})" if cause else group[0].reason
            suspects = _unaccounted_for(group, known)
            if len(suspects) == excess:
                for site in suspects:
                    yield Difference(self._name, f"a new untraced site: {what}", (site,))
            else:
                message = f"untraced sites are up from {len(known)} to {len(group)}: {what}"
                yield Difference(self._name, f"{message}, at one of these lines", tuple(suspects))

    def _more_fallbacks(self) -> Iterator[Difference]:
        found = findings.of(self._run)
        groups = [
            [f for f in finding.fallbacks if not f.cpu_artifact and self._excess(f) > 0]
            for finding in found
        ]
        apart = []
        for fallback in dict.fromkeys(f for each in found for f in each.shared):
            if self._excess(fallback) > 0:
                pairs = zip(found, groups, strict=True)
                blamed = [worse for finding, worse in pairs if worse and fallback in finding.shared]
                if len(blamed) == 1:
                    blamed[0].append(fallback)
                else:
                    apart.append([fallback])
        for worse in (*groups, *apart):
            if worse:
                records = self._swallowed(worse[0]) or (worse[0],)
                others = tuple(map(self._change, worse[1:]))
                yield Difference(self._name, self._change(worse[0]), records, others)

    def _swallowed(self, fallback: Fallback) -> tuple[Failure, ...]:
        failures = self._run.failures if fallback.kind == reasons.FAILED else ()
        return tuple(failure for failure in failures if failure.swallowed)

    def _excess(self, fallback: Fallback) -> int:
        key = fallback.key
        return self._now.fallbacks.get(key, 0) - self._allowed.fallbacks.get(key, 0)

    def _change(self, fallback: Fallback) -> str:
        nodes, limit = self._now.fallbacks[fallback.key], self._allowed.fallbacks.get(fallback.key)
        change = f"is up from {limit} to {nodes} nodes" if limit else f"x{nodes} is a new fallback"
        cause = f"{fallback.reason}: {fallback.detail}" if fallback.detail else fallback.reason
        return f"{fallback.operator} {change} ({cause})"

    def _more_engines(self) -> Iterator[Difference]:
        if self._known and self._now.engines > self._known.engines:
            message = f"engines are up from {self._known.engines} to {self._now.engines}"
            cuts = [f for f in self._run.fallbacks if f.boundaries + f.shared_boundaries]
            yield Difference(self._name, message, tuple(cuts), is_explained=False)

    def _lost_work(self) -> list[Difference]:
        before, now = self._allowed.in_engines, self._now.in_engines
        assert now is not None
        loss = before and work.loss(before, now, is_all_traced=self._run.is_all_traced)
        if (before.nodes if before else self._allowed.engines) and not now.nodes:
            loss = f"engines are down from {self._allowed.engines} to 0"
        if not loss:
            return []
        suspects = self._run.untraced
        return [Difference(self._name, loss, suspects, is_explained=False, advice=_WHERE_WORK_GOES)]

    def _lost_precision(self) -> list[Difference]:
        before, now = self._allowed.in_engines, self._now.in_engines
        loss = before and now and work.lost_precision(before, now)
        return [Difference(self._name, loss, advice=_WHERE_PRECISION_GOES)] if loss else []

    def _improvements(self, has_regressed: bool) -> Iterator[str]:
        now, allowed = self._now, self._allowed
        if not self._run.compilations and self._run.untraced and allowed.untraced is None:
            return  # Its graphs are gone, and it is not known whether the sites are new.
        for key, lines in sorted((allowed.untraced or {}).items()):
            if now.untraced is not None and (left := len(now.untraced.get(key, ()))) < len(lines):
                yield f"{key} is down from {len(lines)} to {left}"
        for key, limit in sorted(allowed.fallbacks.items()):
            if now.fallbacks.get(key, 0) < limit:
                yield f"{key} is down from {limit} to {now.fallbacks.get(key, 0)}"
        if now.engines < allowed.engines and not has_regressed:
            yield f"engines are down from {allowed.engines} to {now.engines}"
        if allowed.in_engines and now.in_engines and not has_regressed:
            yield from work.gains(allowed.in_engines, now.in_engines)

    def _notes(self, has_regressed: bool) -> Iterator[str]:
        run, source = self._run, self._source
        if self._known is None:
            yield f"is not in {source}, so no fallback is allowed"
        else:
            yield from caveats.of_work(self._now, self._known, source)
        yield from caveats.of_sites(run, self._allowed, source)
        yield from caveats.of_run(run)
        if has_regressed and self._allowed.command not in ("", self._now.command):
            yield f"is not in {source} for this command, so it is held to `{self._allowed.command}`"
        if has_regressed:
            yield from caveats.of_data(run, self._known)


def _unaccounted_for(sites: Sequence[UntracedSite], known: Sequence[str]) -> list[UntracedSite]:
    """Those that may be the new ones: all but those that are still on a known line."""
    others = [site for site in sites if measuring.short_line(site) not in known]
    return others if len(others) >= len(sites) - len(known) else list(sites)


def _is_collateral(record: object) -> bool:
    return isinstance(record, Fallback) and record.kind == reasons.COLLATERAL
