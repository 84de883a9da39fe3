"""Holds an exception from the user's signal handler until TensorRT's builder has returned.

Each report of progress lets Python run its handlers inside the builder. TensorRT drops what they
raise and cancels the build, where without our monitor the exception would have followed the build.
"""

import _signal  # type: ignore[import-not-found]  # `signal` makes an enum of every answer, slowly.
import ctypes
import functools
import os
import threading
from collections.abc import Callable
from typing import Any

_NUMBERS = range(1, _signal.NSIG)
_sigaction = getattr(ctypes.CDLL(None), "sigaction", None) if os.name == "posix" else None
_Action = ctypes.c_byte * 256  # Larger than any system's `struct sigaction`.


class HeldExceptions:
    """The handlers still run when they did. Only what they raise waits for `release`."""

    def __init__(self) -> None:
        self._raised: BaseException | None = None
        self._stand_ins: dict[int, Any] = {}
        if threading.current_thread() is threading.main_thread():
            for number, handler in zip(_NUMBERS, map(_signal.getsignal, _NUMBERS), strict=True):
                if handler is not None and type(handler) is not int:
                    self._stand_ins[number] = functools.partial(self._run, handler)
                    _set_in_python_alone(number, self._stand_ins[number])

    def release(self) -> BaseException | None:
        """Puts the handlers back, and returns the first exception that one of them raised."""
        while self._stand_ins:
            number, stand_in = self._stand_ins.popitem()
            if _signal.getsignal(number) is stand_in:  # Or the handler has set another.
                _set_in_python_alone(number, stand_in.args[0])
        raised, self._raised = self._raised, None
        return raised

    def _run(self, handler: Callable[..., object], *arguments: object) -> None:
        try:
            handler(*arguments)
        except BaseException as error:
            self._raised = self._raised or error


def _set_in_python_alone(number: int, handler: object) -> None:
    """What the system has stays, such as a handler from C in front of Python's, and its flags."""
    action = _Action()
    saved = _sigaction is not None and _sigaction(number, None, action) == 0
    _signal.signal(number, handler)
    if saved and _sigaction is not None:
        _sigaction(number, action, None)
