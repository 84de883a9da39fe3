"""The whole way, by the commands in the manual: real compile, alert, dashboard, trace, line."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import pytest
import requests

from tests.stack import grafana, webhook
from tests.stack.servers import DEPLOY, Stack, eventually

POOL = "torch.ops.aten.avg_pool2d.default"
REASON = "converter_rejected"
SUBJECT = "Operator, or cause of untraced code"
VISION = "team=vision,deployment.environment.name=production,service.namespace=ml"
SPEECH = "team=speech,service.name=speech-server,torchtrt.treat_as_production=true"
LAPTOP = "team=vision,service.name=laptop,torchtrt.treat_as_production=false"


def run(stack, attributes, module, *arguments):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("OTEL_", "TRT_OTEL_"))}
    settings = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": stack.collector.url,
        "OTEL_RESOURCE_ATTRIBUTES": attributes,
        "TRT_OTEL_DIR": str(stack.folder / "spool"),
        "TRT_OTEL_DELIVERY_TIMEOUT": "30",
    }
    done = subprocess.run(
        [sys.executable, "-m", module, *arguments],
        cwd=DEPLOY.parent,
        env=inherited | settings,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    """Two teams' models regress. A laptop had one of the regressions first."""
    with Stack(tmp_path_factory.mktemp("stack")) as stack, ExitStack() as hooks:
        urls, received = {}, {}
        for name in ("on-call", "vision", "speech"):
            urls[name], received[name] = hooks.enter_context(webhook.listening())
        stack.alertmanager.route_by_team(urls)
        stack.start()
        run(stack, VISION, "deploy.fill")
        run(stack, SPEECH, "tests.stack.speech_job")
        stack.prometheus.wait_for("count(last_over_time(torchtrt:model:first_seen[1h]))", 4)
        stack.pushgateway.end_learning()

        run(stack, LAPTOP, "deploy.fill", "--new-reason")
        trials = 'sum(sum_over_time(torchtrt:compilations:added{torchtrt_silent="no_gpu"}[1h]))'
        stack.prometheus.wait_for(trials, 1)
        time.sleep(4)  # Two more evaluations of every rule.
        after_the_laptop = stack.prometheus.query('last_over_time(ALERTS{alertstate="firing"}[1h])')

        run(stack, VISION, "deploy.fill", "--new-reason")
        eventually(lambda: received["vision"])
        run(stack, SPEECH, "tests.stack.speech_job", "changed")
        eventually(lambda: len(alerts(received["speech"])) >= 3)
        time.sleep(6)  # Three more evaluations, and as many chances to notify again.
        now = int(time.time())
        yield SimpleNamespace(
            stack=stack,
            notifications=received,
            after_the_laptop=after_the_laptop,
            span=(now - 7 * 86400, now),  # As in an alert's link.
        )


def alerts(notifications):
    """Each alert once, however many updates of its group it was in."""
    sent = {each["fingerprint"]: each for group in notifications for each in group["alerts"]}
    return sorted(sent.values(), key=lambda alert: alert["annotations"]["summary"])


def summaries(notifications):
    return [alert["annotations"]["summary"] for alert in alerts(notifications)]


def rows(incident, dashboard, title, target=0, **variables):
    panel = grafana.panel(dashboard, title)
    prometheus = incident.stack.prometheus
    found = grafana.run(prometheus, panel, panel["targets"][target], *incident.span, **variables)
    return [(row, values) for row, values in found if "row_note" not in row]


def search(incident, dashboard, title, heading, row):
    """Clicks a cell. Jaeger's page hands the link's parameters on to its API."""
    url = grafana.click(grafana.panel(dashboard, title), heading, row, *incident.span)
    path, params = grafana.split(url)
    assert path == "/search"
    return incident.stack.jaeger.get("/api/traces", **params)["data"]


def as_dict(pairs):
    return {pair["key"]: pair["value"] for pair in pairs}


def source_line(attributes):
    lines = Path(attributes["code.file.path"]).read_text().splitlines()
    return lines[attributes["code.line.number"] - 1]


def root(trace):
    (span,) = (span for span in trace["spans"] if span["operationName"] == "torchtrt.compile")
    return span


