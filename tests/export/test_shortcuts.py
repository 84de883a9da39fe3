"""What we encode ourselves, to save time, is what the official libraries would have made."""

import base64
import json
import math

import pytest
from google.protobuf import json_format

import trt_otel
from tests.report import samples
from trt_otel.export import messages, providers
from trt_otel.export.configure import shutdown
from trt_otel.export.delivery.http_client import HttpClient
from trt_otel.export.resource import Identity
from trt_otel.records import Partition
from trt_otel.runtime import events
from trt_otel.settings.endpoints import Endpoint
from trt_otel.settings.standard_variables import SIGNALS
from trt_otel.settings.variables import Limits
from trt_otel.telemetry.spans import SpanWriter

SPLIT = Partition(partitioner="fast", node_count=9, fallbacks=(samples.DEFORM,))
RECORD = samples.compilation(
    phases=(
        *samples.compilation().phases,
        samples.phase("partition", 8, 9, partition=SPLIT, error_type="KeyError"),
        samples.phase("convert", 9, 10, slowest_converters=(("\udc80é", 0.5),)),
    )
)


def spans_by_path(*, adopting):
    made = providers.Providers(Identity({}))
    tracer = made.tracer_provider(providers.sampler("always_on")).get_tracer("test")
    SpanWriter(tracer, Limits(), made.adopt if adopting else None).write(RECORD)
    request = made.encode("traces", made.take()["traces"])
    spans = {span.span_id: span for span in request.resource_spans[0].scope_spans[0].spans}
    assert {len(each) for each in spans} == {8} and len({s.trace_id for s in spans.values()}) == 1

    def path(span):
        above = path(spans[span.parent_span_id]) if span.parent_span_id in spans else ()
        return (*above, span.name, span.start_time_unix_nano)

    by_path = {path(span): span for span in spans.values()}
    for span in spans.values():
        span.trace_id = span.span_id = span.parent_span_id = b""
    return by_path


@pytest.mark.parametrize("parent", ["", f"00-{'ab' * 16}-{'cd' * 8}-01"])
def test_phases_are_the_spans_that_the_sdk_would_write(parent, monkeypatch):
    monkeypatch.setenv("TRACEPARENT", parent)
    monkeypatch.setenv("TRACESTATE", "vendor=1")
    ours = spans_by_path(adopting=True)
    assert len(ours) == 1 + sum(1 for phase in RECORD.phases for _ in phase.walk())
    assert ours == spans_by_path(adopting=False)


def test_a_limit_on_length_still_reaches_the_phases(data, monkeypatch):
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "3")
    trt_otel.configure()
    events.publish(RECORD)
    (file,) = data.glob("traces-*.jsonl")
    (span,) = (s for s in samples.spans_in(file) if s["name"] == "torchtrt.partition")
    assert {"key": "error.type", "value": {"stringValue": "Key"}} in span["attributes"]


def with_hex_ids(node):
    if isinstance(node, list):
        return list(map(with_hex_ids, node))
    if not isinstance(node, dict):
        return node
    return {
        key: base64.b64decode(value).hex() if key.endswith("Id") else with_hex_ids(value)
        for key, value in node.items()
    }


def test_a_line_is_what_protobuf_would_write(data, monkeypatch):
    monkeypatch.setenv("OTEL_LOGS_EXPORTER", "file")
    trt_otel.configure()
    for record in (RECORD, samples.failed(), samples.BREAK, samples.PROFILE):
        events.publish(record)
    shutdown()
    lines = [line for file in data.glob("*.jsonl") for line in file.read_bytes().splitlines()]
    requests = [messages.from_document(json.loads(line)) for line in lines]
    assert {messages.signal_of(request) for request in requests} == set(SIGNALS)
    for request in requests:
        odd = messages.groups_of(request)[0].resource.attributes
        odd.add(key="bytes", value={"bytes_value": b"\xff"})
        for number in (math.nan, math.inf, -math.inf):
            odd.add(key="number", value={"double_value": number})
        official = json_format.MessageToDict(request, use_integers_for_enums=True)
        assert json.loads(messages.to_line(request)) == with_hex_ids(official)


@pytest.mark.parametrize(
    ("own", "sent"),
    [({}, [None, "server=0", "server=1"]), ({"cookie": "mine=1"}, ["mine=1"] * 3)],
)
def test_a_reused_request_carries_the_newest_cookie_or_the_users_own(own, sent, backend, request):
    client = HttpClient(Endpoint(protocol="http/protobuf", url=backend.url, headers=own))
    request.addfinalizer(client.close)
    for number, path in enumerate(("/v1/metrics", "/v1/traces", "/v1/traces")):
        backend.answer = (200, {"set-cookie": f"server={number}; Path=/"}, b"")
        client.exchange("POST", path, b"")
    assert [headers["cookie"] for _, headers in backend.attempts] == sent
