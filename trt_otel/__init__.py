"""OpenTelemetry for Torch-TensorRT compilation."""

from trt_otel._lazy import lazy_names

TYPE_CHECKING = False  # Importing `typing` alone would take half of the import budget.
if TYPE_CHECKING:
    from trt_otel.control.policy import FallbackError, fallback_allowed, set_fallback_allowed
    from trt_otel.environment import SettingError
    from trt_otel.events import on_compilation
    from trt_otel.export.configure import configure
    from trt_otel.instrumentor import TorchTensorRTInstrumentor, instrument, uninstrument
    from trt_otel.naming import model
    from trt_otel.nogpu.mode import enable_no_gpu
    from trt_otel.records import Compilation, Engine, Failure, Fallback

__version__ = "0.1.0"

__all__ = [
    "Compilation",
    "Engine",
    "Failure",
    "Fallback",
    "FallbackError",
    "SettingError",
    "TorchTensorRTInstrumentor",
    "configure",
    "enable_no_gpu",
    "fallback_allowed",
    "instrument",
    "model",
    "on_compilation",
    "set_fallback_allowed",
    "uninstrument",
]

__getattr__ = lazy_names(
    {
        "control.policy": ["FallbackError", "fallback_allowed", "set_fallback_allowed"],
        "environment": ["SettingError"],
        "events": ["on_compilation"],
        "export.configure": ["configure"],
        "instrumentor": ["TorchTensorRTInstrumentor", "instrument", "uninstrument"],
        "naming": ["model"],
        "nogpu.mode": ["enable_no_gpu"],
        "records": ["Compilation", "Engine", "Failure", "Fallback"],
    }
)
