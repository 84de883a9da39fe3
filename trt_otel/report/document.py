"""The report as JSON. Its keys are a promise: add, or else raise `VERSION`."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, TextIO

import msgspec

from trt_otel.records import Compilation, Fallback, SavedModule, UntracedSite, findings, reasons
from trt_otel.records.findings import Finding
from trt_otel.records.model import ModelRun
from trt_otel.report import attention, facts, overview, profile_json, units
from trt_otel.storage.recording import Recording

VERSION = 1


def write(recording: Recording, file: TextIO) -> None:
    """Each entry goes out on a line of its own, so that the whole is never in memory."""
    report = overview.of(recording, 1)
    lists = {
        "models": (_model(report.runs[model.model_name]) for model in report.models),
        "compilations": map(_compilation, recording.compilations),
        "recompile_limits": _recompile_limits(recording.untraced),
        "skipped": iter(recording.skipped),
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


def _model(runs: Sequence[ModelRun]) -> dict[str, Any]:
    latest = runs[0]
    found = findings.of(latest)
    return {
        "model_name": latest.model_name,
        "run_count": len(runs),
        "compilation_count": sum(len(run.compilations) for run in runs),
        "failure_count": sum(bool(graph.failure) for run in runs for graph in run.compilations),
        "needs_attention": attention.concern(latest).why,
        "latest_run": {
            "compilation_count": len(latest.compilations),
            "start_time": units.timestamp(latest.start_ns),
            "trace_ids": list(dict.fromkeys(e.trace_id for e in latest.events if e.trace_id)),
            **_result(latest, _flat(found)),
            "sites_watched": latest.sites_watched,
            "untraced": [_site(f.root) for f in found if isinstance(f.root, UntracedSite)],
            "findings": list(map(_finding, found)),
            "failures": latest.failures,
            "profile": profile_json.of(latest.profile) if latest.profile else None,
            "saves": list(map(_save, latest.saves)),
        },
    }


def _recompile_limits(sites: Sequence[UntracedSite]) -> Iterator[dict[str, Any]]:
    limits = (site for site in sites if site.reason == "recompile_limit")
    for row in dict.fromkeys((s.model_name, s.file, s.line, s.detail) for s in limits):
        yield dict(zip(("model_name", "file", "line", "reason"), row, strict=True))


def _compilation(compilation: Compilation) -> dict[str, Any]:
    run = ModelRun(compilations=(compilation,))
    has_roots = any(fallback.root for fallback in compilation.fallbacks)  # Or it is in order.
    return {
        "model_name": compilation.model_name,
        "frontend": compilation.frontend,
        "start_time": units.timestamp(compilation.start_ns),
        "file": compilation.file,
        "line": compilation.line,
        "trace_id": compilation.trace_id,
        **_result(run, _flat(findings.of(run)) if has_roots else compilation.fallbacks),
        # What was known of a compilation that raised, which a model's totals leave out.
        "node_count": compilation.node_count,
        "fallback_count": compilation.fallback_count,
        "engine_count": len(compilation.engines),
        "engines": compilation.engines + compilation.forced_engines,
        "sections": compilation.sections,
        "failure": compilation.failure,
        "dynamo": compilation.dynamo,
        "unmatched_exclusions": compilation.unmatched_exclusions,
        "ignored_settings_remedies": compilation.ignored_settings_remedies,
        "engine_flops": compilation.engine_flops,
        "half_precision_flops": compilation.half_precision_flops,
        "peak_memory_bytes": compilation.peak_memory_bytes,
        "gpu": compilation.gpu,
        "versions": compilation.versions,
        "settings": compilation.settings,
    }


def _flat(found: Sequence[Finding]) -> list[Fallback]:
    """In the order of the findings, but with collateral after every cause."""
    fallbacks = {id(f): f for each in found for f in (*each.fallbacks, *each.shared)}.values()
    return sorted(fallbacks, key=lambda f: (f.cpu_artifact, f.kind == reasons.COLLATERAL))


def _result(model: ModelRun, fallbacks: Sequence[Fallback]) -> dict[str, Any]:
    return {
        "model_version": model.model_version,
        "outcome": model.outcome,
        "dry_run": model.dry_run,
        "no_gpu": model.no_gpu,
        "node_count": model.node_count,
        "fallback_count": model.fallback_count,
        "engine_count": model.engine_count,
        "coverage": model.coverage,
        "estimated_flops_coverage": model.flops_coverage,
        "seconds": model.seconds,
        "phase_seconds": model.phase_seconds(),
        "fallbacks": [_fallback(fallback) for fallback in fallbacks],
        "omitted_fallbacks": model.omitted_fallbacks,
        "omitted_nodes": model.omitted_nodes,
        **{
            name: list(dict.fromkeys(each for c in model.compilations for each in getattr(c, name)))
            for name in ("uncounted_operators", "ignored_settings", "caveats")
        },
    }


def _fallback(fallback: Fallback) -> dict[str, Any]:
    return {
        "operator": fallback.operator,
        "reason": fallback.reason,
        "kind": fallback.kind,
        "count": fallback.count,
        "detail": fallback.detail,
        "call": fallback.call,
        "explanation": facts.why(fallback),
        "condition": fallback.condition,
        **_place(fallback),
        "locations": fallback.locations,
        "module_path": fallback.module_path,
        "input_dtypes": fallback.input_dtypes,
        "input_shapes": fallback.input_shapes,
        "estimated_cost": _estimated_cost(fallback),
        "root": fallback.root,
        "caused_by": fallback.caused_by,
        "remedy": facts.remedy(fallback),
        "cpu_artifact": fallback.cpu_artifact,
    }


def _site(site: UntracedSite) -> dict[str, Any]:
    return {
        "reason": site.reason,
        "kind": site.kind,
        "cause": site.cause,
        **_place(site),
        "function": site.function,
        "detail": site.detail,
        "remedy": facts.remedy(site),
        "trace_id": site.trace_id,
    }


def _finding(finding: Finding) -> dict[str, Any]:
    measured, figures = finding.measured, ("gpu_ms", "host_ms", "gain_ms", "work_share")
    return {
        "root": finding.root.key,
        "reason": finding.root.reason,
        "followers": [fallback.key for fallback in (*finding.followers, *finding.shared)],
        "node_count": finding.node_count,
        **_place(finding.root),
        "estimated_cost": _estimated_cost(finding) if finding.fallbacks else None,
        "measured": {name: getattr(measured, name) for name in figures} if measured else None,
        "remedy": facts.remedy(finding.root),
    }


def _save(module: SavedModule) -> dict[str, Any]:
    return {
        "start_time": units.timestamp(module.start_ns),
        "seconds": module.seconds,
        "size_bytes": module.size_bytes,
        "file": module.file,
        "line": module.line,
    }


def _place(record: Fallback | UntracedSite) -> dict[str, Any]:
    return {"file": record.file, "line": record.line, "approximate": record.approximate}


def _estimated_cost(costly: Fallback | Finding) -> dict[str, int]:
    return {
        "boundaries": costly.boundaries,
        "shared_boundaries": costly.shared_boundaries,
        "boundary_bytes": costly.boundary_bytes,
        "stranded_nodes": costly.stranded_nodes,
    }
