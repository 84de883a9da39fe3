"""OTLP over HTTP, and the Pushgateway."""

import base64
import gzip
import re
import time
import zlib
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any

import requests
import urllib3
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status as RpcStatus

from trt_otel import __version__
from trt_otel.export import endpoints, messages
from trt_otel.export.transport import Outcome, Status, accepted

_RETRYABLE = (429, 502, 503, 504)
_LONGEST_ANSWER = 1 << 20
_COMPRESSORS: dict[str, Any] = {"gzip": gzip.compress, "deflate": zlib.compress}


class HttpTransport:
    def __init__(self, endpoint: endpoints.Endpoint) -> None:
        self._endpoint = endpoint
        self._session = requests.Session()
        self._session.headers["user-agent"] = f"trt-otel/{__version__}"
        self._session.headers.update(endpoint.headers)
        if "authorization" in endpoint.headers:
            self._session.auth = lambda request: request  # Or ~/.netrc would replace the header.

    def send(self, request: messages.Request) -> Outcome:
        if self._endpoint.protocol == endpoints.PUSHGATEWAY:
            from trt_otel.export import exposition

            group = "".join(_segment(*label) for label in exposition.target(request).items())
            body, headers = exposition.render([request]), {"content-type": exposition.CONTENT_TYPE}
            return self.exchange("PUT", f"/metrics{group}", body, headers)
        if self._endpoint.protocol == endpoints.HTTP_JSON:
            body, headers = messages.to_line(request), {"content-type": "application/json"}
        else:
            body, headers = request.SerializeToString(), {"content-type": "application/x-protobuf"}
        if compress := _COMPRESSORS.get(self._endpoint.compression):
            body, headers["content-encoding"] = compress(body), self._endpoint.compression
        return self.exchange("POST", "", body, headers, messages.response_to(request))

    def exchange(
        self,
        method: str,
        path: str,
        body: bytes | None = None,
        headers: dict[str, str] | None = None,
        reply: Any = None,
    ) -> Outcome:
        """`reply` is the empty OTLP response to read the answer into, if one is expected."""
        endpoint = self._endpoint
        request = requests.Request(
            method, endpoint.url + path, headers, data=body, params=endpoint.query
        )
        try:
            with self._session.send(
                self._session.prepare_request(request),
                timeout=endpoint.timeout,
                allow_redirects=False,  # A login page would answer 200.
                **self._connection_options,
            ) as response:
                answer = response.raw.read(_LONGEST_ANSWER, decode_content=True)
        except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
            return Outcome(Status.UNAVAILABLE, endpoint.redact(_cause(error)))
        return self._judge(response, answer, reply)

    def close(self) -> None:
        self._session.close()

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

    def _judge(self, response: requests.Response, answer: bytes, reply: Any) -> Outcome:
        code, kind = response.status_code, response.headers.get("content-type", "")
        if not 200 <= code < 300:
            words = self._endpoint.redact(_explanation(answer, kind) or response.reason or "")
            status = Status.UNAVAILABLE if code in _RETRYABLE else Status.REFUSED
            return Outcome(status, f"HTTP {code} {words}".strip(), _retry_after(response))
        if answer and "text/html" in kind:
            return Outcome(Status.REFUSED, "it answered with a web page; check the port and path")
        if reply is None:
            return Outcome(Status.DELIVERED)
        with suppress(DecodeError, json_format.Error, ValueError):  # Some servers just say "OK".
            if "json" in kind:
                json_format.Parse(answer, reply, ignore_unknown_fields=True)
            else:
                reply.ParseFromString(answer)
        return accepted(reply, self._endpoint)


def _segment(label: str, value: str) -> str:
    """A grouping key. The Pushgateway splits at a slash even when it is percent-encoded."""
    if re.fullmatch(r"\w[\w.-]*", value, re.ASCII):
        return f"/{label}/{value}"
    return f"/{label}@base64/{base64.urlsafe_b64encode(value.encode()).decode() or '='}"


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
        error = error.__cause__ or error.__context__ or error
    if isinstance(error, TimeoutError):
        return "no answer in time"
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
