"""Compares compilations with a baseline."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from trt_otel.records import Compilation, Fallback, reasons
from trt_otel.storage.baseline import Allowance, Baseline


class UndecidableError(Exception):
    """The compilations cannot answer the question, so the gate must not pass."""


@dataclass(frozen=True)
class Finding:
    model: str
    message: str
    locations: tuple[str, ...] = ()  # "file:line"
    remedy: str = ""


@dataclass
class Verdict:
    measured: Baseline
    failures: list[Finding] = field(default_factory=list)  # No baseline allows these.
    regressions: list[Finding] = field(default_factory=list)
    improvements: list[Finding] = field(default_factory=list)
    notes: list[Finding] = field(default_factory=list)


def judge(compilations: Iterable[Compilation], baseline: Baseline) -> Verdict:
    verdict = Verdict(measured={})
    for model, group in sorted(_by_model(compilations).items()):
        if failures := [each for each in group if not each.produced_module]:
            verdict.failures += dict.fromkeys(map(_failure, failures))
            continue
        verdict.measured[model] = measured = _measure(group)
        _compare(verdict, model, group, measured, baseline.get(model))
    seen = verdict.measured.keys() | {failure.model for failure in verdict.failures}
    verdict.notes += [
        Finding(model, "is in the baseline, but was not compiled")
        for model in sorted(baseline.keys() - seen)
    ]
    return verdict


def _by_model(compilations: Iterable[Compilation]) -> dict[str, list[Compilation]]:
    models = defaultdict(list)
    dry_runs = 0
    for compilation in compilations:
        name = compilation.model_name
        if "dryrun" in compilation.settings:
            dry_runs += 1
        elif compilation.outcome == "unknown":
            raise UndecidableError(f"the result for {name} is unknown: see `trt-otel doctor`")
        elif compilation.omitted_fallbacks:
            raise UndecidableError(
                f"{compilation.omitted_fallbacks} fallbacks of {name} were left off its span. "
                "Check the command itself, or record it with OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT and "
                "OTEL_SPAN_EVENT_COUNT_LIMIT raised"
            )
        elif compilation.frontend != "refit":
            models[name].append(compilation)
    if not models:
        why = ", only dry runs, which can differ from a real one" if dry_runs else ""
        raise UndecidableError(f"no compilation was found{why}")
    return models


def _measure(compilations: Sequence[Compilation]) -> Allowance:
    """Adds up a model's graphs. One that was compiled repeatedly counts once."""
    engines = 0
    fallbacks: Counter[str] = Counter()
    for compilation in {_graph_identity(each): each for each in compilations}.values():
        engines += len(compilation.engines) - _cuts_by_artifacts(compilation)
        fallbacks.update({f.key: f.count for f in compilation.fallbacks if not f.cpu_artifact})
    return Allowance(engines, dict(fallbacks))


def _graph_identity(compilation: Compilation) -> Hashable:
    return (
        (compilation.file, compilation.line),
        frozenset((fallback.key, fallback.count) for fallback in compilation.fallbacks),
        tuple((engine.node_count, engine.operators) for engine in compilation.engines),
    )


def _cuts_by_artifacts(compilation: Compilation) -> int:
    """A CPU artefact with an engine on either side has cut one engine in two."""
    artifacts = [fallback for fallback in compilation.fallbacks if fallback.cpu_artifact]
    operators = {fallback.operator for fallback in artifacts}
    between_engines = sum(section.operator in operators for section in compilation.sections[1:-1])
    return min(between_engines, sum(fallback.boundaries for fallback in artifacts) // 2)


def _compare(
    verdict: Verdict,
    model: str,
    compilations: Sequence[Compilation],
    measured: Allowance,
    allowed: Allowance | None,
) -> None:
    fallbacks: defaultdict[str, list[Fallback]] = defaultdict(list)
    for fallback in sorted((f for c in compilations for f in c.fallbacks), key=lambda f: f.rank):
        fallbacks[fallback.key].append(fallback)
    limits = allowed.fallbacks if allowed else {}
    for key, group in fallbacks.items():
        nodes, limit = measured.fallbacks.get(key, 0), limits.get(key, 0)
        if not nodes and group[0].kind != reasons.COLLATERAL:
            message = f"{group[0].operator} falls back only when traced on the CPU: not counted"
            verdict.notes.append(Finding(model, message))
        elif nodes > limit:
            verdict.regressions.append(_regression(model, group, nodes, limit))
    verdict.improvements += [
        Finding(model, f"{key} is down from {limit} to {measured.fallbacks.get(key, 0)}")
        for key, limit in sorted(limits.items())
        if measured.fallbacks.get(key, 0) < limit
    ]
    if allowed is None:
        verdict.notes.append(Finding(model, "is not in the baseline, so no fallback is allowed"))
    elif measured.engines != allowed.engines:
        more = measured.engines > allowed.engines
        message = (
            f"engines are {'up' if more else 'down'} from {allowed.engines} to {measured.engines}"
        )
        cuts = [
            f for group in fallbacks.values() for f in group if f.boundaries + f.shared_boundaries
        ]
        if more:
            verdict.regressions.append(Finding(model, message, _locations(cuts)))
        elif not any(regression.model == model for regression in verdict.regressions):
            verdict.improvements.append(Finding(model, message))


def _regression(model: str, group: Sequence[Fallback], nodes: int, limit: int) -> Finding:
    first = group[0]
    cause = f"{first.reason}: {first.detail}" if first.detail else first.reason
    change = f"is up from {limit} to {nodes} nodes" if limit else f"x{nodes} is a new fallback"
    remedy = first.remedy or reasons.describe(first.reason).remedy
    return Finding(model, f"{first.operator} {change} ({cause})", _locations(group), remedy)


def _locations(fallbacks: Iterable[Fallback]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(place for fallback in fallbacks for place in fallback.locations))


def _failure(compilation: Compilation) -> Finding:
    failure = compilation.failure
    assert failure is not None
    culprits = f" at {', '.join(failure.operators)}" if failure.operators else ""
    text = (failure.tensorrt_message or failure.message).partition("\n")[0]
    message = f"does not compile ({failure.category}{culprits}): {failure.error_type}: {text}"
    at_fault = [f for f in compilation.fallbacks if f.operator in failure.operators]
    return Finding(compilation.model_name, message, _locations(at_fault), failure.remedy)
