"""Records to span attributes."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from trt_otel.records import Compilation, Engine, Failure, Fallback, Partition, Phase, Section
from trt_otel.telemetry import limits, schema

Attributes = dict[str, Any]


def of_compilation(compilation: Compilation) -> Attributes:
    """All but the attribute for each operator and reason. What matters most comes first."""
    attributes: Attributes = {
        schema.MODEL_NAME: limits.label(compilation.model_name),
        schema.MODEL_VERSION: limits.label(compilation.model_version or ""),
        schema.FRONTEND: compilation.frontend,
        schema.OUTCOME: compilation.outcome,
        schema.DRY_RUN: compilation.dry_run,
        schema.NO_GPU: compilation.no_gpu,
    }
    if compilation.node_count is not None:
        attributes[schema.NODE_COUNT] = compilation.node_count
        attributes[schema.FALLBACK_COUNT] = compilation.fallback_count
        attributes[schema.ENGINE_COUNT] = len(compilation.engines)
    if compilation.failure:
        attributes |= _of_failure(compilation.failure)
    attributes |= _of_reasons(compilation.fallbacks)
    if compilation.dynamo:
        attributes[schema.COMPILE_ID] = compilation.dynamo.compile_id
        attributes[schema.RECOMPILATION] = compilation.dynamo.recompilation
        attributes[schema.RECOMPILE_REASON] = compilation.dynamo.recompile_reason
    attributes |= {
        schema.FLOPS_COVERAGE: compilation.flops_coverage,
        schema.SECTIONS: tuple(map(_section, compilation.sections[: limits.LIST_LENGTH])),
        schema.SECTIONS_OMITTED: max(0, len(compilation.sections) - limits.LIST_LENGTH) or None,
        schema.UNATTRIBUTED: compilation.unattributed_seconds,
        schema.PEAK_MEMORY: compilation.peak_memory_bytes,
        schema.FILE: compilation.file,
        schema.LINE: compilation.line or None,
        schema.GPU: compilation.gpu,
        schema.UNMATCHED_EXCLUSIONS: tuple(
            " -> ".join(filter(None, (unmatched.entry, ", ".join(unmatched.suggestions))))
            for unmatched in compilation.unmatched_exclusions
        ),
    }
    attributes |= {schema.VERSIONS[name]: value for name, value in compilation.versions.items()}
    attributes |= {schema.SETTINGS_PREFIX + k: v for k, v in compilation.settings.items()}
    return tidy(attributes)


def of_pairs(kept: Sequence[Fallback], omitted: int) -> Attributes:
    attributes = {schema.FALLBACK_NODES_PREFIX + limits.text(f.key): f.count for f in kept}
    return attributes | ({schema.FALLBACK_OMITTED: omitted} if omitted else {})


def of_fallback(fallback: Fallback) -> Attributes:
    return tidy(
        {
            schema.OPERATOR: fallback.operator,
            schema.REASON: fallback.reason,
            schema.KIND: fallback.kind,
            schema.FALLBACK_COUNT: fallback.count,
            schema.DETAIL: fallback.detail,
            schema.INPUT_DTYPES: fallback.input_dtypes,
            schema.INPUT_SHAPES: fallback.input_shapes,
            schema.MODULE_PATH: fallback.module_path,
            schema.FILE: fallback.file,
            schema.LINE: fallback.line or None,
            schema.LOCATIONS: fallback.locations,
            schema.BOUNDARIES: fallback.boundaries,
            schema.SHARED_BOUNDARIES: fallback.shared_boundaries,
            schema.BOUNDARY_BYTES: fallback.boundary_bytes,
            schema.STRANDED_NODES: fallback.stranded_nodes,
            schema.CAUSED_BY: fallback.caused_by,
            schema.REMEDY: fallback.remedy,
            schema.CPU_ARTIFACT: fallback.cpu_artifact or None,
        }
    )


def of_phase(phase: Phase) -> Attributes:
    attributes: Attributes = {
        schema.STEP: phase.step,
        schema.ERROR_TYPE: phase.error_type,
        schema.CACHE_RESULT: phase.cache_result,
        schema.STEPS_OMITTED: phase.omitted_steps or None,
    }
    if phase.slowest_converters:
        operators, durations = zip(*phase.slowest_converters, strict=True)
        attributes |= {schema.SLOWEST_OPERATORS: operators, schema.SLOWEST_DURATIONS: durations}
    if phase.engine:
        attributes |= _of_engine(phase.engine)
    if phase.partition:
        attributes |= _of_partition(phase.partition)
    return tidy(attributes)


def tidy(attributes: Attributes) -> Attributes:
    """Drops what is unknown or empty, and bounds the rest."""
    return {
        name: _bounded(value) for name, value in attributes.items() if value not in (None, "", ())
    }


def _bounded(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(_bounded, value[: limits.LIST_LENGTH]))
    return limits.text(value) if isinstance(value, str) else value


def _of_reasons(fallbacks: Sequence[Fallback]) -> Attributes:
    nodes: Counter[str] = Counter()
    for fallback in fallbacks:
        nodes[fallback.reason] += fallback.count
    counts = {schema.FALLBACK_REASONS_PREFIX + reason: count for reason, count in nodes.items()}
    return counts | {schema.FALLBACK_HAS_PREFIX + reason: True for reason in nodes}


def _of_failure(failure: Failure) -> Attributes:
    return {
        schema.ERROR_TYPE: failure.error_type,
        schema.FAILURE_CATEGORY: failure.category,
        schema.FAILURE_SWALLOWED: failure.swallowed,
        schema.FAILURE_PHASE: failure.phase,
        schema.FAILURE_MESSAGE: failure.message,
        schema.FAILURE_OPERATORS: failure.operators,
        schema.FAILURE_TENSORRT_MESSAGE: failure.tensorrt_message,
        schema.FAILURE_REMEDY: failure.remedy,
    }


def _of_engine(engine: Engine) -> Attributes:
    return {
        schema.ENGINE_ID: engine.id,
        schema.ENGINE_NAME: engine.name,
        schema.ENGINE_NODES: engine.node_count,
        schema.ENGINE_SIZE: engine.size_bytes,
        schema.ENGINE_FORCED: engine.forced or None,
        schema.ENGINE_OPERATORS: engine.operators,
        schema.INPUT_SHAPES: engine.input_shapes,
        schema.LOCATIONS: engine.locations,
        schema.CACHE_RESULT: engine.cache_result,
    }


def _of_partition(partition: Partition) -> Attributes:
    known = partition.node_count is not None
    return {
        schema.PARTITIONER: partition.partitioner,
        schema.NODE_COUNT: partition.node_count,
        schema.FALLBACK_COUNT: sum(f.count for f in partition.fallbacks) if known else None,
        schema.ENGINE_COUNT: partition.engine_count,
        schema.SUPPORTED_OPERATORS: partition.supported_operators,
        schema.UNSUPPORTED_OPERATORS: partition.unsupported_operators,
    }


def _section(section: Section) -> str:
    engine = "" if section.engine_id is None else section.engine_id
    last = engine if section.placement == "tensorrt" else section.operator
    return f"{section.placement}:{section.node_count}:{last}"
