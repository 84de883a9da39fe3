"""OpenTelemetry for Torch-TensorRT compilation."""

from trt_otel._lazy import lazy_names

TYPE_CHECKING = False  # Importing `typing` alone would take half of the import budget.
if TYPE_CHECKING:
    from trt_otel.control.policy import fallback_allowed, set_fallback_allowed
    from trt_otel.export.configure import Telemetry, configure
    from trt_otel.instrumentor import TorchTensorRTInstrumentor, instrument, uninstrument
    from trt_otel.nogpu.mode import enable_no_gpu
    from trt_otel.profiler import profile
    from trt_otel.records import (
        Compilation,
        Dynamo,
        Engine,
        Failure,
        Fallback,
        ModelRun,
        OperatorTime,
        Partition,
        Phase,
        Profile,
        Progress,
        SavedModule,
        Section,
        UnmatchedExclusion,
        UntracedSite,
    )
    from trt_otel.records.errors import FallbackError
    from trt_otel.runtime.events import Subscription, flush, on_compilation, on_untraced
    from trt_otel.runtime.naming import model
    from trt_otel.settings.environment import SettingError

__version__ = "0.1.0"

__all__ = [
    "Compilation",
    "Dynamo",
    "Engine",
    "Failure",
    "Fallback",
    "FallbackError",
    "ModelRun",
    "OperatorTime",
    "Partition",
    "Phase",
    "Profile",
    "Progress",
    "SavedModule",
    "Section",
    "SettingError",
    "Subscription",
    "Telemetry",
    "TorchTensorRTInstrumentor",
    "UnmatchedExclusion",
    "UntracedSite",
    "configure",
    "enable_no_gpu",
    "fallback_allowed",
    "flush",
    "instrument",
    "model",
    "on_compilation",
    "on_untraced",
    "profile",
    "set_fallback_allowed",
    "uninstrument",
]

__getattr__, __dir__ = lazy_names(
    __all__,
    {
        "control.policy": ["fallback_allowed", "set_fallback_allowed"],
        "settings.environment": ["SettingError"],
        "runtime.events": ["Subscription", "flush", "on_compilation", "on_untraced"],
        "export.configure": ["Telemetry", "configure"],
        "instrumentor": ["TorchTensorRTInstrumentor", "instrument", "uninstrument"],
        "runtime.naming": ["model"],
        "nogpu.mode": ["enable_no_gpu"],
        "profiler": ["profile"],
        "records.errors": ["FallbackError"],
    },
)
