"""Builds the reports of `check` and `diff`: the verdict, and the figures before and after."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from trt_otel.compare import measuring, profiles
from trt_otel.compare.comparison import Difference, Verdict
from trt_otel.compare.profiles import CauseChange, ProfileChange
from trt_otel.records import Failure, Fallback, Hazard, Profile, hazards
from trt_otel.records.model import ModelRun
from trt_otel.report import answers, cards, measured, runs, slowdown, units
from trt_otel.report.parts import (
    Card,
    Facts,
    Group,
    Line,
    Note,
    Paragraph,
    Part,
    Report,
    Tone,
    Words,
)
from trt_otel.report.selection import TERMINAL
from trt_otel.settings import environment

_MOST_CONSEQUENCES = 5
_GUESSED = "No-GPU mode had to guess, so a GPU may give another result. `check --gpu` uses one."

_PROFILE_FIGURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "latency_ms": ("latency", units.ms),
    "speedup": ("speed-up", lambda speedup: "-" if speedup is None else f"{speedup:.2f}x"),
    "max_output_difference": ("difference from eager", lambda d: "-" if d is None else f"{d:.3g}"),
    "traced_ms": ("a profiled call", units.ms),
    "gpu_ms": ("GPU busy", units.ms),
    "gpu_share": ("in engines", units.percent),
    "work_share": ("multiply-adds in engines", units.percent),
    "engine_calls": ("engine calls", units.times),
    "bound_by": ("bound by", lambda bound: {"gpu": "the GPU", "host": "the host"}.get(bound, "-")),
}


def of_check(verdict: Verdict, baseline: Path, *, updating: bool) -> Report:
    """An update makes the baseline fit, so it leaves out the differences from the baseline."""
    models = units.count(len(verdict.measured), "model")
    if verdict.failures:
        end = "A model does not compile." + f" {baseline} is unchanged." * updating
    elif updating:
        end = f"Updated {baseline} for {models}."
    elif verdict.regressions:
        end = f"This is worse than {baseline} allows. If that is intended, use --update."
    else:
        tighten = " The baseline can be tightened with --update." if verdict.improvements else ""
        end = f"No new fallback in {models}.{tighten}"
    shown = replace(verdict, regressions=[], improvements=[], notes=[]) if updating else verdict
    ends = end, _of_answers(verdict), _GUESSED * bool(verdict.guesses)
    return Report([*_differences(shown), *map(Paragraph, ends)])


def _of_answers(verdict: Verdict) -> str:
    """The last word on hazards, or else on how many of the models were compared."""
    if verdict.hazards:
        records = (record for each in verdict.hazards for record in each.records)
        causes = {record.cause for record in records if isinstance(record, Hazard)}
        flags = " ".join(f"--accept {cause}" for cause in sorted(causes))
        return f"The compile changes an answer. To allow that all the same, use --update {flags}."
    asked = [run for run in verdict.runs if run.verification]
    same = [r for r in asked if r.verification and r.verification.result == hazards.SAME]
    if not asked or verdict.failures:
        return ""
    if not same:
        return "No model was shown to give the same answer."
    which = units.count(len(verdict.runs), "model")
    which = which if len(same) == len(verdict.runs) else f"{len(same):,} of {which}"
    return f"On the example inputs, the answer of {which} is the same{answers.scope(same)}."


def of_diff(verdict: Verdict | None, pairs: Iterable[tuple[ModelRun, ModelRun]]) -> Report:
    """The figures decide nothing. Runs that have only profiles have no verdict."""
    figures = [part for before, after in pairs for part in _model(before, after)]
    if verdict is None:
        return Report(figures)
    faults = (*verdict.hazards, *verdict.failures, *verdict.regressions)
    worse = list(dict.fromkeys(each.model for each in faults))
    is_clear = not (verdict.accepted or verdict.guesses or verdict.narrowed)
    end: Line = Words("No new fallback.", tone="good" if is_clear else "warning")
    if worse:
        end = Words("Worse than before: ", tone="bad"), Words(units.some(worse, 5), "exact"), "."
    return Report([*_differences(verdict), *figures, Paragraph(end)])


def of_profiles(before: Profile, after: Profile) -> Report:
    """Each figure before and after, and then each cause's."""
    change = profiles.compare(before, after)
    facts = {}
    for field, (label, figure) in _PROFILE_FIGURES.items():
        pair = [figure(getattr(profile, field)) for profile in (before, after)]
        facts[label] = "" if pair == ["-", "-"] else " -> ".join(pair)
    parts: list[Part] = [Facts.of(facts)]
    if shown := change.causes[: TERMINAL.causes]:
        heading = (
            "GPU time in PyTorch, the largest change in estimated gain first:"
            if change.figure == "gpu_ms"
            else "Share of the multiply-adds in PyTorch, the largest change first:"
        )
        causes: list[Part] = [_cause(cause, change.figure) for cause in shown]
        if rest := len(change.causes) - len(shown):
            causes.append(Paragraph(f"And {rest:,} more that changed less.", is_caption=True))
        parts.append(Group([Words(heading, "aside")], causes))
    return Report([*parts, *map(Note, (*_cautions(change), *change.notes()))])


