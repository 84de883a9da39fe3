"""One HTTP request to an endpoint, for OTLP and for the Pushgateway."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any

import requests
import urllib3
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status as RpcStatus

from trt_otel import __version__
from trt_otel.export.delivery.deadline import DeadlineAdapter
from trt_otel.export.delivery.transport import CUT_OFF, Attempt, Status
from trt_otel.runtime import guards
from trt_otel.settings import endpoints

_RETRYABLE = (429, 502, 503, 504)
# These are decided before a request is stored. After any other, such as 400, a part may have been.
_TURNED_AWAY = (*range(300, 400), 401, 403, 404, 405, 407, 413, 414, 415, 421, 429, 431, 501)
_LONGEST_ANSWER = 1 << 20


class HttpClient:
    """Keeps its connection open from one request to the next."""

    def __init__(self, endpoint: endpoints.Endpoint) -> None:
        self._endpoint = endpoint
        self._session = requests.Session()
        self._adapter = DeadlineAdapter()
        self._bare: tuple[tuple[str, str], requests.PreparedRequest] | None = None
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, self._adapter)
        self._session.headers["user-agent"] = f"trt-otel/{__version__}"
        self._session.headers.update(endpoint.headers)
        if "authorization" in endpoint.headers:
            self._session.auth = lambda request: request  # Or ~/.netrc would replace the header.

    def exchange(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        headers: dict[str, str] | None = None,
    ) -> Attempt:
        """Returns within the endpoint's timeout, however slowly the answer comes."""
        endpoint = self._endpoint
        try:
            with (
                self._adapter.deadline(endpoint.timeout),
                self._session.send(
                    self._prepared(method, path, body, headers or {}),
                    timeout=endpoint.timeout,
                    allow_redirects=False,  # A login page would answer 200.
                    **self._connection_options,
                ) as response,
            ):
                answer = response.raw.read(_LONGEST_ANSWER, decode_content=True)
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            guards.raise_if_from_a_signal_handler(error)
            cause = endpoint.redact(_cause(error))
            return Attempt(Status.UNAVAILABLE, cause, maybe_taken=self._adapter.sent)
        return self._judge(response, answer)

    def close(self) -> None:
        self._session.close()

    def _prepared(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str]
    ) -> requests.PreparedRequest:
        """Checking the URL and looking for `~/.netrc` take a quarter of a local request's time."""
        if self._bare is None or self._bare[0] != (method, path):
            url, query = self._endpoint.url + path, self._endpoint.query
            bare = self._session.prepare_request(requests.Request(method, url, params=query))
            if "cookie" not in self._endpoint.headers:
                bare.headers.pop("cookie", None)  # Each request gets the newest.
            self._bare = (method, path), bare
        request = self._bare[1].copy()
        request.headers.update(headers)
        request.prepare_body(body, None)
        if self._session.cookies:  # A load balancer may keep us with one server.
            request.prepare_cookies(self._session.cookies)
        return request

    @cached_property
    def _connection_options(self) -> dict[str, Any]:
        """Once: looking for proxies in the environment takes as long as a local request."""
        endpoint = self._endpoint
        certificate, key = endpoint.client_certificate, endpoint.client_key
        options = self._session.merge_environment_settings(
            endpoint.url,
            proxies={},
            stream=True,
            verify=endpoint.certificate or True,
            cert=(certificate, key) if certificate and key else certificate,
        )
        return dict(options)

    def _judge(self, response: requests.Response, answer: bytes) -> Attempt:
        code, kind = response.status_code, response.headers.get("content-type", "")
        if not 200 <= code < 300:
            words = self._endpoint.redact(_explanation(answer, kind) or response.reason or "")
            status = Status.UNAVAILABLE if code in _RETRYABLE else Status.REFUSED
            detail = f"HTTP {code} {words}".strip()
            untouched = code in _TURNED_AWAY or (code == 503 and not CUT_OFF.search(words))
            return Attempt(status, detail, _retry_after(response), maybe_taken=not untouched)
        if answer and "text/html" in kind:
            detail = "it answered with a web page; check the port and path"
            return Attempt(Status.REFUSED, detail, maybe_taken=True)
        return Attempt(Status.DELIVERED, body=answer, content_type=kind)


def _explanation(answer: bytes, kind: str) -> str:
    if "protobuf" in kind:
        with suppress(DecodeError):
            return str(RpcStatus.FromString(answer).message)
    return "" if "html" in kind else answer.decode(errors="replace")


def _retry_after(response: requests.Response) -> float:
    value = response.headers.get("retry-after", "").strip()
    try:
        seconds = float(value) if value.isdecimal() else _seconds_until(value)
    except (ValueError, OverflowError):
        return 0.0
    return max(seconds, 0.0)


def _seconds_until(date: str) -> float:
    return parsedate_to_datetime(date).timestamp() - time.time()


def _cause(error: BaseException) -> str:
    """The innermost error says what happened. Those around it only add the URL."""
    for _ in range(10):
        if isinstance(error, TimeoutError):
            return "no answer in time"
        error = error.__cause__ or error.__context__ or error
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
