"""Quotes the user's own line of code, where its file is on this machine."""

import linecache
import os
import stat
from typing import NamedTuple

MAX_FILE_BYTES = 4 << 20
MAX_CHARACTERS = 200


class SourceLine(NamedTuple):
    """A line as it is now."""

    text: str
    may_have_moved: bool  # Its file was written after the recording was made.


def quote(file: str, line: int, recorded_ns: int) -> SourceLine | None:
    """Only a Python file is opened, whatever a recording from elsewhere may name."""
    try:
        status = os.stat(file)
        is_python = os.path.realpath(file).endswith(".py") and stat.S_ISREG(status.st_mode)
    except (OSError, ValueError):
        return None
    if not is_python or status.st_size > MAX_FILE_BYTES:
        return None
    linecache.checkcache(file)
    text = linecache.getline(file, line).strip()
    if len(text) > MAX_CHARACTERS:
        text = text[:MAX_CHARACTERS] + " ..."
    return SourceLine(text, status.st_mtime_ns > recorded_ns) if text else None
