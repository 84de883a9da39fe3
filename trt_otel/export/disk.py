"""Files that several processes share: atomic writes, and locks that end with their holder."""

import errno
import os
import sys
from contextlib import suppress
from pathlib import Path


def replace(path: Path, content: bytes) -> None:
    """A reader sees the old content or the new, never a part."""
    staged = path.with_suffix(".tmp")
    try:
        staged.write_bytes(content)
        staged.replace(path)
    except OSError:
        remove(staged)
        raise


def remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def lock(path: Path, *, wait: bool = False) -> int | None:
    """Returns a descriptor to close when done, or None if another process holds the lock.

    It is a POSIX record lock, which a forked child does not inherit. A process loses it by
    closing any descriptor of the file, so the holder must never test its own.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_LOCK if wait else msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.lockf(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN, errno.EDEADLK):
            os.close(descriptor)
            return None
        # Any other error is a file system without locks, where we do without.
    return descriptor


def is_locked(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        descriptor = lock(path)
    except OSError:
        return False
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None
