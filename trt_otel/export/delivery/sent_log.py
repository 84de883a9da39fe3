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
        usual = folder / NAME
        # In a folder that users share, the usual one may be somebody else's.
        theirs = usual.exists() and not os.access(usual, os.W_OK)
        if theirs:
            with suppress(OSError):
                self._load(usual.read_bytes())
        try:
            own = folder / f"{NAME}-{disk.user()}" if theirs else usual
            self._descriptor = disk.lock(own, wait=True)
            # Through the lock's own descriptor, since closing another would release it.
            if self._descriptor is not None:
                with open(self._descriptor, "rb", closefd=False) as file:
                    self._load(file.read())
        except OSError as error:
            self.problem = error.strerror or str(error)

    def has(self, url: str, request: messages.Request) -> bool:
        """Whether that request has been sent there."""
        return _key(url, request) in self._keys

    def add(self, url: str, request: messages.Request) -> None:
        """Notes a request as sent."""
        self._write(_key(url, request))

    def withdraw(self, url: str, request: messages.Request) -> None:
        """For a request that was noted before it went, and surely did not arrive."""
        self._write(b"-" + _key(url, request))

    def close(self) -> None:
        """Lets the next sender have its turn."""
        if self._descriptor is not None:
            os.close(self._descriptor)

    def _load(self, content: bytes) -> None:
        for entry in content.split():
            if entry.startswith(b"-"):
                self._keys.discard(entry[1:])
            else:
                self._keys.add(entry)

    def _write(self, entry: bytes) -> None:
        self._load(entry)
        try:
            if self._descriptor is not None:
                os.write(self._descriptor, b"\n" + entry)  # The newline first ends a torn entry.
        except OSError as error:
            self.problem = error.strerror or str(error)


def _key(url: str, request: messages.Request) -> bytes:
    content = url.encode() + b"\n" + request.SerializeToString(deterministic=True)
    return hashlib.sha256(content).hexdigest()[:32].encode()
