"""OpenTelemetry for Torch-TensorRT compilation."""

from importlib import import_module

__version__ = "0.2.0"

TYPE_CHECKING = False  # Importing `typing` alone would take half of the import budget.
if TYPE_CHECKING:
    from trt_otel.control.policy import fallback_allowed as fallback_allowed
    from trt_otel.control.policy import set_fallback_allowed as set_fallback_allowed
    from trt_otel.export.configure import Telemetry as Telemetry
    from trt_otel.export.configure import configure as configure
    from trt_otel.instrumentor import TorchTensorRTInstrumentor as TorchTensorRTInstrumentor
    from trt_otel.instrumentor import instrument as instrument
    from trt_otel.instrumentor import uninstrument as uninstrument
    from trt_otel.nogpu.mode import enable_no_gpu as enable_no_gpu
    from trt_otel.profiler import profile as profile
    from trt_otel.records import *  # noqa: F403
    from trt_otel.records.fallbacks import FallbackError as FallbackError
    from trt_otel.runtime.events import Subscription as Subscription
    from trt_otel.runtime.events import flush as flush
    from trt_otel.runtime.events import on_compilation as on_compilation
    from trt_otel.runtime.events import on_untraced as on_untraced
    from trt_otel.runtime.naming import model as model
    from trt_otel.settings.environment import SettingError as SettingError
else:
    # Each is loaded on first use, so that `import trt_otel` costs next to nothing.
    _NAMES = {
        "control.policy": ["fallback_allowed", "set_fallback_allowed"],
        "export.configure": ["Telemetry", "configure"],
        "instrumentor": ["TorchTensorRTInstrumentor", "instrument", "uninstrument"],
        "nogpu.mode": ["enable_no_gpu"],
        "profiler": ["profile"],
        "records": [
            *("Compilation", "Dynamo", "Engine", "Failure", "Fallback", "Hazard", "ModelRun"),
            *("OperatorTime", "Partition", "Phase", "Profile", "Progress", "CacheKey", "SlowCause"),
            *("SavedModule", "Section", "UnmatchedExclusion", "UntracedSite", "Verification"),
        ],
        "records.fallbacks": ["FallbackError"],
        "runtime.events": ["Subscription", "flush", "on_compilation", "on_untraced"],
        "runtime.naming": ["model"],
        "settings.environment": ["SettingError"],
    }
    __all__ = sorted(name for names in _NAMES.values() for name in names)

    def __getattr__(name: str) -> object:
        for module, names in _NAMES.items():
            if name in names:
                return getattr(import_module(f"trt_otel.{module}"), name)
        raise AttributeError(f"module 'trt_otel' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
