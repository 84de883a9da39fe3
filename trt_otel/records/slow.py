"""Time or size that a compile need not have cost, and what an engine is cached by."""

from dataclasses import dataclass
from typing import Annotated

from trt_otel.records.declaring import Approximate, Attribute, FilePath, LineNumber, Located

RECOMPILED = "recompiled"
CACHE_MISS = "cache_miss"
UNROLLED = "unrolled"
LARGE_CONSTANT = "large_constant"

CAUSES = {
    RECOMPILED: "`torch.compile` built the same code again, because an argument had changed.",
    CACHE_MISS: "The engine cache was asked for, and an engine had to be built all the same.",
    UNROLLED: "A recurrent layer or a Python loop became hundreds of nodes.",
    LARGE_CONSTANT: "Constant folding made a tensor that is far larger than what it was made from.",
}


@dataclass(frozen=True, kw_only=True, slots=True)
class SlowCause(Located):
    """A line that made a compile slower or larger than it has to be."""

    cause: Annotated[str, Attribute("torchtrt.slow_cause.cause", "See [below](#slow-causes)")]
    detail: Annotated[
        str, Attribute("torchtrt.slow_cause.detail", "What changed, or what was made")
    ] = ""
    seconds: Annotated[
        float,
        Attribute("torchtrt.slow_cause.duration", "The seconds that it cost"),
    ] = 0.0
    size_bytes: Annotated[
        int | None, Attribute("torchtrt.slow_cause.size", "The bytes of a large constant")
    ] = None
    remedy: Annotated[str, Attribute("torchtrt.slow_cause.remedy", "What to change")] = ""
    file: FilePath = ""
    line: LineNumber = 0
    approximate: Approximate = False


@dataclass(frozen=True, kw_only=True, slots=True)
class CacheKey:
    """What an engine was looked up by. The first field decides, and the others explain it."""

    digests: Annotated[
        tuple[str, ...],
        Attribute(
            "torchtrt.cache.key.digests",
            "The start of the key's three hashes: of the graph, the inputs and the settings",
        ),
    ] = ()
    operators: Annotated[
        tuple[tuple[str, int], ...],
        Attribute("torchtrt.cache.key.operators", "The graph's distinct operators"),
        Attribute("torchtrt.cache.key.operator_counts", "Their nodes, in that order"),
    ] = ()
    inputs: Annotated[
        tuple[str, ...], Attribute("torchtrt.cache.key.inputs", "Each input's dtype and shape")
    ] = ()
    settings: Annotated[
        tuple[str, ...],
        Attribute(
            "torchtrt.cache.key.settings", "`<name>=<value>` for those that are not the default"
        ),
    ] = ()
