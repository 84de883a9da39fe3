"""What `trt-otel send` has delivered from one folder. Its lock makes senders take turns."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from trt_otel.export import disk, messages

NAME = ".trt-otel-sent"


class SentLog:
    """One line for each request and endpoint. It goes by content, so files may be renamed."""

    def __init__(self, folder: Path) -> None:
        self._descriptor: int | None = None
        self._keys: set[bytes] = set()
        self.problem = ""
        try:
            self._descriptor = disk.lock(folder / NAME, wait=True)
            # Through the lock's own descriptor, since closing another would release it.
            if self._descriptor is not None:
                with open(self._descriptor, "rb", closefd=False) as file:
                    self._keys = set(file.read().split())
        except OSError as error:
            self.problem = error.strerror or str(error)
            with suppress(OSError):
                self._keys = set((folder / NAME).read_bytes().split())

    def has(self, url: str, request: messages.Request) -> bool:
        return _key(url, request) in self._keys

    def add(self, url: str, request: messages.Request) -> None:
        key = _key(url, request)
        self._keys.add(key)
        try:
            if self._descriptor is not None:
                os.write(self._descriptor, b"\n" + key)  # The newline first ends a torn entry.
        except OSError as error:
            self.problem = error.strerror or str(error)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)


def _key(url: str, request: messages.Request) -> bytes:
    content = url.encode() + b"\n" + request.SerializeToString(deterministic=True)
    return hashlib.sha256(content).hexdigest()[:32].encode()
