"""What can be checked of deploy/ without its servers. The rest is in tests/stack."""

import json
import re
from pathlib import Path

import pytest
import yaml

from deploy.generate import settings
from deploy.generate.__main__ import main
from tests.stack import grafana
from trt_otel.telemetry import schema

ROOT = Path(__file__).parents[1]
RULES = [
    rule
    for path in (ROOT / "deploy/prometheus/rules").iterdir()
    for group in yaml.safe_load(path.read_text())["groups"]
    for rule in group["rules"]
]
ALERTS = [rule for rule in RULES if "alert" in rule]
DASHBOARDS = [json.loads(path.read_text()) for path in ROOT.glob("deploy/grafana/dashboards/*")]
EVERYTHING = json.dumps([RULES, DASHBOARDS]).replace("\\n", " ")


def test_the_shipped_files_are_fresh():
    assert main(["--check"]) == 0


def test_the_released_rules_alerts_and_dashboards_keep_their_names():
    released = (ROOT / "tests/stack/released-names.txt").read_text().split()
    names = {rule.get("alert") or rule["record"] for rule in RULES}
    assert set(released) <= names | {board["uid"] for board in DASHBOARDS}


def test_check_names_a_stale_file_and_leaves_it(tmp_path, capsys):
    assert main([], tmp_path) == 0
    edited = tmp_path / "deploy/prometheus/rules/alerts.yml"
    edited.write_text("edited")
    assert main(["--check"], tmp_path) == 1
    assert capsys.readouterr().err.startswith("deploy/prometheus/rules/alerts.yml is stale")
    assert edited.read_text() == "edited"


def test_every_metric_and_label_is_in_the_schema():
    known = {"torchtrt_topic", "torchtrt_silent", "torchtrt_no_gpu", "torchtrt_treat_as_production"}
    for metric in schema.METRICS.values():
        suffixes = ("_bucket", "_count", "_sum") if metric.type == "histogram" else ("",)
        known |= {metric.prometheus_name + suffix for suffix in suffixes}
        known |= set(map(schema.prometheus_label, metric.attributes))
    used = set(re.findall(r"torchtrt_\w+", EVERYTHING))
    assert "torchtrt_fallback_nodes_total" in used
    assert used <= known


def test_every_recorded_series_is_both_written_and_read():
    readers = json.dumps([[rule["expr"] for rule in RULES], DASHBOARDS])
    assert set(re.findall(r"torchtrt:[\w:]+", readers)) == {
        rule["record"] for rule in RULES if "record" in rule
    }


def test_every_alert_leads_to_a_dashboard_and_a_runbook():
    variables = {
        board["uid"]: {variable["name"] for variable in board["templating"]["list"]}
        for board in DASHBOARDS
    }
    runbooks = (ROOT / "docs/runbooks.md").read_text()
    for alert in ALERTS:
        url = alert["annotations"]["dashboard_url"]
        assert set(re.findall(r"var-(\w+)", url)) <= variables[re.search(r"/d/([\w-]+)", url)[1]]
        assert f"\n## {alert['alert']}\n" in runbooks
        of_no_labels = alert["alert"] == "TorchTRTLearningOverdue"
        assert "$labels." in alert["annotations"]["summary"] or of_no_labels


def test_the_runbooks_name_only_panels_that_exist():
    runbooks = " ".join((ROOT / "docs/runbooks.md").read_text().split())
    named = set(re.findall(r"\*\*(.+?)\*\*", runbooks))
    assert named
    assert named <= {panel["title"] for board in DASHBOARDS for panel in grafana.panels(board)}


def test_every_alert_has_a_promtool_test():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/stack/test_rules_*.py"))
    for alert in ALERTS:
        assert f'"{alert["alert"].removeprefix("TorchTRT")}"' in tests


def test_dashboards_are_tied_to_no_data_source():
    assert set(re.findall(r'"type": "prometheus", "uid": "(.*?)"', EVERYTHING)) == {"${datasource}"}


def test_prometheus_accepts_no_sample_that_the_rules_would_miss():
    config = yaml.safe_load((ROOT / "deploy/prometheus/prometheus.yml").read_text())
    assert config["storage"]["tsdb"]["out_of_order_time_window"] == settings.LATENESS


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TRACE_BACKEND", "zipkin"),
        ("SILENT_ENVIRONMENTS", "dev"),
        ("OWNER_ATTRIBUTES", ("cost centre",)),
        ("OWNER_ATTRIBUTES", ("service.name",)),
    ],
)
def test_a_mistaken_setting_is_named_and_nothing_is_written(
    name, value, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(settings, name, value)
    with pytest.raises(SystemExit, match="2"):
        main([], tmp_path)
    assert capsys.readouterr().err.startswith(f"deploy/generate/settings.py: {name} ")
    assert not list(tmp_path.iterdir())


def test_the_docs_list_every_alert_and_a_limit_that_fits_every_group():
    reference = (ROOT / "docs/fleet.md").read_text()
    assert all(f"runbooks.md#{alert['alert'].lower()})" in reference for alert in ALERTS)
    limit = int(re.search(r"`ruler_max_rules_per_rule_group` \| `(\d+)`", reference)[1])
    groups = yaml.safe_load((ROOT / "deploy/kubernetes/rules.yaml").read_text())["spec"]["groups"]
    assert max(len(group["rules"]) for group in groups) <= limit
