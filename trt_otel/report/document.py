"""The report as JSON. Its keys are a promise: add, or else raise `VERSION`.

A record's keys are its fields, so only what is renamed, grouped, worded or left out is named here.
"""

import dataclasses
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, TextIO

import msgspec

from trt_otel.records import (
    Compilation,
    Fallback,
    Profile,
    SavedModule,
    UntracedSite,
    findings,
    reasons,
)
from trt_otel.records.findings import Finding
from trt_otel.records.job import Job
from trt_otel.records.model import ModelRun
from trt_otel.records.profile import CauseTime
from trt_otel.report import cards, finding_cards, selection, units
from trt_otel.storage.recording import Recording

VERSION = 1

_COSTS = ("boundaries", "shared_boundaries", "boundary_bytes", "stranded_nodes")
_TIMES = ("start_ns", "end_ns")


def write(subject: Recording | Profile, file: TextIO) -> None:
    """A recording's entries go out on a line each, so that the whole is never in memory."""
    if isinstance(subject, Profile):
        whole = msgspec.to_builtins({"version": VERSION} | _profile(subject))
        file.write(json.dumps(whole, indent=2) + "\n")
        return
    lists = {
        "models": map(_model, selection.ranked(subject)),
        "compilations": map(_compilation, subject.compilations),
        "jobs": map(_timed, subject.jobs),
        "recompile_limits": _recompile_limits(subject.untraced),
        "skipped": iter(subject.skipped),
    }
    file.write(f'{{"version": {VERSION}')
    for name, entries in lists.items():
        file.write(f',\n"{name}": [')
        for index, entry in enumerate(entries):
            file.write((",\n" if index else "\n") + _encoded(entry))
        file.write("]")
    file.write("}\n")


def _encoded(entry: object) -> str:
    """In printable ASCII, which is safe for any terminal and any encoding."""
    with suppress(UnicodeError):
        text = msgspec.json.format(msgspec.json.encode(entry), indent=0).decode("ascii")
        if text.isprintable():
            return text
    return json.dumps(msgspec.to_builtins(entry))  # It is slower, and can escape all the rest.


def _fields(record: Any, *left_out: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in _names(record.__class__, left_out)}


@cache
def _names(kind: type, left_out: tuple[str, ...]) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if field.name not in left_out]


def _picked(record: object, *names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}


def _model(model: selection.Standing) -> dict[str, Any]:
    latest, graphs = model.latest, [graph for run in model.runs for graph in run.compilations]
    found = findings.of(latest)
    return {
        "model_name": latest.model_name,
        "run_count": len(model.runs),
        "compilation_count": len(graphs),
        "failure_count": sum(bool(graph.failure) for graph in graphs),
        "needs_attention": model.concern,
        "latest_run": {
            **_picked(latest, "hazards", "hazards_watched", "verification", "slow_causes"),
            "compilation_count": len(latest.compilations),
            "start_time": units.timestamp(latest.start_ns),
            "trace_ids": list(dict.fromkeys(e.trace_id for e in latest.events if e.trace_id)),
            **_picked(latest, "model_version", "dry_run", "no_gpu", "node_count"),
            **_picked(latest, "engine_count", "omitted_fallbacks", "omitted_nodes"),
            **{
                name: list(dict.fromkeys(x for c in latest.compilations for x in getattr(c, name)))
                for name in ("uncounted_operators", "ignored_settings", "caveats")
            },
            **_result(latest, _flat(found)),
            **_picked(latest, "sites_watched", "failures"),
            "untraced": [_site(f.root) for f in found if isinstance(f.root, UntracedSite)],
            "findings": list(map(_finding, found)),
            "profile": _profile(latest.profile) if latest.profile else None,
            "saves": list(map(_timed, latest.saves)),
        },
    }


def _compilation(graph: Compilation) -> dict[str, Any]:
    run = ModelRun(compilations=(graph,))
    has_roots = any(fallback.root for fallback in graph.fallbacks)  # Or it is in order.
    return {
        **_fields(graph, *_TIMES, "phases", "flops_coverage", "forced_engines"),
        "start_time": units.timestamp(graph.start_ns),
        "engines": graph.engines + graph.forced_engines,
        **_result(run, _flat(findings.of(run)) if has_roots else graph.fallbacks),
        # What was known of a compilation that raised, which a run's totals leave out.
        "fallback_count": graph.fallback_count,
        "engine_count": len(graph.engines),
    }


def _result(run: ModelRun, fallbacks: Sequence[Fallback]) -> dict[str, Any]:
    return {
        **_picked(run, "outcome", "fallback_count", "coverage", "seconds"),
        "estimated_flops_coverage": run.flops_coverage,
        "phase_seconds": run.phase_seconds(),
        "fallbacks": list(map(_fallback, fallbacks)),
    }


def _flat(found: Sequence[Finding]) -> list[Fallback]:
    """In the order of the findings, but with collateral after every cause."""
    fallbacks = {id(f): f for each in found for f in (*each.fallbacks, *each.shared)}.values()
    return sorted(fallbacks, key=lambda f: (f.cpu_artifact, f.kind == reasons.COLLATERAL))


def _fallback(fallback: Fallback) -> dict[str, Any]:
    return _fields(fallback, *_COSTS) | {
        "kind": fallback.kind,
        "explanation": cards.why(fallback),
        "remedy": cards.remedy(fallback),
        "estimated_cost": _picked(fallback, *_COSTS),
    }


def _site(site: UntracedSite) -> dict[str, Any]:
    return _fields(site, "time_ns") | {"kind": site.kind, "remedy": cards.remedy(site)}


def _timed(record: SavedModule | Job) -> dict[str, Any]:
    when = {"start_time": units.timestamp(record.start_ns), "seconds": record.seconds}
    return _fields(record, *_TIMES, "phases") | when


def _profile(profile: Profile) -> dict[str, Any]:
    causes = [
        {"name": cause.name, **_picked(cause.rows[0], "reason", "file", "line"), **_measured(cause)}
        for cause in profile.causes
    ]
    return _fields(profile) | _picked(profile, "engine_gpu_ms", "speedup") | {"causes": causes}


def _measured(cause: CauseTime) -> dict[str, Any]:
    return _picked(cause, "gpu_ms", "host_ms", "gain_ms", "work_share")


def _finding(finding: Finding) -> dict[str, Any]:
    return {
        "root": finding.root.key,
        **_picked(finding.root, "reason", "file", "line", "approximate"),
        "followers": [fallback.key for fallback in (*finding.followers, *finding.shared)],
        "node_count": finding.node_count,
        "estimated_cost": _picked(finding, *_COSTS) if finding.fallbacks else None,
        "measured": _measured(finding.measured) if finding.measured else None,
        "remedy": finding_cards.fix_of(finding),
    }


def _recompile_limits(sites: Sequence[UntracedSite]) -> Iterator[dict[str, Any]]:
    limits = (site for site in sites if site.reason == "recompile_limit")
    for row in dict.fromkeys((s.model_name, s.file, s.line, s.detail) for s in limits):
        yield dict(zip(("model_name", "file", "line", "reason"), row, strict=True))
