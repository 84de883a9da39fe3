"""Looks up the running thread's stack, and tells the user's frames from the framework's."""

import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import FrameType

Location = tuple[str, int]

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_COMMANDS = os.path.join(_PACKAGE, "cli", "")  # They stand where a user's script would.
_FRAMEWORK = (
    _PACKAGE + os.sep,
    "torch/",  # The nodes that torch adds itself have such a path.
    "<eval_with_key>",
    "<frozen ",
)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep


def frames() -> Iterator[FrameType]:
    """The calling frames, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back


def places() -> Iterator[Location]:
    return ((frame.f_code.co_filename, frame.f_lineno) for frame in frames())


def caller() -> Location:
    return next((place for place in places() if not is_framework(place[0])), ("", 0))


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def is_called_by(function: str) -> bool:
    return any(frame.f_code.co_name == function for frame in frames())


@lru_cache(maxsize=4096)
def is_framework(file: str) -> bool:
    """No-GPU mode asks before the compiler is imported, when no frame can be the compiler's."""
    packages = filter(None, map(sys.modules.get, ("torch", "torch_tensorrt")))
    folders = (*_FRAMEWORK, *(package.__path__[0] + os.sep for package in packages))
    standard = file.startswith(_STANDARD_LIBRARY) and not _is_installed(file)
    return standard or (file.startswith(folders) and not file.startswith(_COMMANDS))


def users_frame(places: Iterable[Location]) -> Location | None:
    """The last of the frames outside installed packages, or else the last outside torch."""
    outside = [frame for frame in places if not is_framework(frame[0])]
    outside = [frame for frame in outside if not _is_installed(frame[0])] or outside
    return outside[-1] if outside else None


def _is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file
