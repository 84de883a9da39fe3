"""The Collector takes log records, and puts them where its environment says."""

import gzip

import requests

from tests.stack import webhook
from tests.stack.servers import eventually


def send(collector):
    scope = {"logRecords": [{"body": {"stringValue": "lgamma fell back"}}]}
    request = {"resourceLogs": [{"resource": {}, "scopeLogs": [scope]}]}
    requests.post(f"{collector.url}/v1/logs", json=request, timeout=10).raise_for_status()


def test_with_no_log_store_they_are_kept_in_a_file(collector):
    send(collector)
    (record,) = eventually(collector.log_records)
    assert record["body"] == {"stringValue": "lgamma fell back"}


def test_they_are_forwarded_to_a_log_store(stack):
    with webhook.listening(gzip.decompress) as (url, received):
        stack.collector.environment = {"LOGS_EXPORTER": "otlp_http/logs", "LOGS_ENDPOINT": url}
        send(stack.collector.start())
        (request,) = eventually(lambda: received)
    assert b"lgamma fell back" in request
    assert stack.collector.log_records() == []
