"""What a compilation leaves behind: plain, frozen data with no graphs, modules or tensors."""

from trt_otel.records.compilation import (
    Compilation,
    Dynamo,
    Engine,
    Partition,
    Phase,
    Progress,
    Section,
    UnmatchedExclusion,
)
from trt_otel.records.fallbacks import Failure, Fallback, UntracedSite
from trt_otel.records.hazards import Hazard, Verification
from trt_otel.records.model import Event as Event
from trt_otel.records.model import ModelRun
from trt_otel.records.profile import OperatorTime, Profile
from trt_otel.records.saving import SavedModule
from trt_otel.records.slow import CacheKey, SlowCause

__all__ = [
    "CacheKey",
    "Compilation",
    "Dynamo",
    "Engine",
    "Failure",
    "Fallback",
    "Hazard",
    "ModelRun",
    "OperatorTime",
    "Partition",
    "Phase",
    "Profile",
    "Progress",
    "SavedModule",
    "Section",
    "SlowCause",
    "UnmatchedExclusion",
    "UntracedSite",
    "Verification",
]
