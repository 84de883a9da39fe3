"""The `TRT_OTEL_*` variables. Each function raises `SettingError` if its variable is malformed.

They are read when they are needed, since a program may set one between two compiles.
"""

import os
import re
from collections.abc import Container
from dataclasses import dataclass

from trt_otel.settings import engine_ids, environment
from trt_otel.settings.engine_ids import EngineIds
from trt_otel.settings.environment import SettingError

# Those that our commands set for their child processes.
DIR = "TRT_OTEL_DIR"
FALLBACK = "TRT_OTEL_FALLBACK"
FORCE_FALLBACK = engine_ids.VARIABLE
NO_GPU = "TRT_OTEL_NO_GPU"
NO_GPU_BUILD = "TRT_OTEL_NO_GPU_BUILD"
PUSHGATEWAY = "TRT_OTEL_PUSHGATEWAY"
TARGET_GPU = "TRT_OTEL_TARGET_GPU"
VERIFY = "TRT_OTEL_VERIFY"

MAX_VERIFY_MB = "TRT_OTEL_MAX_VERIFY_MB"
DEFAULT_TARGET = "8.9"


def model() -> tuple[str | None, str | None]:
    """The name and the version."""
    return environment.text("TRT_OTEL_MODEL"), environment.text("TRT_OTEL_MODEL_VERSION")


def data_folder(chosen: str | os.PathLike[str] | None = None) -> str:
    """Where files are written, and where the commands look for them."""
    return os.path.expanduser(chosen or environment.text(DIR) or "trt-otel-data")


def delivery_timeout(chosen: float | None = None) -> float:
    """The seconds that a process waits for its endpoints."""
    if chosen is not None:
        return environment.number("delivery_timeout", chosen, "seconds", 3600)
    name = "TRT_OTEL_DELIVERY_TIMEOUT"
    return environment.number(name, environment.text(name) or 2, "seconds", 3600)


def spool_bytes() -> int:
    return environment.integer("TRT_OTEL_MAX_SPOOL_MB", 256, 1) << 20


def fallback_allowed() -> bool | None:
    """None leaves the choice to the program."""
    return environment.flag(FALLBACK)


def forced_ids() -> EngineIds:
    return EngineIds.parse(environment.text(FORCE_FALLBACK) or "")


def no_gpu() -> bool:
    return bool(environment.flag(NO_GPU))


def no_gpu_build() -> bool:
    return environment.flag(NO_GPU_BUILD) is not False


def verify() -> bool:
    return bool(environment.flag(VERIFY))


def most_verified_bytes() -> int:
    return environment.integer(MAX_VERIFY_MB, 2048, 1) << 20


def target_gpu() -> tuple[int, int]:
    return capability(TARGET_GPU, environment.text(TARGET_GPU) or DEFAULT_TARGET)


def capability(setting: str, value: str) -> tuple[int, int]:
    """Also for the keyword and the flag that name a target GPU."""
    match = re.fullmatch(r"(?:sm_?)?([0-9]{1,2})[.,]?([0-9])", str(value).strip().lower())
    if not match or int(match[1]) < 5:
        raise SettingError(
            f"{setting}={value!r} is not valid: use a compute capability, such as 8.9 or sm_89"
        )
    return int(match[1]), int(match[2])


@dataclass(frozen=True)
class Limits:
    """The caps that a variable can change."""

    span_attributes: int = 128
    span_events: int = 128
    # The defaults keep every instrument under the SDK's own limit of 2,000 series.
    models: int = 100
    operators: int = 500
    fallback_series: int = 1500

    @classmethod
    def from_environment(cls) -> "Limits":
        """Raises `SettingError` if a `TRT_OTEL_*` variable is malformed."""
        attributes = _standard("OTEL_ATTRIBUTE_COUNT_LIMIT", cls.span_attributes)
        return cls(
            span_attributes=_standard("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", attributes),
            span_events=_standard("OTEL_SPAN_EVENT_COUNT_LIMIT", cls.span_events),
            models=environment.integer("TRT_OTEL_MAX_MODELS", cls.models, 1),
            operators=environment.integer("TRT_OTEL_MAX_OPERATORS", cls.operators, 1),
            fallback_series=environment.integer(
                "TRT_OTEL_MAX_FALLBACK_SERIES", cls.fallback_series, 1
            ),
        )


def _standard(name: str, default: int) -> int:
    try:
        return environment.integer(name, default)
    except environment.SettingError:  # The recorder warns of it.
        return default


def check(overridden: Container[str] = ()) -> None:
    """Reads those that a compile will need, so that a mistake is found before it starts."""
    readers = {
        FALLBACK: fallback_allowed,
        FORCE_FALLBACK: forced_ids,
        NO_GPU: no_gpu,
        NO_GPU_BUILD: no_gpu_build,
        TARGET_GPU: target_gpu,
        VERIFY: verify,
        MAX_VERIFY_MB: most_verified_bytes,
    }
    for name, read in readers.items():
        if name not in overridden:
            read()
    Limits.from_environment()
