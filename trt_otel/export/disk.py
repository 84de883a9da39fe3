"""Files that several processes share: atomic writes, and locks that end with their holder."""

import errno
import os
from pathlib import Path
from typing import Any

from trt_otel.runtime import guards


def user() -> str:
    """Tells this user's files from another's, in a name."""
    return str(os.getuid()) if hasattr(os, "getuid") else os.environ.get("USERNAME", "user")


def replace(path: Path, content: bytes) -> None:
    """A reader sees the old content or the new, never a part."""
    staged = path.with_suffix(".tmp")
    try:
        staged.write_bytes(content)
        staged.replace(path)
    except OSError:
        remove(staged)
        raise


def append(path: Path, line: bytes, *, create: bool = True) -> None:
    """Adds one whole line or none, and hands it to the system, where it survives a kill."""
    with open(path, "ab" if create else "r+b", buffering=0) as file:
        start = file.seek(0, os.SEEK_END)
        try:
            while line:
                line = line[file.write(line) :]
        except OSError:
            file.truncate(start)  # Or the next line would be joined to this one's stump.
            raise


def remove(path: Path) -> bool:
    """False if it was not there, or is not ours to remove."""
    with guards.ignoring(OSError):
        path.unlink()
        return True
    return False


def rename(path: Path, suffix: str) -> Path:
    """Returns where the file is afterwards."""
    with guards.ignoring(OSError):
        return path.replace(path.with_suffix(suffix))
    return path


def lock(path: Path, *, wait: bool = False) -> int | None:
    """Returns a descriptor to close when done, or None if another process holds the lock.

    It is a POSIX record lock, which a forked child does not inherit. A process loses it by
    closing any descriptor of the file, so the holder must never test its own.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o666)
    try:
        if fcntl := _system_module("fcntl"):
            fcntl.lockf(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        elif msvcrt := _system_module("msvcrt"):
            msvcrt.locking(descriptor, msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
    except OSError as error:
        guards.raise_if_from_a_signal_handler(error)
        if error.errno in (errno.EACCES, errno.EAGAIN, errno.EDEADLK):
            os.close(descriptor)
            return None
        # Any other error is a file system without locks, where we do without.
    return descriptor


def is_locked(path: Path) -> bool:
    """Whether a living process holds the lock."""
    with guards.ignoring(OSError):
        path.stat()
        if (descriptor := lock(path)) is None:
            return True
        os.close(descriptor)
    return False


def _system_module(name: str) -> Any:
    try:
        return __import__(name)
    except ImportError:
        return None
