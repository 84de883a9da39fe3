"""The sentences that the terminal, Markdown and HTML reports share."""

from collections.abc import Sequence
from pathlib import PureWindowsPath

from trt_otel.records import (
    Compilation,
    Engine,
    Failure,
    Fallback,
    Phase,
    UnmatchedExclusion,
    UntracedSite,
    reasons,
)
from trt_otel.records.model import ModelRun
from trt_otel.report import units

Facts = dict[str, str]  # By label. Only a message can have several lines.

CPU_ARTIFACT = "artefact of tracing on the CPU"


def title(model: ModelRun) -> str:
    return (model.model_name or "(unnamed)") + (
        f" (version {model.model_version})" if model.model_version else ""
    )


def marks(model: ModelRun) -> list[str]:
    """What keeps this from being taken for a production build."""
    return ["no-GPU mode"] * model.no_gpu + ["dry run"] * model.dry_run


def result(model: ModelRun) -> str:
    if not model.node_count:
        return "No module was produced." if not model.runnable else outcome(model.outcome)
    nodes = units.count(model.node_count, "node")
    if not model.engine_count and model.fallback_count:
        return f"{model.fallback_count:,} of {nodes} in PyTorch, and no TensorRT engine."
    built = units.count(model.engine_count, "TensorRT engine")
    if not model.fallback_count:
        return f"{nodes} in {built}, and none in PyTorch."
    shares = units.percent(model.coverage) + " of nodes"
    if model.flops_coverage is not None:
        shares += f", an estimated {units.percent(model.flops_coverage)} of FLOPs"
    return f"{model.node_count - model.fallback_count:,} of {nodes} in {built}: {shares}."


def outcome(name: str) -> str:
    return reasons.OUTCOMES.get(name, reasons.OUTCOMES["unknown"])


def origin(compilation: Compilation) -> str:
    dynamo = compilation.dynamo
    graph = f" graph {dynamo.compile_id}" if dynamo else ""
    place = f" at {units.path(compilation.file)}:{compilation.line}" if compilation.file else ""
    return compilation.frontend + graph + place


def brief_origin(compilation: Compilation) -> str:
    """What tells it from its neighbours in a list."""
    dynamo, name = compilation.dynamo, PureWindowsPath(compilation.file).name  # Either slash.
    which = f"graph {dynamo.compile_id}" if dynamo else units.moment(compilation.start_ns)
    return which + (f", {name}:{compilation.line}" if name else "")


def why(fallback: Fallback) -> str:
    if fallback.cpu_artifact:
        return "It falls back only because the model was traced on CPU tensors, not on a GPU."
    return reasons.describe(fallback.reason).meaning


def remedy(fallback: Fallback) -> str:
    if fallback.cpu_artifact:
        return fallback.remedy or "Nothing to fix. Compile on a GPU to see the real result."
    return fallback.remedy or reasons.describe(fallback.reason).remedy


def locations(fallback: Fallback) -> list[str]:
    return list(dict.fromkeys(units.path(p) for p in (fallback.location, *fallback.locations) if p))


def where(fallback: Fallback) -> str:
    first, *others = locations(fallback) or [""]
    module = f"in {fallback.module_path}" if fallback.module_path else ""
    # Further lines of the same file need no second path.
    same_file = f"{units.path(fallback.file)}:"
    others = [f"line {p[len(same_file) :]}" if p.startswith(same_file) else p for p in others]
    return f"{first} {module}".strip() + (f"; also {some(others, 3)}" if others else "")


def cost(fallback: Fallback) -> str:
    """An estimate, which the caller must say."""
    if fallback.cpu_artifact:
        return ""
    parts = []
    if fallback.boundaries:
        parts.append(units.count(fallback.boundaries, "engine boundary", "engine boundaries"))
    if fallback.shared_boundaries:
        shared = units.count(fallback.shared_boundaries, "boundary", "boundaries")
        parts.append(f"{shared} shared with other fallbacks")
    if fallback.boundary_bytes:
        parts.append(f"{units.size(fallback.boundary_bytes)} crossing")
    if fallback.stranded_nodes:
        parts.append(units.count(fallback.stranded_nodes, "supported node") + " stranded")
    return ", ".join(parts)


def causes(fallback: Fallback) -> str:
    return some([key.partition(".")[2] for key in fallback.caused_by], 3)


def inputs(fallback: Fallback) -> str:
    pairs = zip(fallback.input_dtypes, fallback.input_shapes, strict=False)
    return some([f"{dtype} {shape}" for dtype, shape in pairs], 6)