def models(traces):
    tags = (as_dict(root(trace)["tags"]) for trace in traces)
    return sorted((each["torchtrt.model.name"], each["torchtrt.model.version"]) for each in tags)


def test_a_no_gpu_job_raises_no_alert(incident):
    assert incident.after_the_laptop == []
    assert "laptop" not in json.dumps(incident.notifications)


def test_each_team_gets_its_own_alerts_and_on_call_those_of_the_fleet(incident):
    (vision,) = incident.notifications["vision"]
    assert summaries([vision]) == [f"{POOL} now falls back in detector: {REASON}"]
    owner = {"team": "vision", "deployment_environment_name": "production", "job": "ml/trt-otel"}
    assert owner.items() <= vision["commonLabels"].items()
    slower, failed, site = summaries(incident.notifications["speech"])
    assert slower == "Compiled, Recogniser runs at 0.50 times the speed of the eager model"
    assert failed.startswith("Compiling vocoder failed with ")
    assert site.startswith("torch.compile now leaves code of Recogniser untraced: graph_break (")
    node, site = (alert["annotations"] for alert in alerts(incident.notifications["on-call"]))
    assert node["summary"].endswith(REASON)
    assert f"{POOL} in detector" in node["description"]
    assert site["summary"].endswith("graph_break")
    assert " in Recogniser" in site["description"]


def test_every_link_of_each_alert_finds_that_jobs_trace(incident):
    service_of = {"ml/trt-otel": "trt-otel", "speech-server": "speech-server"}
    for alert in alerts(chain(*incident.notifications.values())):
        dashboard, variables = grafana.open_link(alert["annotations"]["dashboard_url"])
        clicks = [
            (panel["title"], heading, row)
            for panel in grafana.panels(grafana.DASHBOARDS[dashboard])
            if panel["type"] == "table"
            for heading, url in grafana.links(panel).items()
            if url.startswith("${jaeger")
            for row, _ in rows(incident, dashboard, panel["title"], **variables)
        ]
        assert alert["labels"]["alertname"] in {row.get("alertname") for _, _, row in clicks}
        for title, heading, row in clicks:
            assert row["job"] == alert["labels"].get("job", row["job"])
            traces = search(incident, dashboard, title, heading, row)
            services = {each["serviceName"] for t in traces for each in t["processes"].values()}
            assert services == {service_of[row["job"]]}, (title, heading, row)


def test_the_graphs_behind_an_alert_hold_what_raised_it(incident):
    (alert,) = alerts(incident.notifications["vision"])
    dashboard, variables = grafana.open_link(alert["annotations"]["dashboard_url"])
    outcomes = rows(incident, dashboard, "Outcomes", **variables)
    assert ({"torchtrt_outcome": "partial"}, [1]) in outcomes


def test_a_new_graph_breaks_alert_leads_to_its_line(incident):
    sent = alerts(incident.notifications["speech"])
    (alert,) = (each for each in sent if each["labels"]["alertname"] == "TorchTRTNewFallback")
    dashboard, variables = grafana.open_link(alert["annotations"]["dashboard_url"])
    ((row, _),) = rows(incident, dashboard, "Newly seen", **variables)
    (trace,) = search(incident, dashboard, "Newly seen", SUBJECT, row)
    (span,) = (each for each in trace["spans"] if each["operationName"] == "torchtrt.untraced")
    assert 'print("encoded")' in source_line(as_dict(span["tags"]))


def test_the_alerts_link_leads_through_the_dashboard_to_the_line_of_code(incident):
    alert, _ = alerts(incident.notifications["on-call"])
    dashboard, variables = grafana.open_link(alert["annotations"]["dashboard_url"])
    assert dashboard == "fleet"

    ((row, _),) = rows(incident, "fleet", "Newly seen", **variables)
    assert (row["torchtrt_model_name"], row["torchtrt_operator_name"]) == ("detector", POOL)

    ((alerting, _),) = rows(incident, "fleet", "Firing alerts", **variables)
    assert alerting["row_owners"] == "vision, production"
    url = grafana.click(grafana.panel("fleet", "Firing alerts"), "Model", alerting, 0, 0)
    opened, chosen = grafana.open_link(url)
    assert (opened, chosen["model"], chosen["team"]) == ("model", "detector", "vision")
    (trace,) = search(incident, "fleet", "Firing alerts", "Traces", alerting)
    (same,) = search(incident, "fleet", "Newly seen", SUBJECT, row)
    assert same["traceID"] == trace["traceID"]
    (event,) = (as_dict(log["fields"]) for log in root(trace)["logs"])
    assert "avg_pool2d(" in source_line(event)


