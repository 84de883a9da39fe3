"""Looks up the running thread's stack."""

import sys
from collections.abc import Iterator
from types import FrameType

from trt_otel.analysis.source import Location, is_framework


def frames() -> Iterator[FrameType]:
    """The calling frames, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def caller() -> Location:
    places = ((frame.f_code.co_filename, frame.f_lineno) for frame in frames())
    return next((place for place in places if not is_framework(place[0])), ("", 0))


def is_called_by(function: str) -> bool:
    return any(frame.f_code.co_name == function for frame in frames())
