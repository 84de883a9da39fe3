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
from trt_otel.records.event import Event as Event
from trt_otel.records.model import ModelRun
from trt_otel.records.profile import OperatorTime, Profile
from trt_otel.records.saving import SavedModule
from trt_otel.records.untraced import UntracedSite

__all__ = [
    "Compilation",
    "Dynamo",
    "Engine",
    "Failure",
    "Fallback",
    "ModelRun",
    "OperatorTime",
    "Partition",
    "Phase",
    "Profile",
    "Progress",
    "SavedModule",
    "Section",
    "UnmatchedExclusion",
    "UntracedSite",
]
