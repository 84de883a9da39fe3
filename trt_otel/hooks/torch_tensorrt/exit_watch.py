"""Sees the line at which a validator says no."""

import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any

from trt_otel.analysis.validators import FalseReturn, function_of


class ExitWatch:
    """Sees where validators return during one check, unless the user has a profiler running."""

    def __init__(self, candidates: Sequence[Any]) -> None:
        codes = (getattr(function_of(candidate), "__code__", None) for candidate in candidates)
        self._codes = {id(code) for code in codes if code}
        self._helper: tuple[FalseReturn, int, int] | None = None
        self._started = False
        self.exit: FalseReturn | None = None

    def start(self) -> None:
        if sys.getprofile() is None:
            self._started = True
            sys.setprofile(self._on_event)

    def stop(self) -> None:
        if self._started:
            sys.setprofile(None)

    def _on_event(self, frame: FrameType, event: str, value: Any) -> None:
        if event != "return" or (value is not False and value is not None):
            return
        here, caller = FalseReturn(frame.f_code, frame.f_lineno), frame.f_back
        if id(frame.f_code) in self._codes:
            # In `return helper(node) and ...` it is the helper's condition that tells.
            delegated = self._helper and self._helper[1:] == (id(frame), frame.f_lineno)
            self.exit = self.exit or (self._helper[0] if self._helper and delegated else here)
        elif caller and value is False and caller.f_code.co_filename == frame.f_code.co_filename:
            self._helper = (here, id(caller), caller.f_lineno)
