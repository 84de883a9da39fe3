"""Caps that keep spans and series bounded, whatever is compiled."""

import zlib
from collections.abc import Hashable

from trt_otel.records.declaring import LABEL_LENGTH, TEXT_LENGTH

ERROR_TYPES = 20
CAUSES = 200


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
