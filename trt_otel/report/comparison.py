"""What changed between two recordings, model by model."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TextIO

from trt_otel.records import Compilation, Fallback
from trt_otel.records.model import ModelRun
from trt_otel.report import units, wording
from trt_otel.report.console import Printer


@dataclass(frozen=True)
class Change:
    """A fallback that is new, gone, or not the same in its nodes or its boundaries."""

    before: Fallback | None
    after: Fallback | None

    @property
    def is_worse(self) -> bool:
        return _real_nodes(self.after) > _real_nodes(self.before)


@dataclass(frozen=True)
class Comparison:
    before: ModelRun | None
    after: ModelRun | None

    @property
    def comparable(self) -> bool:
        """A compile that raised has not lost its fallbacks, nor gained them by being mended."""
        return bool(
            self.after and self.after.runnable and (not self.before or self.before.runnable)
        )

    @property
    def changes(self) -> list[Change]:
        if not self.comparable:
            return []
        before, after = _by_key(self.before), _by_key(self.after)
        pairs = ((before.get(key), after.get(key)) for key in after | before)
        changes = [Change(old, new) for old, new in pairs if _measures(old) != _measures(new)]
        return sorted(changes, key=lambda change: not change.is_worse)

    @property
    def newly_fails(self) -> bool:
        return bool(
            self.after and self.after.failures and not (self.before and self.before.failures)
        )

    @property
    def is_worse(self) -> bool:
        return self.newly_fails or self._omits_more or any(c.is_worse for c in self.changes)

    @property
    def _omits_more(self) -> bool:
        """Growth among the fallbacks that a cap left unnamed."""
        if not (self.comparable and self.before and self.after and self.after.omitted_nodes):
            return False
        return self.after.fallback_count > self.before.fallback_count


def compare(before: Iterable[Compilation], after: Iterable[Compilation]) -> list[Comparison]:
    """Pairs models by name; or, if there is one on each side, whatever they are called."""
    old = {model.model_name: model for model in ModelRun.by_model(before)}
    new = {model.model_name: model for model in ModelRun.by_model(after)}
    if len(old) == len(new) == 1:
        return [Comparison(*old.values(), *new.values())]
    return [Comparison(old.get(name), new.get(name)) for name in new | old]


def write(comparisons: list[Comparison], file: TextIO) -> None:
    printer = Printer(file)
    for comparison in comparisons:
        _model(printer, comparison)
        printer.line()
    if worse := [wording.title(c.after) for c in comparisons if c.after and c.is_worse]:
        printer.line(("More fallback, or a new failure, in ", "red"), wording.some(worse, 5), ".")
    else:
        printer.line(("No new fallback.", "green"))


def _model(printer: Printer, comparison: Comparison) -> None:
    before, after = comparison.before, comparison.after
    if before and after:
        printer.line((_arrow(wording.title(before), wording.title(after)), "bold"))
        printer.facts(dict(_figures(before, after)), 2, 12)
    elif only := before or after:
        printer.line((wording.title(only), "bold"), "  only in ", "BEFORE" if before else "AFTER")
        printer.line(wording.result(only), indent=2)
    for failure in after.failures[:3] if after and comparison.newly_fails else ():
        printer.line()
        printer.line(wording.failure_title(failure), indent=2, label=("fails    ", "red"))
        printer.facts(wording.of_failure(failure), 11, 10)
    for change in comparison.changes:
        printer.line()
        _change(printer, change)
    if any(model and model.omitted_nodes for model in (before, after)):
        printer.line()
        printer.line(
            "Some fallbacks did not fit on their spans, so this list may be wrong.", indent=2
        )


def _figures(before: ModelRun, after: ModelRun) -> Iterator[tuple[str, str]]:
    old, new = _summary(before), _summary(after)
    yield from ((name, _arrow(old[name], new[name])) for name in old)
    yield "phases", _differences(_phases(before), _phases(after), "-")
    yield "versions", _differences(_versions(before), _versions(after), "unknown")
    yield "settings", _differences(_settings(before), _settings(after), "default")


def _summary(model: ModelRun) -> dict[str, str]:
    flops = "" if model.flops_coverage is None else units.percent(model.flops_coverage)
    return {
        "outcome": ", ".join([model.outcome, *wording.marks(model)]),
        "graphs": f"{len(model.compilations):,}",
        "engines": f"{model.engine_count:,}",
        "in PyTorch": f"{model.fallback_count:,} of {model.node_count:,} nodes",
        "coverage": units.percent(model.coverage),
        "FLOPs": flops and f"{flops} (estimated)",
        "time": units.duration(model.seconds),
    }


def _change(printer: Printer, change: Change) -> None:
    before, after = change.before, change.after
    fallback = after or before
    assert fallback
    word = "changed" if before and after else "new" if after else "gone"
    counts = _arrow(*(f"x{(side or fallback).count}" for side in (before, after)))
    printer.line(
        (fallback.operator, "bold cyan"),
        f" {counts}  ",
        (wording.CPU_ARTIFACT if fallback.cpu_artifact else fallback.reason, "yellow"),
        indent=2,
        label=(f"{word:9}", "red" if change.is_worse else "dim" if after else "green"),
    )
    facts = wording.of_fallback(fallback)
    if before and after and (wording.cost(before) or wording.cost(after)):
        facts["cost"] = _arrow(wording.cost(before), wording.cost(after)) + " (estimated)"
    labels = ("detail", "cause", "where", "cost", "fix") if change.is_worse else ("cost",)
    printer.facts({label: facts.get(label, "") for label in labels}, 11)


def _arrow(before: str, after: str) -> str:
    return after if before == after else f"{before or '-'} -> {after or '-'}"


def _differences(before: Mapping[str, str], after: Mapping[str, str], absent: str) -> str:
    return "\n".join(
        f"{name} {before.get(name, absent)} -> {after.get(name, absent)}"
        for name in {**after, **before}
        if before.get(name) != after.get(name)
    )


def _phases(model: ModelRun) -> dict[str, str]:
    return {phase: units.duration(seconds) for phase, seconds in model.phase_seconds().items()}


def _versions(model: ModelRun) -> dict[str, str]:
    last = model.compilations[-1]
    return last.versions | ({"GPU": last.gpu} if last.gpu else {})


def _settings(model: ModelRun) -> dict[str, str]:
    return {name: value for c in model.compilations for name, value in c.settings.items()}


def _by_key(model: ModelRun | None) -> dict[tuple[str, bool], Fallback]:
    return {(f.key, f.cpu_artifact): f for f in model.fallbacks} if model else {}


def _measures(fallback: Fallback | None) -> tuple[int, int] | None:
    return (fallback.count, fallback.boundaries) if fallback else None


def _real_nodes(fallback: Fallback | None) -> int:
    return fallback.count if fallback and not fallback.cpu_artifact else 0
