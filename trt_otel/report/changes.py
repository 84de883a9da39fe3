"""The figures of a model before and after, as text. None of them decides the verdict."""

from collections.abc import Iterator, Mapping

from trt_otel.compare import profiles
from trt_otel.records.model import ModelRun
from trt_otel.report import profile_text, units, wording
from trt_otel.report.console import Printer

# Compile times vary from run to run, so a smaller change than both of these is left out.
_LEAST_SECONDS = 1.0
_LEAST_SHARE = 0.1


def show(printer: Printer, before: ModelRun, after: ModelRun) -> None:
    """Prints what differs, and nothing if nothing does."""
    figures = {label: text for label, text in _figures(before, after) if text}
    names = wording.title(before), wording.title(after)
    if figures or names[0] != names[1] or (before.profile and after.profile):
        printer.line()
        printer.line((" -> ".join(dict.fromkeys(names)), "bold"))
        printer.facts(figures, 2, 12)
    if before.profile and after.profile:
        profile_text.show_changes(printer, profiles.compare(before.profile, after.profile))


def _figures(before: ModelRun, after: ModelRun) -> Iterator[tuple[str, str]]:
    old, new = _summary(before), _summary(after)
    yield from ((name, f"{old[name]} -> {new[name]}") for name in old if old[name] != new[name])
    if wording.builds_nothing(before) == wording.builds_nothing(after):
        yield "time", _time(before.seconds, after.seconds)
        yield "phases", "\n".join(_phases(before.phase_seconds(), after.phase_seconds()))
    yield "versions", _differences(_versions(before), _versions(after), "unknown")
    yield "settings", _differences(_settings(before), _settings(after), "default")


def _summary(run: ModelRun) -> dict[str, str]:
    traced_only = " of the traced graphs" if run.untraced and run.node_count else ""
    return {
        "outcome": ", ".join([wording.outcome(run), *wording.marks(run)]),
        "graphs": f"{wording.graph_count(run):,}",
        "sites": f"{len(run.untraced):,}" if run.sites_watched else "not looked for",
        "engines": f"{run.engine_count:,}",
        "in PyTorch": f"{run.fallback_count:,} of {run.node_count:,} nodes",
        "coverage": units.percent(run.coverage) + traced_only,
    }


def _time(before: float, after: float) -> str:
    if abs(after - before) < max(_LEAST_SECONDS, _LEAST_SHARE * before):
        return ""
    return f"{units.duration(before)} -> {units.duration(after)}"


def _phases(before: Mapping[str, float], after: Mapping[str, float]) -> Iterator[str]:
    for phase in {**after, **before}:
        if change := _time(before.get(phase, 0), after.get(phase, 0)):
            yield f"{wording.phase_name(phase)} {change}"


def _differences(before: Mapping[str, str], after: Mapping[str, str], absent: str) -> str:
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