@pytest.mark.parametrize("api", ["/api/traces", "/api/v3/traces"])
def test_the_trace_of_an_alert_becomes_a_report(incident, api, tmp_path):
    jaeger = incident.stack.jaeger
    (trace,) = jaeger.traces(tags={f"torchtrt.fallback.has.{REASON}": "true"})
    path = tmp_path / "trace.json"
    path.write_bytes(requests.get(f"{jaeger.url}{api}/{trace['traceID']}", timeout=30).content)
    command = [sys.executable, "-m", "trt_otel", "report", path, "--format=json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    (compilation,) = report["compilations"]
    assert compilation["trace_id"] == trace["traceID"].zfill(32)
    (fallback,) = compilation["fallbacks"]
    assert (fallback["operator"], fallback["reason"]) == (POOL, REASON)
    assert "avg_pool2d(" in Path(fallback["file"]).read_text().splitlines()[fallback["line"] - 1]


def test_the_model_dashboard_ties_the_fallback_to_the_new_version(incident):
    ((row, _),) = rows(incident, "fleet", "Newly seen", team="vision")
    url = grafana.click(grafana.panel("fleet", "Newly seen"), "Model", row, 0, 0)
    dashboard, variables = grafana.open_link(url)
    title = "Fallbacks that differ between versions"
    ((row, _),) = rows(incident, dashboard, title, **variables)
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
    panel = grafana.panel("compile-time", "Percentiles")
    # Grafana rounds the end down for exemplars too, and no query can move it, so this is later.
    later = (moment + 3 * 3600 for moment in incident.span)
    chosen = {"model": "detector", "service": "ml/trt-otel"}
    exemplars = grafana.run(
        incident.stack.prometheus, panel, panel["targets"][-1], *later, **chosen
    )
    traces = {}
    for labels, (seconds,) in exemplars:
        trace = traces[labels["trace_id"]] = incident.stack.jaeger.trace(labels["trace_id"])
        assert root(trace)["duration"] / 1e6 == pytest.approx(seconds, abs=0.001)
    assert models(traces.values()) == [("detector", "1"), ("detector", "2")]


def test_each_of_the_slowest_compilations_links_to_its_traces(incident):
    table = rows(incident, "compile-time", "Slowest compilations", team="vision")
    found = [
        search(incident, "compile-time", "Slowest compilations", "Traces", r) for r, _ in table
    ]
    assert sorted(map(models, found)) == [
        [("detector", "1")],
        [("detector", "2")],
        [("forecaster", "1")],
        [("ranker", "1")] * 2,
    ]


def test_the_guides_query_finds_the_new_reasons(incident):
    guide = (DEPLOY.parent / "docs/guides/your-own-stack.md").read_text()
    found = incident.stack.prometheus.query(re.search(r"'(time\(\).*)'", guide)[1])
    assert {labels["torchtrt_fallback_reason"] for labels, _ in found} == {REASON, "graph_break"}


def test_the_dashboards_count_the_real_compilations(incident):
    assert rows(incident, "fleet", "Compilations", team="vision") == [({}, [5])]
    assert rows(incident, "fleet", "Compilations", team="vision", trials=".*") == [({}, [6])]
    assert rows(incident, "fleet", "Nodes in PyTorch") == [({}, [2])]
    assert rows(incident, "fleet", "Failed compiles") == [({}, [1])]
    ((_, (state,)),) = rows(incident, "fleet", "Telemetry")
    assert grafana.texts(grafana.panel("fleet", "Telemetry"))[state] == "Reporting"
