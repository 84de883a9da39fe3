"""What can be read from the dashboards' JSON: colours, units, texts for no data, and room."""

import json
import re

import pytest

from tests.stack import generated, grafana

PANELS = {
    f"{name}: {panel['title']}": panel
    for name, board in grafana.DASHBOARDS.items()
    for panel in grafana.panels(board)
}
TABLES = {name: panel for name, panel in PANELS.items() if panel["type"] == "table"}
FIRST_SCREEN = 19  # Grid rows of 38 pixels, in a window of 900 with the variables on two lines.


def each(panels):
    return pytest.mark.parametrize("panel", panels.values(), ids=panels)


def coloured(colour):
    """The texts and series that have a shade of this colour."""
    found = set()
    for panel in PANELS.values():
        own = grafana.overrides(panel)
        found |= {
            name for name in own if colour in own[name].get("color", {}).get("fixedColor", "")
        }
        for settings in (panel["fieldConfig"]["defaults"], *own.values()):
            maps = (m["options"] for m in settings.get("mappings", []) if m["type"] == "value")
            found |= {
                r["text"] for results in maps for r in results.values() if colour in r["color"]
            }
        steps = panel["fieldConfig"]["defaults"]["thresholds"]["steps"]
        found |= {f"{panel['title']} from {s['value']}" for s in steps if colour in s["color"]}
    return found


def test_green_is_only_what_is_known_to_be_good():
    assert coloured("green") == {
        "Armed",
        "Reporting",
        "No alert is firing for what is chosen above",
    }


def test_red_is_what_is_broken():
    assert coloured("red") == {
        *("failed", "Failed", "Compile failed", "Failed compiles from 1"),
        *(
            "Hazard: answer changed",
            "Hazards found from 1",
            "vanished",
            "Vanished",
            "Compile vanished",
        ),
        *("firing", "Models with alerts from 1", "Rules not loaded"),
        *("Pipeline down", "Pipeline is down", "Hooks failed", "Instrumentation is blind"),
    }


@each(PANELS)
def test_grafana_picks_no_colour_and_no_legend(panel):
    defaults = panel["fieldConfig"]["defaults"]
    assert defaults["thresholds"]["steps"][0]["value"] is None
    if panel["type"] == "timeseries":
        assert defaults["color"]["mode"] == "fixed"
        for target in panel["targets"]:
            assert target["legendFormat"] and "instance" not in target["legendFormat"]


@each(PANELS)
def test_no_data_never_reads_as_health(panel):
    assert panel["fieldConfig"]["defaults"]["noValue"] == "No answer from Prometheus"
    assert panel["description"].endswith(".")


@each(PANELS)
def test_every_number_has_a_unit_and_a_count_is_whole(panel):
    numbers = [panel["fieldConfig"]["defaults"]]
    if panel["type"] == "table":
        headings = grafana.organized(panel)["renameByName"].items()
        own = grafana.overrides(panel)
        numbers = [own[heading] for field, heading in headings if field.startswith("Value")]
        assert len(numbers) == len(panel["targets"])
    for number in numbers:
        assert number["unit"]
        assert number["unit"] != "locale" or number["decimals"] == 0
        if number["unit"] == "percentunit" and panel["type"] != "timeseries":
            assert number["mappings"][-1]["options"]["result"]["text"] == "99.9%"


@each(TABLES)
def test_a_table_leaves_room_for_long_names_in_a_window_of_1280(panel):
    columns = {name: own for name, own in grafana.overrides(panel).items() if name != "Status"}
    widths = [own.get("custom.width") for own in columns.values()]
    room = 1256 * panel["gridPos"]["w"] / 24 - 26 - sum(filter(None, widths))
    is_versions = panel["title"] == "Versions"
    assert room / widths.count(None) >= (120 if is_versions else 255)
    for heading, own in columns.items():
        assert own.get("custom.width", room) >= 7 * len(heading) + 20
        assert own["noValue"].strip() in ("", "-")


@pytest.mark.parametrize(
    ("dashboard", "titles"),
    [
        ("fleet", {"Firing alerts", "Telemetry", "Hazards found"}),
        ("model", {"Alerts", "Latest compile", "Latest coverage", "Speed-up", "Failures"}),
        ("compile-time", {"Alerts", "Running or vanished", "Slowest compilations", "Slow causes"}),
    ],
)
def test_what_an_alert_is_about_is_on_the_first_screen(dashboard, titles):
    places = (grafana.panel(dashboard, title)["gridPos"] for title in titles)
    assert max(place["y"] + min(place["h"], 6) for place in places) <= FIRST_SCREEN


def test_the_dashboards_keep_their_variables():
    shared = {"datasource", "model", "service", "team", "deployment_environment_name", "trials"}
    assert {name: {each["name"] for each in own} for name, own in grafana.VARIABLES.items()} == {
        "fleet": shared | {"jaeger", "reason"},
        "model": shared | {"jaeger"},
        "compile-time": shared | {"jaeger"},
    }


def test_each_fits_in_the_annotation_that_kubectl_apply_writes():
    for path in (grafana.DEPLOY / "grafana/dashboards").iterdir():
        as_go_writes_it = re.sub("[<>&]", "\\\\u0000", json.dumps(path.read_text()))
        assert len(as_go_writes_it) < 250_000


def test_with_tempo_a_row_opens_a_dashboard_and_not_explore(tmp_path):
    deploy = generated.deploy_folder(tmp_path, TRACE_BACKEND="tempo")
    boards = grafana.load(deploy)
    assert not re.search("jaeger|/explore", json.dumps(boards).lower())
    for board in boards.values():
        (tempo,) = (each for each in board["templating"]["list"] if each["name"] == "tempo")
        assert (tempo["type"], tempo["query"]) == ("datasource", "tempo")
    assert "dashboards/trace.json" in (deploy / "grafana/kustomization.yaml").read_text()
    row = {"row_query": '{ span.torchtrt.model.name = "a&b #1" }'}
    table = grafana.panel("fleet", "Firing alerts", boards)
    url = grafana.click(table, "Traces", row, 1, 9, tempo="uid", search_start="5000")
    assert grafana.split(url) == (
        f"/d/{boards['traces']['uid']}",
        {"var-tempo": "uid", "from": "5000", "to": "9000", "var-query": row["row_query"]},
    )
    (found,), (trace,) = boards["traces"]["panels"], boards["trace"]["panels"]
    assert grafana.links(found)["traceID"].startswith(f"/d/{boards['trace']['uid']}?")
    assert [each["targets"][0]["query"] for each in (found, trace)] == [
        "${query:raw}",
        "${trace:raw}",
    ]
