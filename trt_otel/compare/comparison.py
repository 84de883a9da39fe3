"""One model's run against what it is allowed."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from trt_otel.compare import caveats, measuring, work
from trt_otel.compare.verdict import Difference, Verdict
from trt_otel.records import Failure, Fallback, UntracedSite, findings, reasons
from trt_otel.records.model import ModelRun
from trt_otel.storage.baseline import Allowance, Baseline, Work

_WHERE_WORK_GOES = (
    "Look for code that has moved behind a graph break or to another backend, or is no longer "
    "compiled. A smaller model has this effect too."
)
_WHERE_PRECISION_GOES = (
    "Look for a `.half()`, an autocast or a precision setting that is gone, and for inputs that "
    "are now float32."
)


class Comparison:
    """`held_to` has the commands in the baseline that this run stands for."""

    def __init__(
        self,
        run: ModelRun,
        latest: ModelRun,
        baseline: Baseline,
        source: str,
        verdict: Verdict,
        held_to: Collection[str],
    ) -> None:
        self._run, self._source, self._verdict = run, source, verdict
        self._name, self._latest = run.model_name, latest
        self._now = verdict.measured[self._name]
        self._known = baseline.get(self._name)
        self._allowed = self._known or Allowance(untraced={} if baseline.version > 1 else None)
        is_old = baseline.version == 1 or self._allowed.untraced is None
        self._is_from_first_release = is_old or baseline.has_cpu_artifacts
        (self._work,) = self._now.in_engines.values()
        works = self._allowed.in_engines
        # A model that has moved here from another command is held to what it had there.
        self._work_before = {key: works[key] for key in works if key in held_to} or works

    def add_to_verdict(self) -> None:
        if self._known and self._known.untraced is not None and not self._run.sites_watched:
            raise measuring.UndecidableError(
                f"{self._name} was recorded by an older release of trt_otel, which did not look "
                f"for graph breaks, so it cannot be compared with {self._source}. Record it again"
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
        self._verdict.regressions += regressions
        if not sites and not lost:  # A fallback that has left the graphs is no better for it.
            self._add(self._verdict.improvements, self._improvements(bool(regressions)))
        self._add(self._verdict.notes, self._notes(bool(regressions)))

    def _add(self, differences: list[Difference], messages: Iterator[str]) -> None:
        differences += (Difference(self._name, message) for message in messages)

    def _new_sites(self) -> Iterator[Difference]:
        if self._allowed.untraced is None:
            return
        for key, group in measuring.sites(self._run).items():
            known = self._allowed.untraced.get(key, ())
            if (excess := len(group) - len(known)) <= 0:
                continue
            what = f"{group[0].reason} ({group[0].cause})" if group[0].cause else group[0].reason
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
        losses = self._by_command(lambda before: work.loss(before, self._work, self._latest))
        if self._allowed.engines and not self._latest.engine_count:
            losses = [f"engines are down from {self._allowed.engines} to 0"]
        suspects = self._run.untraced
        return [
            Difference(self._name, loss, suspects, is_explained=False, advice=_WHERE_WORK_GOES)
            for loss in losses
        ]

    def _lost_precision(self) -> list[Difference]:
        losses = self._by_command(lambda before: work.lost_precision(before, self._work))
        return [Difference(self._name, loss, advice=_WHERE_PRECISION_GOES) for loss in losses]

    def _by_command(self, loss: Callable[[Work], str | None]) -> list[str]:
        """The first loss that there is against any of the commands."""
        for command, before in self._work_before.items():
            if found := loss(before):
                is_own = command in self._now.in_engines
                return [found if is_own else f"{found}, compared with `{command}`"]
        return []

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
        if len(self._work_before) == 1 and not has_regressed:
            (before,) = self._work_before.values()
            yield from work.gains(before, self._work)

    def _notes(self, has_regressed: bool) -> Iterator[str]:
        run, source = self._run, self._source
        if self._known is None:
            yield f"is not in {source}, so no fallback is allowed"
        uses_dynamo = run.untraced or any(graph.dynamo for graph in run.compilations)
        if self._allowed.untraced is None and run.sites_watched and uses_dynamo:
            yield caveats.of_unknown_sites(run, source)
        yield from caveats.of_run(run)
        if self._is_from_first_release and self._known:
            yield from caveats.of_corrections(run, self._now, self._known, source)
        if has_regressed:
            yield from caveats.of_data(run, self._known)


def _unaccounted_for(sites: Sequence[UntracedSite], known: Sequence[str]) -> list[UntracedSite]:
    """Those that may be the new ones: all but those that are still on a known line."""
    others = [site for site in sites if measuring.short_line(site) not in known]
    return others if len(others) >= len(sites) - len(known) else list(sites)


def _is_collateral(record: object) -> bool:
    return isinstance(record, Fallback) and record.kind == reasons.COLLATERAL
