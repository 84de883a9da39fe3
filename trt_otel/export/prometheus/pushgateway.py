"""Pushes a process's totals to its own group on a Pushgateway."""

import base64
import re

from trt_otel.export import messages
from trt_otel.export.delivery.http_client import HttpClient
from trt_otel.export.delivery.transport import Attempt
from trt_otel.export.prometheus import exposition


class PushgatewayTransport(HttpClient):
    """Each push replaces the group, so it must hold every series."""

    def send(self, request: messages.Request) -> Attempt:
        group = "".join(_segment(*label) for label in exposition.target(request).items())
        body, headers = exposition.render([request]), {"content-type": exposition.CONTENT_TYPE}
        return self.exchange("PUT", f"/metrics{group}", body, headers)


def _segment(label: str, value: str) -> str:
    """A grouping key. The Pushgateway splits at a slash even when it is percent-encoded."""
    if re.fullmatch(r"\w[\w.-]*", value, re.ASCII):
        return f"/{label}/{value}"
    return f"/{label}@base64/{base64.urlsafe_b64encode(value.encode()).decode() or '='}"
