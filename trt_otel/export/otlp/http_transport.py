"""OTLP over HTTP."""

import gzip
import zlib
from contextlib import suppress
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError

from trt_otel.export import messages
from trt_otel.export.delivery.http_client import HttpClient
from trt_otel.export.delivery.transport import Attempt, Status, accepted
from trt_otel.settings import endpoints

_COMPRESSORS: dict[str, Any] = {"gzip": gzip.compress, "deflate": zlib.compress}


class HttpTransport(HttpClient):
    """Posts a request as protobuf or as JSON."""

    def send(self, request: messages.Request) -> Attempt:
        if self._endpoint.protocol == endpoints.HTTP_JSON:
            body, headers = messages.to_line(request), {"content-type": "application/json"}
        else:
            body, headers = request.SerializeToString(), {"content-type": "application/x-protobuf"}
        if compress := _COMPRESSORS.get(self._endpoint.compression):
            body, headers["content-encoding"] = compress(body), self._endpoint.compression
        attempt = self.exchange("POST", "", body, headers)
        if attempt.status is not Status.DELIVERED:
            return attempt
        reply = messages.response_to(request)
        with suppress(DecodeError, json_format.Error, ValueError):  # Some servers just say "OK".
            if "json" in attempt.content_type:
                json_format.Parse(attempt.body, reply, ignore_unknown_fields=True)
            else:
                reply.ParseFromString(attempt.body)
        return accepted(reply, self._endpoint)
