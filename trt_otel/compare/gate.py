"""The one comparison behind `check` and `diff`: a model's run against what it is allowed."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from trt_otel.compare import caveats, measuring
from trt_otel.compare.verdict import Difference, Verdict
from trt_otel.records import Failure, Fallback, UntracedSite, findings, reasons
from trt_otel.records.model import ModelRun
from trt_otel.storage.baseline import Allowance, Baseline


def judge(
    models: Sequence[ModelRun],
    baseline: Baseline,
    *,
    require_all: bool = False,
    source: str = caveats.BASELINE,
    failed_before: Collection[str] = (),
) -> Verdict:
    """Takes the result of `measuring.models`. `source` is what the messages call the baseline."""
    verdict = Verdict()
    for run in models:
        name = run.model_name
        raised = [failure for failure in run.failures if not failure.swallowed]
        if raised and name not in failed_before:
            verdict.failures += (_failure(run, failure) for failure in raised)
            continue
        if raised:
            verdict.notes.append(Difference(name, f"fails, as it does in {source}"))
        elif name in failed_before:
            verdict.improvements.append(Difference(name, "no longer fails"))
        # A compile that raised has not lost its fallbacks, nor gained them by being mended.
        if (run.runnable or not raised) and (name in baseline or name not in failed_before):
            verdict.measured[name] = measuring.measure(run)
            _Comparison(run, baseline, source, verdict).add_to_verdict()
    for name in _not_compiled(models, baseline):
        absent = Difference(name, f"is in {source}, but was not compiled")
        (verdict.regressions if require_all else verdict.notes).append(absent)
        verdict.notes += (Difference(name, n) for n in caveats.of_absence(name, verdict.measured))
    return verdict


def between(
    before: Sequence[ModelRun], after: Sequence[ModelRun], *, require_all: bool = False
) -> Verdict:
    """Judges `after` by the baseline that `before` would write."""
    baseline = Baseline(
        {r.model_name: measuring.measure(r) for r in before if r.runnable or not r.compilations}
    )
    # Only the first release's no-GPU mode has artefacts, and it knew of no sites.
    if any(not r.sites_watched or any(f.cpu_artifact for f in r.fallbacks) for r in before):
        baseline.version = 1
    failed = {run.model_name for run in before if len(run.runnable) < len(run.compilations)}
    return judge(after, baseline, require_all=require_all, source="BEFORE", failed_before=failed)


class _Comparison:
    def __init__(self, run: ModelRun, baseline: Baseline, source: str, verdict: Verdict) -> None:
        self._run, self._source, self._verdict = run, source, verdict
        self._name = run.model_name
        self._now = verdict.measured[self._name]
        self._known = baseline.get(self._name)
        self._allowed = self._known or Allowance(untraced={} if baseline.version > 1 else None)
        self._is_from_first_release = baseline.version == 1 or self._allowed.untraced is None

    def add_to_verdict(self) -> None:
        sites, fallbacks = list(self._new_sites()), list(self._more_fallbacks())
        engines = list(self._more_engines())
        effects = [difference.message for difference in engines]
        # A break splits a graph, which adds engines and leaves pieces too small for one.
        if moved := [d for d in fallbacks if sites and _is_collateral(d.records[0])]:
            fallbacks = [d for d in fallbacks if d not in moved]
            effects.append("more supported operators are left in pieces too small for an engine")
        if regressions := [*sites, *fallbacks]:
            first = regressions[0]
            regressions[0] = replace(first, consequences=(*effects, *first.consequences))
        regressions = regressions or engines
        self._verdict.regressions += regressions
        if not sites:  # What moved out of the graphs and into a site is no better for it.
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


def _not_compiled(models: Sequence[ModelRun], baseline: Baseline) -> Iterator[str]:
    """Those that are missing, and those that had graphs and now have only sites."""
    found = {run.model_name: run for run in models}
    for name, allowed in sorted(baseline.items()):
        had_graphs = allowed.engines or allowed.fallbacks
        if name not in found or (had_graphs and not found[name].compilations):
            yield name


def _unaccounted_for(sites: Sequence[UntracedSite], known: Sequence[str]) -> list[UntracedSite]:
    """Those that may be the new ones: all but those that are still on a known line."""
    others = [site for site in sites if measuring.short_line(site) not in known]
    return others if len(others) >= len(sites) - len(known) else list(sites)


def _is_collateral(record: object) -> bool:
    return isinstance(record, Fallback) and record.kind == reasons.COLLATERAL


def _failure(run: ModelRun, failure: Failure) -> Difference:
    graph = next(graph for graph in run.compilations if graph.failure == failure)
    fate = "cannot be saved" if graph.frontend == "save" else "does not compile"
    culprits = f" at {', '.join(failure.operators)}" if failure.operators else ""
    raw = (failure.tensorrt_message or failure.message).strip().partition("\n")[0]
    cause = failure.cause or f"{failure.error_type}: {raw}"
    at_fault = [f for f in graph.fallbacks if f.operator in failure.operators and not failure.file]
    message = f"{fate} ({failure.category}{culprits}): {cause}"
    return Difference(run.model_name, message, (failure, *at_fault))
