"""The bounded folder of what has not been delivered, as OTLP JSON Lines.

A file is `<route>-<uuid>-<number>.jsonl` for one request, or `<route>-<uuid>.jsonl` for a process's
totals. Each process holds a lock on `<uuid>.lock` while it lives, because until then its files are
its own to deliver. `traces-<uuid>.lost` says that some of that process's traces are not here, so
that the rest cannot pass for a whole recording.
"""

import json
import os
import re
import stat
import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from trt_otel.export import disk, messages
from trt_otel.runtime import guards
from trt_otel.settings.standard_variables import TRACES
from trt_otel.storage.lines import LOST_SUFFIX

FOLDER = "undelivered"
SENDABLE = ".jsonl"
UNCONFIRMED = ".unconfirmed"  # The backend may have stored it, or not.
REJECTED = ".rejected"  # The backend took a part of it.

_NAME = re.compile(
    r"(traces|metrics|logs|pushgateway)-([0-9a-f-]{36})(-[0-9]+)?\.(jsonl|tmp|rejected|unconfirmed)"
)


def folder_in(directory: Path) -> Path:
    """The usual folder, or one for this user if another has made that for themselves."""
    usual = directory / FOLDER
    taken = os.access(usual, os.F_OK) and not os.access(usual, os.W_OK | os.X_OK)
    return directory / f"{FOLDER}-{disk.user()}" if taken else usual


def lock_of(path: Path) -> Path | None:
    """The lock of the process that wrote `path`, if that is a spooled file."""
    match = _NAME.fullmatch(path.name)
    spooled = match and path.parent.name.partition("-")[0] == FOLDER
    return path.with_name(f"{match[2]}.lock") if match and spooled else None


def note_missing(folder: Path, name: str) -> None:
    """Call it before a file goes. Without room for the mark, it raises `OSError`."""
    if (match := _NAME.fullmatch(name)) and match[1] == TRACES:
        mark = folder / f"{TRACES}-{match[2]}{LOST_SUFFIX}"
        if not mark.exists():  # It may be another user's.
            mark.touch()


def clear_marks(folder: Path) -> None:
    """Once a spool has no traces left, nothing in it can be taken for a recording."""
    if not any(folder.glob(f"{TRACES}-*{SENDABLE}")):
        for mark in folder.glob(f"{TRACES}-*{LOST_SUFFIX}"):
            if (lock := lock_of(mark.with_suffix(SENDABLE))) and not disk.is_locked(lock):
                disk.remove(mark)


class Spool:
    """One process's files in the folder. A write that fails is a warning, and returns False."""

    def __init__(
        self, directory: Path, owner: str, limit: int, warn: Callable[[str, str], None]
    ) -> None:
        self.owner = owner
        self._directory = directory
        self._limit = limit
        self._warn = warn
        self._descriptor: int | None = None
        self._room = 0  # Bytes that may be written before the folder is measured again.
        self._traces: set[str] = set()  # The names of those that have not been delivered.
        self._skipped_a_trace = False
        self._mutex = threading.RLock()

    @cached_property
    def folder(self) -> Path:
        """It is made by the first write."""
        return folder_in(self._directory)

    def write(self, name: str, request: messages.Request) -> bool:
        """Makes or replaces a file."""
        try:
            with self._mutex:
                if name.startswith(TRACES):
                    self._traces.add(name)
                self._open()
                self._mark()
                line = messages.to_line(request)
                self._reserve(len(line))
                disk.replace(self.folder / name, line)
        except OSError as error:
            guards.raise_if_from_a_signal_handler(error)
            if name.startswith(TRACES):
                self.skip_a_trace()
            self._warn(
                "spool",
                f"cannot keep undelivered telemetry in {self.folder} ({error.strerror}), so it "
                "is lost if this process ends first. Set TRT_OTEL_DIR to a folder with room.",
            )
            return False
        return True

    def append(self, name: str, request: messages.Request) -> bool:
        """Adds a line to a file that is still there. It leaves any warning to `write`."""
        line = messages.to_line(request)
        with guards.ignoring(OSError), self._mutex:
            self._reserve(len(line))
            disk.append(self.folder / name, line, create=False)
            return True
        return False

    def read(self, name: str) -> messages.Request | None:
        """The request of a file that has one, unless that was dropped to make room."""
        try:
            return messages.from_document(json.loads((self.folder / name).read_bytes()))
        except (OSError, ValueError):
            return None

    def rename(self, name: str, suffix: str) -> None:
        """Marks a file as `SENDABLE` or `UNCONFIRMED`."""
        disk.rename(self.folder / name, suffix)

    def remove(self, name: str, *, written: bool = True) -> None:
        """For what has arrived."""
        with self._mutex:
            if name.startswith(TRACES):
                self.skip_a_trace()
            if written:
                disk.remove(self.folder / name)
            if self._traces == {name}:
                disk.remove(self.folder / f"{TRACES}-{self.owner}{LOST_SUFFIX}")
            self._traces.discard(name)

    def skip_a_trace(self) -> None:
        """Notes that this process has a trace which is not in the spool."""
        with self._mutex:
            self._skipped_a_trace = True
            self._mark()

    def close(self) -> None:
        """Leaves the files to `trt-otel send`."""
        with self._mutex:
            if self._descriptor is not None:
                os.close(self._descriptor)
                self._descriptor = None
                self.remove(f"{self.owner}.lock")

    def _mark(self) -> None:
        if self._skipped_a_trace and self._traces:
            with guards.ignoring(OSError):
                note_missing(self.folder, next(iter(self._traces)))

    def _open(self) -> None:
        with guards.ignoring(FileExistsError):
            self.folder.mkdir(parents=True)
            # In a folder that users share, such as one with mode 1777, they share this one too.
            mode = stat.S_IMODE(self._directory.stat().st_mode)
            if mode & (stat.S_IWGRP | stat.S_IWOTH):
                with guards.ignoring(OSError):
                    self.folder.chmod(mode)
        if self._descriptor is None:
            self._descriptor = disk.lock(self.folder / f"{self.owner}.lock", wait=True)

    def _reserve(self, size: int) -> None:
        if size > self._room:
            self._make_room(size)
        self._room -= size

    def _make_room(self, needed: int) -> None:
        """Drops the oldest traces and logs, and metrics only after those: they hold the counts."""
        self._room = max(needed, self._limit // 64)
        files = []
        for entry in os.scandir(self.folder):
            with guards.ignoring(OSError):  # Another process may deliver or drop it first.
                if _NAME.fullmatch(entry.name):
                    status, counts = entry.stat(), not entry.name.startswith(("traces", "logs"))
                    files.append((counts, status.st_mtime_ns, entry.name, status.st_size))
        excess = sum(size for *_, size in files) + self._room - self._limit
        for _, _, name, size in sorted(files):
            if excess <= 0:
                break
            note_missing(self.folder, name)
            if disk.remove(self.folder / name):
                excess -= size
                self._warn(
                    "spool full",
                    f"{self.folder} is full, so its oldest files are being dropped. Run "
                    "`trt-otel send`, or raise TRT_OTEL_MAX_SPOOL_MB.",
                )
