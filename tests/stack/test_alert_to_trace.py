"""The whole way, by the commands in the manual: real compile, alert, dashboard, trace, line."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.stack import grafana, webhook
from tests.stack.servers import DEPLOY, Stack, eventually

POOL = "torch.ops.aten.avg_pool2d.default"
REASON = "converter_rejected"


def fill(stack, *flags):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OTEL_", "TRT_OTEL_"))}
    settings = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": stack.collector.url,
        "TRT_OTEL_DIR": str(stack.folder / "spool"),
        "TRT_OTEL_DELIVERY_TIMEOUT": "30",
    }
    done = subprocess.run(
        [sys.executable, "-m", "deploy.fill", *flags],
        cwd=DEPLOY.parent,
        env=inherited | settings,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack")) as stack, webhook.listening() as (url, received):
        stack.alertmanager.notify(url)
        stack.start()
        start = int(time.time()) - 3600
        fill(stack)
        stack.prometheus.wait_for("count(last_over_time(torchtrt:reason:first_seen[1h]))", 1)
        stack.pushgateway.end_learning()
        fill(stack, "--new-reason")
        eventually(lambda: received)
        time.sleep(6)  # Three more evaluations, and as many chances to notify again.
        # Two minutes ahead, since a graph ends at its last whole step.
        span = (start, int(time.time()) + 120)
        yield SimpleNamespace(stack=stack, notifications=received, span=span)


def rows(incident, dashboard, title, target=0, **variables):
    panel = grafana.panel(dashboard, title)
    prometheus = incident.stack.prometheus
    return grafana.run(prometheus, panel, panel["targets"][target], *incident.span, **variables)


def search(incident, dashboard, title, heading, row):
    """Clicks a cell. Jaeger's page hands the link's parameters on to its API."""
    path, params = grafana.click(grafana.panel(dashboard, title), heading, row, *incident.span)
    assert path == "/search"
    return incident.stack.jaeger.get("/api/traces", **params)["data"]


def as_dict(pairs):
    return {pair["key"]: pair["value"] for pair in pairs}


def root(trace):
    (span,) = (span for span in trace["spans"] if span["operationName"] == "torchtrt.compile")
    return span


def models(traces):
    tags = (as_dict(root(trace)["tags"]) for trace in traces)
    return sorted((each["torchtrt.model.name"], each["torchtrt.model.version"]) for each in tags)


def test_the_new_reason_is_one_notification_that_names_the_model_and_operator(incident):
    (notification,) = incident.notifications
    notes = {each["labels"]["alertname"]: each["annotations"] for each in notification["alerts"]}
    assert len(notification["alerts"]) == 2, json.dumps(notification, indent=1)
    assert notes["TorchTRTNewFallbackReason"]["summary"].endswith(REASON)
    assert f"{POOL} in detector" in notes["TorchTRTNewFallbackReason"]["description"]
    assert notes["TorchTRTNewFallback"]["summary"] == f"{POOL} now falls back in detector: {REASON}"


def test_the_alerts_link_leads_through_the_dashboard_to_the_line_of_code(incident):
    alerts = incident.notifications[0]["alerts"]
    (alert,) = (each for each in alerts if each["labels"]["severity"] == "warning")
    path, params = grafana.split(alert["annotations"]["dashboard_url"])
    assert path == f"/d/{grafana.DASHBOARDS['fleet']['uid']}"

    ((row, _),) = rows(incident, "fleet", "Newly seen", reason=params["var-reason"])
    assert (row["torchtrt_model_name"], row["torchtrt_operator_name"]) == ("detector", POOL)

    (trace,) = search(incident, "fleet", "Newly seen", "Operator", row)
    (event,) = (as_dict(log["fields"]) for log in root(trace)["logs"])
    source = Path(event["code.file.path"]).read_text().splitlines()
    assert "avg_pool2d(" in source[event["code.line.number"] - 1]


def test_the_model_dashboard_ties_the_fallback_to_the_new_version(incident):
    ((row, _),) = rows(incident, "fleet", "Newly seen")
    path, params = grafana.click(grafana.panel("fleet", "Newly seen"), "Model", row, 0, 0)
    assert path == f"/d/{grafana.DASHBOARDS['model']['uid']}"
    title = "Fallbacks that differ between versions"
    ((row, _),) = rows(incident, "model", title, model=params["var-model"])
    assert (row["torchtrt_operator_name"], row["torchtrt_model_version"]) == (POOL, "2")


def test_jaeger_finds_the_trace_by_model_by_reason_and_by_duration(incident):
    find = incident.stack.jaeger.traces
    by_model = find(tags={"torchtrt.model.name": "detector"})
    assert models(by_model) == [("detector", "1"), ("detector", "2")]
    by_reason = find(tags={f"torchtrt.fallback.has.{REASON}": "true"})
    assert models(by_reason) == [("detector", "2")]
    micros = root(by_reason[0])["duration"]
    bounds = {"minDuration": f"{micros - 2}us", "maxDuration": f"{micros + 2}us"}
    assert models(find(operation="torchtrt.compile", **bounds)) == [("detector", "2")]


def test_the_percentile_graphs_exemplars_lead_to_the_traces(incident):
    exemplars = rows(incident, "compile-time", "Percentiles", target=2, model="detector")
    traces = {}
    for labels, (seconds,) in exemplars:
        trace = traces[labels["trace_id"]] = incident.stack.jaeger.trace(labels["trace_id"])
        assert root(trace)["duration"] / 1e6 == pytest.approx(seconds, abs=0.001)
    assert models(traces.values()) == [("detector", "1"), ("detector", "2")]


def test_each_of_the_slowest_compilations_links_to_its_traces(incident):
    table = rows(incident, "compile-time", "Slowest compilations")
    found = [
        search(incident, "compile-time", "Slowest compilations", "Process", r) for r, _ in table
    ]
    assert sorted(map(models, found)) == [
        [("detector", "1")],
        [("detector", "2")],
        [("forecaster", "1")],
        [("ranker", "1")] * 2,
    ]


def test_the_dashboards_count_the_real_compilations(incident):
    assert rows(incident, "fleet", "Compilations") == [({}, [5])]
    assert rows(incident, "fleet", "Nodes in PyTorch") == [({}, [2])]
    assert rows(incident, "fleet", "Instrumentation errors") == []
