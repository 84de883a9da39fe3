"""What the panels say in states that take hours to reach, or in which there is nothing to show."""

import json
import re

import pytest

from tests.stack import generated, grafana
from tests.stack.history import ALL_RULES, HOUR
from tests.stack.servers import DEPLOY

# Over a week, a query by the minute would pass promtool's limit on samples.
CHOSEN = {"__range": "6h", "__from": "0", "model": "m"}
ALERTS = set(re.findall(r"alert: TorchTRT(\w+)", (DEPLOY / "kubernetes/rules.yaml").read_text()))
OWNED = {"model": "m", "job": "ml/builder", "team": "vision"}


def query(dashboard, title, boards=grafana.DASHBOARDS, **variables):
    """The one that says why the panel is empty, if it is."""
    targets = grafana.panel(dashboard, title, boards)["targets"]
    target = next((each for each in targets if "row_note" in each["expr"]), targets[0])
    return grafana.expression(target, **CHOSEN | variables)


def expect_text(history, at, dashboard, title, text, **variables):
    panel, expr = grafana.panel(dashboard, title), query(dashboard, title, **variables)
    if panel["type"] == "stat":
        numbers = [number for number, words in grafana.texts(panel).items() if words == text]
        history.expect(at, f"count({' or '.join(f'({expr}) == {n}' for n in numbers)})", (1, {}))
    else:
        history.expect(at, f"group by (row_note) ({expr})", (1, {"row_note": text}))


def expect_everywhere(history, at, text, *but):
    for name, board in grafana.DASHBOARDS.items():
        for panel in grafana.panels(board):
            if panel["title"] not in but:
                expect_text(history, at, name, panel["title"], text)


@pytest.mark.parametrize("missing", ALL_RULES)
def test_every_panel_says_that_a_rule_file_is_missing(history, missing):
    expect_everywhere(history, 2, "Rules not loaded")
    history.check(*(name for name in ALL_RULES if name != missing))


def test_every_panel_says_that_nothing_is_reporting(history):
    history.run(1, model="another").graph(1)
    expect_everywhere(history, 3, "Nothing is reporting", "New-fallback alerts")
    expect_text(history, 3, "fleet", "New-fallback alerts", "Learning, 25 h left")
    history.check(*ALL_RULES)


def test_a_healthy_fleet_is_green_only_while_it_reports_and_has_learned(long_history):
    history, table = long_history, ("fleet", "Firing alerts")
    history.step = 10
    history.run(10).graph(10, pytorch=0)
    history.end_learning(30)
    expect_text(
        history, 20, *table, "No alert is firing, but the new-fallback alerts are still learning"
    )
    expect_text(
        history, 20, "fleet", "Newly seen", "Nothing counts as new while the rules are learning"
    )
    expect_text(history, 50, *table, "No alert is firing for what is chosen above")
    expect_text(history, 50, "fleet", "Telemetry", "Reporting")
    expect_text(history, 50, "fleet", "Failures", "No compile failed")
    expect_text(history, 50, "model", "Speed-up", "Not measured")
    history.expect(50, query("fleet", "Failed compiles"), (0, {}))
    silent = "No alert is firing, but no job has reported for 26h"
    expect_text(history, 30 * HOUR, *table, silent, __range="7d")
    expect_text(history, 30 * HOUR, "fleet", "Telemetry", "Silent for 26h", __range="7d")
    history.check(*ALL_RULES)


def test_a_model_shows_its_latest_compile_long_after_the_alert(history):
    def failure(at):
        history.run(at).add(at, "compilations_total", outcome="failed", error_type="KeyError")

    history.step = 5
    history.run(5).graph(5, tensorrt=100, pytorch=0)
    history.run(70).graph(70, tensorrt=75, pytorch=25)
    history.expect(200, query("model", "Latest coverage"), (0.75, {}))
    history.expect(200, query("model", "Change in coverage"), (-25, {}))
    expect_text(history, 200, "model", "Latest compile", "Finished")
    alerts = f"group by (alertname, row_state) ({query('model', 'Alerts')})"
    for at, state in ((80, "firing"), (200, "resolved")):
        history.expect(
            at, alerts, (1, {"alertname": "TorchTRTCoverageDropped", "row_state": state})
        )

    failure(210)
    expect_text(history, 215, "model", "Latest compile", "Failed")
    expect_text(history, 215, "model", "Latest coverage", "Nothing was built")
    history.run(220).graph(220, tensorrt=100, pytorch=0)
    expect_text(history, 225, "model", "Latest compile", "Finished after a failure")
    history.expect(225, query("model", "Latest coverage"), (1, {}))
    history.check(*ALL_RULES)


def test_staging_does_not_hide_what_went_wrong_in_production(history):
    history.step = 5
    for at, environment, pytorch in (
        (5, "production", 0),
        (70, "production", 40),
        (80, "staging", 0),
    ):
        history.run(at, environment=environment).graph(at, 100 - pytorch, pytorch)
    history.run(75, environment="production").add(75, "compilations_total", outcome="failed")
    expect_text(history, 85, "model", "Latest compile", "Failed")
    history.expect(85, query("model", "Latest coverage"), (0.6, {}))
    history.check(*ALL_RULES)


def test_a_compile_that_stops_reporting_is_never_missing_from_the_list(history):
    history.run(1).graph(1)
    lost = history.run(2)
    for at in range(2, 6):
        lost.set(at, "compile_elapsed_seconds", 60 * at, phase="build")
    states = f"group by (row_state) ({query('fleet', 'Running or vanished')})"
    for at, state in ((5, "running"), (12, "silent"), (25, "vanished")):
        history.expect(at, states, (1, {"row_state": state}))
    expect_text(history, 90, "model", "Latest compile", "Vanished")
    history.check(*ALL_RULES)


