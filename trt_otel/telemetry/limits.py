"""Caps that keep spans and series bounded, whatever is compiled."""

import zlib
from collections.abc import Hashable
from dataclasses import dataclass

from trt_otel.records.declaring import LABEL_LENGTH, TEXT_LENGTH
from trt_otel.settings import environment

ERROR_TYPES = 20
CAUSES = 200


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


class Quota:
    """Admits the first `size` distinct values. The last third is kept for those that matter."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._admitted: set[Hashable] = set()

    def admits(self, value: Hashable, *, minor: bool = False) -> bool:
        # No lock, which a fork could leave held. Threads that race admit one more each, at worst.
        if len(self._admitted) < (self._size * 2 // 3 if minor else self._size):
            self._admitted.add(value)
        return value in self._admitted


def text(value: str, length: int = TEXT_LENGTH) -> str:
    """Valid UTF-8 of bounded length. A lone surrogate would make an exporter drop the batch."""
    if not value.isascii():
        value = value.encode(errors="backslashreplace").decode()
    return value if len(value) <= length else value[: length - 3] + "..."


def label(value: str, length: int = LABEL_LENGTH) -> str:
    """Like `text`, but two long values stay distinct."""
    value = text(value, 8 * len(value))
    if len(value) <= length:
        return value
    return f"{value[: length - 9]}~{zlib.crc32(value.encode()):08x}"
