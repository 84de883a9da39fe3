"""Bounds a whole HTTP request. A socket's timeout starts again with every byte that arrives."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from requests.adapters import HTTPAdapter
from requests.exceptions import ConnectTimeout

from trt_otel.runtime import guards, threads


class DeadlineAdapter(HTTPAdapter):
    """Knows its newest connection, so that it can cut it. It serves one request at a time."""

    sent = False  # Whether the last request went out whole, so that the server may have taken it.
    _connection: Any = None
    _socket: Any = None  # Kept apart, since a connection drops it while the body is being read.

    @contextmanager
    def deadline(self, seconds: float) -> Iterator[None]:
        """Raises `TimeoutError` if the block had to be cut short."""
        self.sent = False
        ended, cut = threading.Event(), threading.Event()

        def watch() -> None:
            wait = seconds
            while not ended.wait(wait):
                cut.set()
                self._cut()
                wait = 0.1  # It may still be connecting.

        threads.start(watch)
        try:
            yield
        except Exception as error:
            guards.raise_if_from_a_signal_handler(error)
            if not cut.is_set() or isinstance(error, ConnectTimeout):
                raise
        finally:
            ended.set()
        if cut.is_set():
            raise TimeoutError

    def cert_verify(self, conn: Any, *args: Any, **kwargs: Any) -> None:
        """The one method that every release of requests calls with the pool of connections."""
        super().cert_verify(conn, *args, **kwargs)
        if "ConnectionCls" in vars(conn):
            return
        adapter = self

        class Known(conn.ConnectionCls):  # type: ignore[misc]
            def connect(self) -> None:
                adapter._connection = self
                super().connect()
                adapter._socket = self.sock

            def getresponse(self, *args: Any, **kwargs: Any) -> Any:
                adapter.sent = True
                return super().getresponse(*args, **kwargs)

        conn.ConnectionCls = Known

    def _cut(self) -> None:
        for each in (getattr(self._connection, "sock", None), self._socket):
            each = getattr(each, "socket", each)  # TLS through a TLS proxy is a wrapper.
            if isinstance(each, socket.socket):
                with guards.ignoring(OSError):
                    socket.socket.shutdown(each, socket.SHUT_RDWR)  # Beneath any TLS.
