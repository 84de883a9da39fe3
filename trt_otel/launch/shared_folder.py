"""The temporary folder through which the command's processes tell the launcher what they did."""

import os
from pathlib import Path

# The launcher makes this file, and a process that loses a record removes it: removing needs no
# room on the disk. It is also gone if the command has cleared the temporary files away.
_NOTHING_LOST = "nothing-lost"
_DESTINATIONS = ".destinations"
_JOINED = "joined"


def prepare(folder: Path) -> None:
    """In the launcher, before the command starts."""
    (folder / _NOTHING_LOST).touch()


def note_loss(folder: Path) -> None:
    """In a process that could not write a record."""
    (folder / _NOTHING_LOST).unlink(missing_ok=True)


def is_complete(folder: Path) -> bool:
    """Whether every record of every process was written, and is still there."""
    return os.path.exists(folder / _NOTHING_LOST)


def note_destinations(folder: Path, places: list[str]) -> None:
    """Says where this process's telemetry goes."""
    (folder / f"{os.getpid()}{_DESTINATIONS}").write_bytes(os.fsencode("\n".join(places)))


def note_joining(folder: Path) -> None:
    """Says that this process's spans go under the launcher's."""
    (folder / _JOINED).touch()


def was_joined(folder: Path) -> bool:
    return os.path.exists(folder / _JOINED)


def destinations(folder: Path) -> list[str]:
    """Where the telemetry of all the processes went."""
    texts = (os.fsdecode(path.read_bytes()) for path in folder.glob(f"*{_DESTINATIONS}"))
    return sorted({line for text in texts for line in text.splitlines()}, reverse=True)
