"""What a compilation leaves behind: plain, frozen data with no graphs, modules or tensors."""

from trt_otel.records.compilation import (
    Compilation,
    Dynamo,
    Engine,
    Failure,
    Fallback,
    Partition,
    Phase,
    Progress,
    Section,
    UnmatchedExclusion,
)

__all__ = [
    "Compilation",
    "Dynamo",
    "Engine",
    "Failure",
    "Fallback",
    "Partition",
    "Phase",
    "Progress",
    "Section",
    "UnmatchedExclusion",
]
