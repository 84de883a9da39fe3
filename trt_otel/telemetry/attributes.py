"""Records to span attributes."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from operator import attrgetter
from typing import Any

from trt_otel.records import Compilation, Fallback, Phase, Section
from trt_otel.telemetry import limits, schema
from trt_otel.telemetry.fields import FIELDS

Attributes = dict[str, Any]

# These are written only when they are true, or not zero.
_QUIET = {
    *(schema.LINE, schema.APPROXIMATE, schema.FAILURE_LINE, schema.FAILURE_APPROXIMATE),
    *(schema.CPU_ARTIFACT, schema.ENGINE_FORCED, schema.FALLBACK_OMITTED, schema.STEPS_OMITTED),
    *(schema.SECTIONS_OMITTED, schema.ENDS_IN_A_BREAK),
}
_LABELS = (schema.MODEL_NAME, schema.MODEL_VERSION)
_NUMBERS = (bool, int, float)
_READERS = {kind: attrgetter(*names) for kind, names in FIELDS.items()}
_LEADING = 7  # A compilation's fields down to its node count, which come before all else.


def of_record(record: object) -> Attributes:
    """The fields of any record that has an attribute for each."""
    return tidy(_fields(record))


def of_compilation(compilation: Compilation) -> Attributes:
    """All but the attribute for each operator and reason. What matters most comes first."""
    own = _fields(compilation)
    attributes = dict(islice(own.items(), _LEADING))
    if compilation.node_count is not None:
        attributes[schema.FALLBACK_COUNT] = compilation.fallback_count
        attributes[schema.ENGINE_COUNT] = len(compilation.engines)
    attributes |= _fields(compilation.failure) | _of_reasons(compilation.fallbacks)
    attributes |= _fields(compilation.dynamo) | own
    attributes |= {
        schema.SECTIONS: tuple(map(_section, compilation.sections[: limits.LIST_LENGTH])),
        schema.SECTIONS_OMITTED: max(0, len(compilation.sections) - limits.LIST_LENGTH),
        schema.UNATTRIBUTED: compilation.unattributed_seconds,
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
    return of_record(fallback) | {schema.KIND: fallback.kind}


def of_phase(phase: Phase) -> Attributes:
    attributes: Attributes = {
        schema.STEP: phase.step,
        schema.ERROR_TYPE: phase.error_type,
        schema.CACHE_RESULT: phase.cache_result,
        schema.STEPS_OMITTED: phase.omitted_steps,
    }
    if phase.slowest_converters:
        operators, durations = zip(*phase.slowest_converters, strict=True)
        attributes |= {schema.SLOWEST_OPERATORS: operators, schema.SLOWEST_DURATIONS: durations}
    if phase.engine:
        attributes |= _fields(phase.engine)
    if partition := phase.partition:
        attributes |= _fields(partition)
        if partition.node_count is not None:
            attributes[schema.FALLBACK_COUNT] = sum(f.count for f in partition.fallbacks)
    return tidy(attributes)


def tidy(attributes: Attributes) -> Attributes:
    """Drops what is unknown or empty, and bounds the rest."""
    return {
        name: value if type(value) in _NUMBERS else _bounded(value, name)
        for name, value in attributes.items()
        if value or (value not in (None, "", ()) and name not in _QUIET)
    }


def _fields(record: object) -> Attributes:
    if record is None:
        return {}
    kind = type(record) if type(record) in FIELDS else type(record).__bases__[0]
    return dict(zip(FIELDS[kind].values(), _READERS[kind](record), strict=True))


def _bounded(value: Any, name: str = "") -> object:
    if type(value) is tuple:
        return tuple(map(_bounded, value[: limits.LIST_LENGTH]))
    if not isinstance(value, str):
        return value
    return limits.label(value) if name in _LABELS else limits.text(value)


def _of_reasons(fallbacks: Sequence[Fallback]) -> Attributes:
    nodes: Counter[str] = Counter()
    for fallback in fallbacks:
        nodes[fallback.reason] += fallback.count
    counts = {schema.FALLBACK_REASONS_PREFIX + reason: count for reason, count in nodes.items()}
    return counts | {schema.FALLBACK_HAS_PREFIX + reason: True for reason in nodes}


def _section(section: Section) -> str:
    engine = "" if section.engine_id is None else section.engine_id
    last = engine if section.placement == "tensorrt" else section.operator
    return f"{section.placement}:{section.node_count}:{last}"