def annotations(fault: Difference) -> list[str]:
    """GitHub Actions workflow commands, one for each line at fault."""
    message = f"{fault.model}: {fault.message}\n{_remedy(fault)}".strip()
    hazard = next((record for record in fault.records if isinstance(record, Hazard)), None)
    title = f"title=Torch-TensorRT {'hazard' if hazard else 'fallback'}"
    commands = []
    # GitHub can show only a line of the repository, and a library's is not in it.
    own = [(_relative(hazard.called_from), False)] if hazard and hazard.called_from else []
    for location, approximate in own or _places(fault):
        file, _, line = (_escape(part, ":,") for part in location.rpartition(":"))
        text = message + "\nThis line is approximate." * approximate
        commands.append(f"::error file={file},line={line},{title}::{_escape(text)}")
    return commands or [f"::error {title}::{_escape(message)}"]


def warning(difference: Difference) -> str:
    """The workflow command for what fails nothing, and would go unread in a passing job's log."""
    message = f"{difference.model}: {difference.message}\n{difference.advice}".strip()
    return f"::warning title=Torch-TensorRT::{_escape(message)}"


def _differences(verdict: Verdict) -> Iterator[Card]:
    yield from (_card(each, "FAIL", "bad") for each in verdict.hazards)
    yield from (_card(each, "hazard", "warning") for each in verdict.accepted)
    yield from (_card(each, "FAIL", "bad") for each in (*verdict.failures, *verdict.regressions))
    yield from (_card(each, "save", "warning") for each in verdict.narrowed)
    yield from (_card(each, "guess", "warning") for each in verdict.guesses)
    yield from (_card(each, "better", "good") for each in verdict.improvements)
    yield from (_card(each, "note", "quiet") for each in verdict.notes)


def _card(difference: Difference, label: str, tone: Tone) -> Card:
    lines = (units.path(at) + units.APPROXIMATE * rough for at, rough in _places(difference))
    facts: dict[str, Line] = {"at": Words("\n".join(lines), "exact")}
    first = difference.records[0] if difference.records and difference.is_explained else None
    if isinstance(first, Hazard):
        facts |= {"why": cards.why(first), **answers.evidence(first)}
    elif first:
        consequences = list(difference.consequences)
        if (rest := len(consequences) - _MOST_CONSEQUENCES) > 0:
            consequences[_MOST_CONSEQUENCES:] = [f"and {rest:,} more"]
        facts["call"] = Words(first.call, "exact") if isinstance(first, Fallback) else ""
        facts["why"] = "" if cards.why(first) in difference.message else cards.why(first)
        facts["with it"] = "\n".join(consequences)
    facts["fix"] = _remedy(difference)
    if isinstance(first, Failure):
        raw = (first.tensorrt_message or first.message).strip().partition("\n")[0]
        if raw not in difference.message:
            facts["message"] = Words(f"{first.error_type}: {raw}", "quote")
    title = Words(difference.model, "exact"), f": {difference.message}"
    return Card([title], Facts.of(facts), label, tone)


def _remedy(difference: Difference) -> str:
    has_own = difference.records and difference.is_explained
    return cards.remedy(difference.records[0]) if has_own else difference.advice


def _places(difference: Difference) -> list[tuple[str, bool]]:
    found = (place for record in difference.records for place in cards.places(record))
    return list(dict.fromkeys((_relative(location), rough) for location, rough in found))


