"""The records that are published as they happen."""

from trt_otel.records.compilation import Compilation
from trt_otel.records.profile import Profile
from trt_otel.records.saving import SavedModule
from trt_otel.records.untraced import UntracedSite

Event = Compilation | UntracedSite | Profile | SavedModule