def test_nothing_seen_is_not_nothing_happened_while_the_telemetry_is_broken(history):
    history.run(1).sites(1, "print")
    history.process("instrumentation_errors_total", {4: 1}, hook="partition")
    history.series("up", {8: 0}, job="trt-otel-collector")
    expect_text(history, 3, "model", "Latest compile", "Nothing was traced")
    for at, text in ((6, "Unknown: a hook failed"), (9, "Unknown: pipeline down")):
        for dashboard, title in (("model", "Hazards found"), ("compile-time", "Alerts")):
            expect_text(history, at, dashboard, title, text)
    history.check(*ALL_RULES)


def test_rules_that_ran_earlier_are_not_called_missing_and_nothing_is_green(history):
    for name in ALL_RULES:
        history.series(f"torchtrt:{name}:loaded", {1: 1})
    expect_text(history, 2, "fleet", "New-fallback alerts", "Nothing is reporting")
    expect_everywhere(history, 20, "Rules stopped, or the range ends in the future")
    history.check("alerts")


def fire(history, alert, labels):
    name = {"alertname": f"TorchTRT{alert}"}
    history.series("ALERTS", {1: 1}, **name, **labels, alertstate="firing")
    history.series("ALERTS_FOR_STATE", {1: 60}, **name, **labels)


FALLBACK = {"operator": "torch.ops.aten.sort.default", "reason": "rank_limit"}
HAS_REASON = {"torchtrt.fallback.has.rank_limit": "true"}
PROCESS = {"service.instance.id": "p"}
# Each alert's own labels, and then its row's detail, span and tags.
ROWS = {
    "NewHazard": (
        {"hazard": "value_frozen"},
        ("value_frozen", "compile", {"torchtrt.hazard.has.value_frozen": "true"}),
    ),
    "CompileFailed": ({"error_type": "SIGKILL"}, ("SIGKILL", "compile", {"error.type": "SIGKILL"})),
    "NewFallback": (
        {"reason": "graph_break", "cause": "print"},
        (
            "graph_break: print",
            "untraced",
            {"torchtrt.fallback.reason": "graph_break", "torchtrt.untraced.cause": "print"},
        ),
    ),
    "NewFallbackReason": ({"reason": "rank_limit"}, ("rank_limit: aten.sort", "", HAS_REASON)),
    "GraphFellBack": ({}, ("", "compile", {"torchtrt.outcome": "none"})),
    "CoverageDropped": ({}, ("", "compile", {})),
    "SlowerThanEager": ({}, ("", "profile", {})),
    "CompileSlower": ({}, ("", "compile", {})),
    "CompileStuck": ({"instance": "p"}, ("", "", PROCESS)),
    "CompileVanished": ({"instance": "p", "phase": "build"}, ("in the phase build", "", PROCESS)),
    "RecompileStorm": ({}, ("", "compile", {"torchtrt.dynamo.recompilation": "true"})),
    "InstrumentationBlind": ({}, ("", "compile", {"torchtrt.outcome": "unknown"})),
}


def test_every_alert_has_a_row_with_its_owner_its_fact_and_its_traces(history):
    history.series("torchtrt:fallback:news", {1: 60}, **OWNED, **FALLBACK)
    expected = []
    for alert, (own, (detail, span, tags)) in ROWS.items():
        fire(history, alert, own if alert == "NewFallbackReason" else OWNED | own)
        tags = tags if tags is PROCESS else {"torchtrt.model.name": "m"} | tags
        row = {"row_query": json.dumps(tags, separators=(",", ":")), "row_owners": "vision"}
        expected.append(
            (alert, row | {"row_detail": detail, "row_span": span and f"torchtrt.{span}"})
        )
    fire(history, "PipelineDown", {"job": "trt-otel-collector", "exporter": "otlp"})
    fire(history, "LearningOverdue", {})
    expected.append(("PipelineDown", {"row_owners": "trt-otel-collector", "row_detail": "otlp"}))
    expected.append(("LearningOverdue", {}))
    assert {alert for alert, _ in expected} == ALERTS
    table = query("fleet", "Firing alerts", team="vision")
    history.expect(
        1,
        f"group by (alertname, row_owners, row_detail, row_span, row_query) ({table})",
        *(
            (1, {"alertname": f"TorchTRT{alert}"} | {k: v for k, v in row.items() if v})
            for alert, row in expected
        ),
    )
    history.check("alerts")


def test_with_tempo_a_row_has_traceql_and_a_range_that_tempo_accepts(history, tmp_path):
    boards = grafana.load(generated.deploy_folder(tmp_path, TRACE_BACKEND="tempo"))
    fire(history, "CompileFailed", OWNED | {"error_type": "KeyError"})
    fire(history, "CompileStuck", OWNED | {"instance": "p"})
    conditions = (
        'name = "torchtrt.compile" && span.torchtrt.model.name = "m" '
        '&& span.error.type = "KeyError"',
        'resource.service.instance.id = "p"',
    )
    history.expect(
        1,
        f"group by (row_query) ({query('fleet', 'Firing alerts', boards)})",
        *(
            (1, {"row_query": f'{{ resource.service.name = "builder" && {c} }}'})
            for c in conditions
        ),
    )
    start = boards["model"]["templating"]["list"][-1]["query"].removeprefix("query_result")
    for first, allowed in ((900, 900), (0, 1000 - 167)):
        times = start.replace("${__from}", f"{first} * 3600000").replace("${__to}", "3600000000")
        history.expect(1, f"{times} / 3600000", (allowed, {}))
    history.check("alerts")
