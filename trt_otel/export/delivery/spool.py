"""The bounded folder of what has not been delivered: one OTLP request a file.

A file is `<route>-<uuid>[-<number>].jsonl`. Each process holds a lock on `<uuid>.lock` while
it lives, because until then its files are its own to deliver.
"""

import json
import os
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from trt_otel.export import disk, messages

FOLDER = "undelivered"

_NAME = re.compile(r"(traces|metrics|pushgateway)-([0-9a-f-]{36})(-[0-9]+)?\.(jsonl|tmp|rejected)")


def lock_of(path: Path) -> Path | None:
    """The lock of the process that wrote `path`, if that is a spooled file."""
    match = _NAME.fullmatch(path.name)
    return path.with_name(f"{match[2]}.lock") if match and path.parent.name == FOLDER else None


class Spool:
    def __init__(
        self, directory: Path, owner: str, limit: int, warn: Callable[[str, str], None]
    ) -> None:
        self.folder = directory / FOLDER
        self.owner = owner
        self._limit = limit
        self._warn = warn
        self._lock_path = self.folder / f"{owner}.lock"
        self._descriptor: int | None = None
        self._room = 0  # Bytes that may be written before the folder is measured again.
        self._mutex = threading.RLock()

    def write(self, name: str, request: messages.Request) -> bool:
        line = messages.to_line(request)
        try:
            with self._mutex:
                self.folder.mkdir(parents=True, exist_ok=True)
                if self._descriptor is None:
                    self._descriptor = disk.lock(self._lock_path, wait=True)
                if len(line) > self._room:
                    self._make_room(len(line))
                self._room -= len(line)
                disk.replace(self.folder / name, line)
        except OSError as error:
            self._warn(
                "spool",
                f"cannot keep undelivered telemetry in {self.folder} ({error.strerror}), so it "
                "is lost if this process ends first. Set TRT_OTEL_DIR to a folder with room.",
            )
            return False
        return True

    def read(self, name: str) -> messages.Request | None:
        try:
            return messages.from_document(json.loads((self.folder / name).read_bytes()))
        except (OSError, ValueError):
            return None  # Dropped to make room.

    def holds(self, name: str) -> bool:
        return os.path.exists(self.folder / name)

    def remove(self, name: str) -> None:
        disk.remove(self.folder / name)

    def close(self) -> None:
        with self._mutex:
            if self._descriptor is not None:
                os.close(self._descriptor)
                self._descriptor = None
                disk.remove(self._lock_path)

    def _make_room(self, needed: int) -> None:
        """Drops the oldest traces, and metrics only when no trace is left: they hold the counts."""
        self._room = max(needed, self._limit // 64)
        files = []
        for entry in os.scandir(self.folder):
            with suppress(OSError):  # Another process may deliver or drop it first.
                if _NAME.fullmatch(entry.name):
                    status, counts = entry.stat(), not entry.name.startswith("traces")
                    files.append((counts, status.st_mtime_ns, entry.name, status.st_size))
        excess = sum(size for *_, size in files) + self._room - self._limit
        for _, _, name, size in sorted(files):
            if excess <= 0:
                break
            excess -= size
            self.remove(name)
            self._warn(
                "spool full",
                f"{self.folder} is full, so its oldest files are being dropped. Run "
                "`trt-otel send`, or raise TRT_OTEL_MAX_SPOOL_MB.",
            )
