"""Real compiles that hang and that are killed, as the real servers show them."""

import sys
import time
from collections import Counter

import pytest

from tests.export.jobs import RUN, finish, start
from tests.stack import grafana
from tests.stack.servers import QUICKER, Stack, eventually
from tests.support import cli

CASES = [sys.executable, "-m", "tests.slowness.cases"]
SOONER = QUICKER | {"offset 10m": "offset 8s", "for: 5m": "for: 2s"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack"), SOONER) as stack:
        yield stack.start(stack.collector, stack.prometheus, stack.jaeger)


def launch(stack, folder, team, command):
    return start(
        command,
        OTEL_EXPORTER_OTLP_ENDPOINT=stack.collector.url,
        OTEL_RESOURCE_ATTRIBUTES=f"team={team},torchtrt.treat_as_production=true",
        OTEL_METRIC_EXPORT_INTERVAL="500",
        TRT_OTEL_DIR=str(folder),
        TRT_OTEL_DELIVERY_TIMEOUT="30",
        TRT_OTEL_NO_GPU="1",
    )


def firing(stack, team):
    ever = f'last_over_time(ALERTS{{alertstate="firing", team="{team}"}}[1h])'
    return [labels for labels, _ in stack.prometheus.query(ever)]


def through_the_dashboard(stack, state, team, query=str):
    """The one trace that the table's link to the process finds."""
    panel, now = grafana.panel("compile-time", "Running or vanished"), int(time.time())
    target = panel["targets"][0] | {"expr": query(panel["targets"][0]["expr"])}
    rows = grafana.run(stack.prometheus, panel, target, now - 3600, now, team=team)
    assert [(row.get("row_state"), row.get("torchtrt_phase")) for row, _ in rows] == [
        (state, "build")
    ]
    _, params = grafana.split(grafana.click(panel, "Phase", rows[0][0], now - 3600, now))
    traces = stack.jaeger.get("/api/traces", **params)["data"]
    assert len(traces) == 1 and "torchtrt.convert" in names(traces[0])
    return traces[0]


def names(trace):
    return Counter(span["operationName"] for span in trace["spans"])


def whole(stack, trace_id):
    trace = stack.jaeger.trace(trace_id)
    ids = [span["spanID"] for span in trace["spans"]]
    parents = [reference["spanID"] for span in trace["spans"] for reference in span["references"]]
    assert len(set(ids)) == len(ids) == len(parents) + 1 and set(parents) <= set(ids)
    return trace


def test_a_stuck_build_shows_how_far_it_got_and_is_whole_once_it_ends(stack, tmp_path):
    job = launch(stack, tmp_path, "stuck", [*RUN, "--", *CASES, "stuck"])
    try:
        early = eventually(lambda: through_the_dashboard(stack, "running", "stuck"), 120)
        time.sleep(14)  # Longer than it takes to vanish.
    finally:
        job.stdin.write("\n")
        done = finish(job)
    assert done.returncode == 0, done.stderr
    assert {"torchtrt.export", "torchtrt.lower.constant_fold"} <= names(early).keys()
    assert (
        names(early).keys().isdisjoint(f"torchtrt.{name}" for name in ("build", "compile", "job"))
    )
    late = eventually(lambda: whole(stack, early["traceID"]))
    assert {span["spanID"] for span in early["spans"]} < {span["spanID"] for span in late["spans"]}
    assert [names(late)[f"torchtrt.{name}"] for name in ("job", "compile", "export")] == [1, 1, 1]
    assert firing(stack, "stuck") == []


def test_a_pod_that_is_lost_raises_its_alert_and_its_disk_completes_its_trace(stack, tmp_path):
    code = "import trt_otel; trt_otel.configure(); from tests.slowness.cases import stuck; stuck()"
    job = launch(stack, tmp_path, "lost", [sys.executable, "-c", code])
    try:
        eventually(lambda: through_the_dashboard(stack, "running", "lost"), 120)
    finally:
        job.kill()
        finish(job)
    (alert,) = eventually(lambda: firing(stack, "lost"))
    assert alert["alertname"] == "TorchTRTCompileVanished"
    assert (alert["torchtrt_model_name"], alert["torchtrt_phase"]) == ("Linear", "build")
    trace = through_the_dashboard(
        stack, "vanished", "lost", lambda q: q.replace("offset 10m", "offset 8s")
    )

    assert "Killed in build (killed)" in cli("report", tmp_path, cwd=tmp_path).stdout
    sent = cli("send", tmp_path, cwd=tmp_path, OTEL_EXPORTER_OTLP_ENDPOINT=stack.collector.url)
    assert sent.returncode == 0, sent.stderr
    assert names(eventually(lambda: whole(stack, trace["traceID"])))["torchtrt.compile"] == 1


def test_a_kill_under_run_is_reported_as_a_failure_at_once(stack, tmp_path):
    done = finish(launch(stack, tmp_path, "killed", [*RUN, "--", *CASES, "killed"]))
    assert done.returncode == 137, done.stderr
    (alert,) = eventually(lambda: firing(stack, "killed"))
    assert (alert["alertname"], alert["error_type"]) == ("TorchTRTCompileFailed", "SIGKILL")
    (trace,) = eventually(
        lambda: stack.jaeger.traces(tags={"torchtrt.failure.category": "killed", "team": "killed"})
    )
    assert names(eventually(lambda: whole(stack, trace["traceID"])))["torchtrt.compile"] == 2
    assert "SIGKILL in lower (killed)" in cli("report", tmp_path, cwd=tmp_path).stdout