def of_fallback(fallback: Fallback) -> Facts:
    return _known(
        why=why(fallback),
        detail=fallback.detail,
        cause=causes(fallback),
        where=where(fallback),
        inputs=inputs(fallback),
        cost=cost(fallback) and f"{cost(fallback)} (estimated)",
        fix=remedy(fallback),
    )


def failure_title(failure: Failure) -> str:
    phase = f" in {failure.phase}" if failure.phase else ""
    fate = "; torch.compile kept the graph in PyTorch" if failure.swallowed else ""
    return f"{failure.error_type}{phase}{fate}"


def of_failure(failure: Failure) -> Facts:
    meaning = reasons.FAILURE_CATEGORIES.get(failure.category)
    return _known(
        why=failure.category + (f": {meaning}" if meaning else ""),
        at=", ".join(failure.operators),
        message=failure.message.strip(),
        TensorRT=failure.tensorrt_message.strip(),
        fix=failure.remedy,
    )


def notes(model: ModelRun) -> list[str]:
    found = [_unmatched(unmatched) for unmatched in model.unmatched_exclusions]
    if model.omitted_fallbacks or model.omitted_nodes:
        pairs = units.count(model.omitted_fallbacks, "more fallback")
        found.append(
            f"{pairs} ({units.count(model.omitted_nodes, 'node')}) did not fit on the span. Raise "
            "`OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT` and `OTEL_SPAN_EVENT_COUNT_LIMIT` to record them."
        )
    return found


def recompile_limit(limit: UntracedSite) -> str:
    return (
        f"{limit.model_name}: the frame at {units.path(limit.file)}:{limit.line} reached "
        f"Dynamo's recompile limit, and new variants of it run in PyTorch. {limit.detail}"
    ).strip()


def engine_name(engine: Engine) -> str:
    return "engine" if engine.id is None else f"engine {engine.id}"


def engine_summary(engine: Engine) -> str:
    parts = [units.count(engine.node_count, "node")]
    if engine.forced:
        parts.append("forced into PyTorch")
    elif engine.size_bytes is not None:
        parts.append(units.size(engine.size_bytes))
    if engine.cache_result != "off":
        parts.append(f"cache {engine.cache_result}")
    return ", ".join(parts)


def engines(compilation: Compilation) -> list[str]:
    every = (*compilation.engines, *compilation.forced_engines)
    return [f"{engine_name(engine)}: {engine_summary(engine)}" for engine in every]


def span_note(phase: Phase) -> str:
    parts = (
        phase.error_type,
        engine_summary(phase.engine) if phase.engine else phase.cache_result,
        phase.partition.partitioner if phase.partition else "",
        f"{phase.omitted_steps:,} steps not recorded" if phase.omitted_steps else "",
    )
    return ", ".join(filter(None, parts))


def main_phases(model: ModelRun) -> dict[str, float]:
    """Phases of under 2% of the whole are given together."""
    phases, least = model.phase_seconds(), 0.02 * model.seconds
    shown = {phase: seconds for phase, seconds in phases.items() if seconds >= least}
    if len(shown) < len(phases):
        shown["the rest"] = sum(seconds for seconds in phases.values() if seconds < least)
    return shown


def times(model: ModelRun) -> str:
    phases = main_phases(model).items()
    return ", ".join(f"{phase} {units.duration(seconds)}" for phase, seconds in phases)


def environment(compilation: Compilation) -> Facts:
    peak, dynamo = compilation.peak_memory_bytes, compilation.dynamo
    return _known(
        recompiled=(dynamo.recompile_reason or "yes") if dynamo and dynamo.recompilation else "",
        settings=", ".join(f"{name}={value}" for name, value in compilation.settings.items()),
        versions=", ".join(f"{name} {value}" for name, value in compilation.versions.items()),
        GPU=compilation.gpu,
        memory=f"{units.size(peak)} at the process's peak" if peak else "",
    )


def some(items: Sequence[str], limit: int) -> str:
    rest = len(items) - limit
    return ", ".join(items[:limit]) + (f" and {rest:,} more" if rest > 0 else "")


def _unmatched(unmatched: UnmatchedExclusion) -> str:
    advice = f" Use {' or '.join(unmatched.suggestions)}." if unmatched.suggestions else ""
    return f"'{unmatched.entry}' in `torch_executed_ops` matched no node.{advice}"


def _known(**facts: str) -> Facts:
    return {label: text for label, text in facts.items() if text}
