"""Where no-GPU mode keeps what it builds, in place of the paths that a script asks for."""

import hashlib
import os
import sys
import tempfile
from functools import cache
from pathlib import Path

from trt_otel.runtime.session import session
from trt_otel.runtime.text import printable
from trt_otel.settings import environment


def for_writing(path: str | os.PathLike[str], what: str = "") -> str:
    """Our stand-in for the path. If `what` goes there is named, one line tells the user."""
    ours = _stand_in(path)
    ours.parent.mkdir(parents=True, exist_ok=True)
    if what and not is_ours(path):
        say(f"{what} goes to {ours}, and {os.fspath(path)} is left as it is.")
    return str(ours)


def for_reading(path: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """What was saved for this path last: our stand-in, unless the real file is newer."""
    ours = _stand_in(path)
    if is_ours(path) or not ours.is_file():
        return path
    exists = os.path.lexists(os.path.realpath(path))  # `os.path.exists` would find our file.
    is_newer = exists and os.path.getmtime(path) > ours.stat().st_mtime
    return path if is_newer else str(ours)


def discard(path: str | os.PathLike[str]) -> None:
    """The real file has just been written, and the clock may be too coarse to show it as newer."""
    if not is_ours(path):
        _stand_in(path).unlink(missing_ok=True)


def is_ours(path: str | os.PathLike[str]) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(_folder())


def say(message: str) -> None:
    """Each message is printed once, whatever the program has done with its logging."""
    if session.is_first("diversion", message):
        print(printable(f"trt_otel: in no-GPU mode, {message}"), file=sys.stderr)


def _stand_in(path: str | os.PathLike[str]) -> Path:
    if is_ours(path):
        return Path(path)
    real = os.path.realpath(path)
    return _folder() / hashlib.sha256(os.fsencode(real)).hexdigest()[:16] / Path(real).name


def _folder() -> Path:
    return _made_under(environment.text("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))


@cache
def _made_under(caches: str) -> Path:
    """It holds the user's weights, so it is theirs alone."""
    folder = Path(caches, "trt-otel", "no-gpu")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:  # Containers often have a home folder that cannot be written to.
        folder = Path(tempfile.mkdtemp(prefix="trt-otel-no-gpu-"))
    return folder.resolve()