def _relative(location: str) -> str:
    root = os.path.join(environment.text("GITHUB_WORKSPACE") or os.getcwd(), "")
    return location.removeprefix(root)


def _escape(text: str, also: str = "") -> str:
    """Line breaks and other control characters too, so that the text stays in its one command."""
    return "".join(
        "".join(f"%{byte:02X}" for byte in character.encode(errors="replace"))
        if character in "%" + also or not character.isprintable()
        else character
        for character in text
    )


def _model(before: ModelRun, after: ModelRun) -> Iterator[Group]:
    """Nothing, if nothing differs."""
    old, new = _summary(before), _summary(after)
    facts = {name: f"{old[name]} -> {new[name]}" for name in old if old[name] != new[name]}
    facts |= slowdown.facts(before, after)
    facts["versions"] = _changed(_versions(before), _versions(after), "unknown")
    facts["settings"] = _changed(_settings(before), _settings(after), "default")
    parts: list[Part] = [Facts.of(facts)]
    if before.profile and after.profile:
        parts += of_profiles(before.profile, after.profile).parts
    names = dict.fromkeys(map(runs.title, (before, after)))
    if any(facts.values()) or len(parts) > 1 or len(names) > 1:
        yield Group([Words(" -> ".join(names), "name")], parts)


def _summary(run: ModelRun) -> dict[str, str]:
    """As in the verdict, a graph that was built repeatedly has its engines and nodes once."""
    once = measuring.distinct(run)
    traced_only = " of the traced graphs" if run.untraced and run.node_count else ""
    return {
        "outcome": ", ".join(each.text for each in (runs.outcome(run), *runs.marks(run))),
        "graphs": f"{runs.graph_count(run):,}",
        "sites": f"{len(run.untraced):,}" if run.sites_watched else "not looked for",
        "engines": f"{measuring.engine_count(once):,}",
        "in PyTorch": f"{once.fallback_count:,} of {once.node_count:,} nodes",
        "coverage": units.percent(once.coverage) + traced_only,
    }


def _changed(before: Mapping[str, str], after: Mapping[str, str], absent: str) -> str:
    return "\n".join(
        f"{name} {before.get(name, absent)} -> {after.get(name, absent)}"
        for name in {**after, **before}
        if before.get(name) != after.get(name)
    )


def _versions(run: ModelRun) -> dict[str, str]:
    versions = {name: value for c in run.compilations for name, value in c.versions.items()}
    gpus = [graph.gpu for graph in run.compilations if graph.gpu]
    return versions | ({"GPU": gpus[-1]} if gpus else {})


def _settings(run: ModelRun) -> dict[str, str]:
    return {name: value for c in run.compilations for name, value in c.settings.items()}


def _cause(cause: CauseChange, figure: str) -> Card:
    pair = cause.before, cause.after
    values = (getattr(each, figure, None) for each in pair)
    before, after = ("not counted" if n is None else _PROFILE_FIGURES[figure][1](n) for n in values)
    change = f"{before} -> {after}"
    if not all(pair):
        change = f"gone, was {before}" if cause.before else f"new, {after}"
    facts = {}
    if figure == "gpu_ms":
        hosts = (units.ms(each.host_ms) if each else "none" for each in pair)
        gains = (measured.gain(each) if each else "none" for each in pair)
        facts["host"] = " -> ".join(hosts) + " under the profiler"
        facts["gain"] = " -> ".join(gains) + " (estimate)"
    return Card([Words(cause.name, "subject"), change], Facts(facts))


def _cautions(change: ProfileChange) -> Iterator[str]:
    before, after = change.before, change.after
    if before.gpu and after.gpu and before.gpu != after.gpu:
        yield f"The profiles were taken on different GPUs: {before.gpu} and {after.gpu}."
    if before.no_gpu != after.no_gpu:
        yield "Only one of the profiles was taken on a GPU, so times cannot be compared."
    elif not change.figure:
        yield "Operators cannot be compared: one profile does not show what ran in engines."
    if before.latency_ms and after.latency_ms:
        spread = max(before.latency_spread_ms or 0, after.latency_spread_ms or 0)
        if abs(after.latency_ms - before.latency_ms) < spread:
            yield f"The change in latency is within its spread of {units.ms(spread)}."
