"""The report as JSON. Its keys are a promise: add, or else raise `VERSION`."""

import json
from typing import Any, TextIO

import msgspec

from trt_otel.records import Compilation, Fallback
from trt_otel.records.model import ModelRun
from trt_otel.report import overview, units, wording
from trt_otel.storage.reading import Recording

VERSION = 1


def write(recording: Recording, file: TextIO) -> None:
    """Each entry goes out on a line of its own, so that the whole is never in memory."""
    report = overview.of(recording, 1)
    lists = {
        "models": (_model(model, report) for model in report.models),
        "compilations": map(_compilation, recording.compilations),
        "recompile_limits": (
            {"model_name": s.model_name, "file": s.file, "line": s.line, "reason": s.detail}
            for s in recording.untraced
            if s.reason == "recompile_limit"
        ),
        "skipped": iter(recording.skipped),
    }
    file.write(f'{{"version": {VERSION}')
    for name, entries in lists.items():
        file.write(f',\n"{name}": [')
        for index, entry in enumerate(entries):
            # The standard encoder, since its ASCII is safe for any terminal and any encoding.
            file.write((",\n" if index else "\n") + json.dumps(msgspec.to_builtins(entry)))
        file.write("]")
    file.write("}\n")


def _model(model: ModelRun, report: overview.Overview) -> dict[str, Any]:
    return {
        "model_name": model.model_name,
        "compilation_count": report.recorded[model.model_name],
        "failure_count": report.failed[model.model_name],
        "latest_run": {"compilation_count": len(model.compilations)} | _result(model),
    }


def _compilation(compilation: Compilation) -> dict[str, Any]:
    return {
        "model_name": compilation.model_name,
        "frontend": compilation.frontend,
        "start_time": units.timestamp(compilation.start_ns),
        "file": compilation.file,
        "line": compilation.line,
        **_result(ModelRun(compilations=(compilation,))),
        # What was known of a compilation that raised, which a model's totals leave out.
        "node_count": compilation.node_count,
        "fallback_count": compilation.fallback_count,
        "engine_count": len(compilation.engines),
        "engines": compilation.engines + compilation.forced_engines,
        "sections": compilation.sections,
        "failure": compilation.failure,
        "dynamo": compilation.dynamo,
        "unmatched_exclusions": compilation.unmatched_exclusions,
        "peak_memory_bytes": compilation.peak_memory_bytes,
        "gpu": compilation.gpu,
        "versions": compilation.versions,
        "settings": compilation.settings,
    }


def _result(model: ModelRun) -> dict[str, Any]:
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
        "fallbacks": [_fallback(fallback) for fallback in model.fallbacks],
        "omitted_fallbacks": model.omitted_fallbacks,
        "omitted_nodes": model.omitted_nodes,
    }


def _fallback(fallback: Fallback) -> dict[str, Any]:
    return {
        "operator": fallback.operator,
        "reason": fallback.reason,
        "kind": fallback.kind,
        "count": fallback.count,
        "detail": fallback.detail,
        "file": fallback.file,
        "line": fallback.line,
        "locations": fallback.locations,
        "module_path": fallback.module_path,
        "input_dtypes": fallback.input_dtypes,
        "input_shapes": fallback.input_shapes,
        "estimated_cost": {
            "boundaries": fallback.boundaries,
            "shared_boundaries": fallback.shared_boundaries,
            "boundary_bytes": fallback.boundary_bytes,
            "stranded_nodes": fallback.stranded_nodes,
        },
        "caused_by": fallback.caused_by,
        "remedy": wording.remedy(fallback),
        "cpu_artifact": fallback.cpu_artifact,
    }
