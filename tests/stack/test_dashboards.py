"""Every panel's query, on real Prometheus, against a small known fleet on all three routes."""

import math
import re
import time

import pytest

from tests.stack import grafana
from tests.stack.reporter import OtlpReporter, PushgatewayReporter, ScrapedReporter
from tests.stack.servers import Stack
from trt_otel.telemetry import schema

LGAMMA = ("lgamma", "no_converter", "refused")
POOL = ("pool", "converter_rejected", "refused")
RELU = ("relu", "block_too_small", "collateral")
MENDED = ("sort", "no_converter", "refused")  # In one profile, and gone from the next.
V1, V2 = ("1", "2.14", "10"), ("2", "2.15", "10")


def compile_(process, model, versions, seconds, tensorrt, fallbacks, engines):
    pytorch = sum(fallbacks.values())
    outcome = "full" if not pytorch else "partial" if tensorrt else "none"
    process.record(schema.COMPILATIONS, 1, model, "export", outcome, "")
    process.record(schema.COMPILE_DURATION, seconds, model, outcome, "false")
    process.record(schema.PHASE_DURATION, 1, model, "lower")
    process.record(schema.PHASE_DURATION, seconds - 1, model, "build")
    for placement, nodes in {"tensorrt": tensorrt, "pytorch": pytorch}.items():
        process.record(schema.GRAPH_NODES, nodes, model, placement)
        process.record(schema.VERSION_NODES, nodes, model, *versions, placement)
    for fallback, nodes in fallbacks.items():
        process.record(schema.FALLBACK_NODES, nodes, model, *fallback)
    for cache_result in engines:
        process.record(schema.ENGINES, 1, model, cache_result)
    process.flush()


def profile(process, model, speedup, gpu_share, times):
    process.record(schema.PROFILE_SPEEDUP, speedup, model)
    process.record(schema.PROFILE_GPU_SHARE, gpu_share, model)
    process.record(schema.PROFILE_WORK_SHARE, 0.99, model)
    for (operator, reason, _), seconds in times.items():
        process.record(schema.PROFILE_FALLBACK_GPU_TIME, seconds, model, operator, reason)
        process.record(schema.PROFILE_FALLBACK_GAIN, 2 * seconds, model, operator, reason)


def play_fleet(stack):
    wait_for = stack.prometheus.wait_for
    first = OtlpReporter(stack, "first")
    profile(first, "detector", 2, 0.9, {LGAMMA: 0.002, MENDED: 0.5})
    compile_(first, "detector", V1, 8, 90, {LGAMMA: 10}, ["miss", "miss"])
    compile_(PushgatewayReporter(stack, "full"), "ranker", V1, 15, 50, {}, ["off"])
    wait_for("count(last_over_time(torchtrt:fallback:first_seen[1h]))", 1)
    stack.pushgateway.end_learning()
    wait_for("sum(sum_over_time(torchtrt:timed_compilations:added[1h]))", 2)

    compile_(first, "detector", V1, 4, 90, {LGAMMA: 10}, ["hit", "hit"])
    upgraded = PushgatewayReporter(stack, "upgraded")
    profile(upgraded, "detector", 0.8, 0.2, {LGAMMA: 0.001, POOL: 0.004})
    compile_(upgraded, "detector", V2, 48, 70, {LGAMMA: 10, POOL: 15, RELU: 5}, ["hit", "miss"])
    scraped = ScrapedReporter(stack, "none")
    compile_(scraped, "tiny", V1, 25, 0, {LGAMMA: 50}, [])
    troubled = OtlpReporter(stack, "troubled", team="vision")
    troubled.record(schema.UNTRACED_SITES, 2, "detector", "graph_break", "print")
    troubled.record(schema.UNTRACED_SITES, 1, "eager", "frame_skipped", "loop")
    troubled.record(schema.COMPILATIONS, 10, "detector", "export", "none", "", "dry_run")
    troubled.record(schema.COMPILATIONS, 1, "detector", "torch_compile", "failed", "KeyError")
    troubled.record(schema.COMPILE_DURATION, 900, "detector", "failed", "false")
    troubled.record(schema.HAZARDS, 2, "detector", "value_frozen")
    troubled.record(schema.HAZARDS, 1, "ranker", "copy_removed")
    troubled.record(schema.RECOMPILATIONS, 3, "ranker")
    troubled.record(schema.SLOW_CAUSE_TIME, 12, "ranker", "recompiled")
    troubled.record(schema.RECOMPILE_LIMIT_HITS, 1, "tiny")
    troubled.record(schema.INSTRUMENTATION_ERRORS, 2, "partition")
    troubled.record(schema.COMPILE_ELAPSED, 0, "ranker", "lower")
    troubled.record(schema.COMPILE_ELAPSED, 77, "ranker", "build")
    troubled.flush()
    wait_for("sum(sum_over_time(torchtrt:timed_compilations:added[1h]))", 6)
    scraped.close()
    time.sleep(5)  # Two more evaluations, which must add nothing.


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack")) as stack:
        stack.start(stack.prometheus, stack.collector, stack.pushgateway)
        # The graphs have a point for every three hours, and one point must hold the whole fleet.
        if (left := -time.time() % 3600) < 60:
            time.sleep(left)
        play_fleet(stack)
        yield stack.prometheus, int(time.time()) + 1


class Now:
    """Equal to the milliseconds of any moment within ten minutes of this one."""

    def __eq__(self, other):
        return abs(other / 1000 - time.time()) < 600

    __hash__ = None


NOW = Now()
# Timed and not failed: 4, 8, 15, 25 and 48 s, one in each bucket from (2.5, 5] to (30, 60].
MEDIAN, P95 = 15, 52.5
ADDED_IN_V2 = ["converter_rejected detector pool", "block_too_small detector relu"]
FALLBACKS = {
    "refused no_converter detector lgamma": 30,
    "refused converter_rejected detector pool": 15,
    "collateral block_too_small detector relu": 5,
}
SITES = {"graph_break detector print": 2, "frame_skipped eager loop": 1}
POOL_TIME = {"converter_rejected detector pool": 0.004}
MEASURED = {
    "Fallbacks by measured time": [
        POOL_TIME | {"no_converter detector lgamma": 0.001},
        {"converter_rejected detector pool": 0.008, "no_converter detector lgamma": 0.002},
    ],
    "Profiles": [{"detector": 0.8}, {"detector": 0.2}, {"detector": 0.99}],
}
DETECTORS_ALERTS = [
    "TorchTRTNewHazard value_frozen detector",
    "TorchTRTCompileFailed KeyError detector",
    "TorchTRTSlowerThanEager detector",
]
RUNNING = [{"troubled ranker build": 77}]  # To vanish takes ten minutes: see test_unfinished.py.
SILENT = [{"": "Nothing is reporting"}]
WEEK = 7 * 86400
UNNAMED = re.compile("__name__|job|team|severity|torchtrt_topic|row_.*")

# For each panel's queries: the value of each series, named by its label values in label order.
# A graph's last query is the one that says why it is empty.
KNOWN = {
    "fleet": {
        **MEASURED,
        "Models with alerts": [6],
        "Hazards found": [3],
        "Failed compiles": [1],
        "Compilations": [6],
        "Telemetry": ["Hooks failed"],
        "New-fallback alerts": ["Armed"],
        "Firing alerts": [
            dict.fromkeys(
                [
                    *DETECTORS_ALERTS,
                    "TorchTRTNewHazard copy_removed ranker",
                    "TorchTRTInstrumentationBlind partition",
                    "TorchTRTGraphFellBack tiny",
                    "TorchTRTRecompileStorm tiny",
                    "TorchTRTNewFallback refused no_converter tiny lgamma",
                    *(f"TorchTRTNewFallbackReason {each}" for each in (*ADDED_IN_V2, *SITES)),
                ],
                NOW,
            )
        ],
        "Hazards": [{"value_frozen detector": 2, "copy_removed ranker": 1}],
        "Failures": [{"KeyError detector": 1}],
        "Running or vanished": RUNNING,
        "Costliest slow causes": [{"recompiled": 12}, {"recompiled": 1}],
        "Newly seen": [
            dict.fromkeys([*ADDED_IN_V2, "no_converter tiny lgamma", *SITES], NOW),
            POOL_TIME,
        ],
        "Outcomes": [{"full": 1, "partial": 3, "none": 1, "failed": 1}, {}],
        "Lowest coverage": [{"tiny": 0, "detector": 250 / 300, "ranker": 1}],
        "Traced nodes in TensorRT": [300 / 400],
        "Nodes in PyTorch": [100],
        "Untraced sites": [3],
        "Untraced code": [SITES],
        "Fallback by operator": [
            {
                "refused no_converter lgamma": lgamma,
                "refused converter_rejected pool": pool,
                "collateral block_too_small relu": relu,
            }
            for lgamma, pool, relu in [(80, 15, 5), (2, 1, 1)]
        ],
        "Fallback by model": [
            {"no_converter detector lgamma": 30, "no_converter tiny lgamma": 50}
            | dict(zip(ADDED_IN_V2, (15, 5), strict=True))
        ],
    },
    "model": {
        **MEASURED,
        "Latest compile": ["Failed"],
        "Last success": [NOW],
        "Hazards found": [2],
        "Latest coverage": [250 / 300],
        "Change in coverage": ["Unknown: a hook failed"],  # See test_dashboard_states.py.
        "Speed-up": [0.8],
        "Alerts": [
            dict.fromkeys(
                [
                    *DETECTORS_ALERTS,
                    "TorchTRTNewFallback refused converter_rejected detector pool",
                    "TorchTRTNewFallback untraced graph_break detector print",
                ],
                NOW,
            )
        ],
        "Hazards": [{"value_frozen detector": 2}],
        "Failures": [{"KeyError detector": 1}],
        "Coverage": [250 / 300, {}],
        "Versions": [{"1 10 2.14": NOW, "2 10 2.15": NOW}, {"1 10 2.14": 0.9, "2 10 2.15": 0.7}],
        "Newly seen": [dict.fromkeys([*ADDED_IN_V2, "graph_break detector print"], NOW), POOL_TIME],
        "Fallbacks that differ between versions": [
            {
                "converter_rejected detector 2 pool 10 2.15": NOW,
                "block_too_small detector 2 relu 10 2.15": NOW,
            }
        ],
        "Compilations": [4],
        "Engines in a graph": [2],
        "Mean compile time": [20],
        "Untraced sites": [2],
        "Outcomes": [{"partial": 3, "failed": 1}, {}],
        "Fallbacks": [FALLBACKS, *[dict.fromkeys(FALLBACKS, NOW)] * 2],
        "Untraced code": [{"graph_break detector print": 2}],
    },
    "compile-time": {
        "Median": [MEDIAN],
        "95th percentile": [P95],
        "Time spent compiling": [1000],
        "Engine cache hits": [3 / 6],
        "Alerts": [{"TorchTRTRecompileStorm tiny": NOW}],
        "Running or vanished": RUNNING,
        "Recompilations": [{"ranker": 3, "tiny": 0}, {"ranker": 0, "tiny": 1}],
        "Slowest compilations": [
            {
                "troubled detector failed": seconds[0],
                "upgraded detector partial": seconds[1],
                "first detector partial": seconds[2],
                "none tiny none": 25,
                "full ranker full": 15,
            }
            for seconds in [(900, 48, 8), (28, 28, 28)]
        ],
        "Slow causes": [{"ranker recompiled": 12}],
        "Percentiles": [MEDIAN, P95, {}, {}],  # Exemplars need spans: see test_alert_to_trace.py.
        "Time by phase": [{"lower": 5, "build": 95}, {}],
    },
}
PANELS = [
    (name, each["title"])
    for name, board in grafana.DASHBOARDS.items()
    for each in grafana.panels(board)
]


def results(fleet, dashboard, title, **variables):
    """Over the week up to now, which is what an alert's link opens."""
    prometheus, end = fleet
    panel = grafana.panel(dashboard, title)
    texts = grafana.texts(panel)

    def name(labels):
        return " ".join(labels[key] for key in sorted(labels) if not UNNAMED.fullmatch(key))

    return [
        {
            name(labels): texts.get(value, round(value, 9))
            for labels, (value,) in grafana.run(
                prometheus, panel, target, end - WEEK, end, **variables
            )
            if not math.isnan(value)
        }
        for target in panel["targets"]
    ]


@pytest.mark.parametrize(("dashboard", "title"), PANELS)
def test_a_panel_shows_the_known_numbers(fleet, dashboard, title):
    variables = {"model": "detector"} if dashboard == "model" else {}
    known = [each if isinstance(each, dict) else {"": each} for each in KNOWN[dashboard][title]]
    assert results(fleet, dashboard, title, **variables) == [
        {
            name: round(value, 9) if isinstance(value, float) else value
            for name, value in each.items()
        }
        for each in known
    ]


def test_the_variables_narrow_the_fleet(fleet):
    chosen = {"model": "(tiny|ranker)", "reason": "no_converter"}
    assert results(fleet, "fleet", "Compilations", **chosen) == [{"": 2}]
    assert results(fleet, "fleet", "Nodes in PyTorch", **chosen) == [{"": 50}]
    assert results(fleet, "compile-time", "Time spent compiling", **chosen) == [{"": 40}]


def test_an_owner_narrows_every_dashboard(fleet):
    assert results(fleet, "fleet", "Compilations", team="vision") == [{"": 1}]
    assert results(fleet, "model", "Compilations", model="detector", team="speech") == SILENT
    assert results(fleet, "compile-time", "Running or vanished", team="speech") == [{}]
    assert results(fleet, "compile-time", "Time spent compiling", service="other") == SILENT


def test_trial_runs_can_be_shown_and_hidden(fleet):
    (variable,) = (each for each in grafana.VARIABLES["fleet"] if each["name"] == "trials")
    assert {
        option["text"]: results(fleet, "fleet", "Compilations", trials=option["value"])
        for option in variable["options"]
    } == {"Hide": [{"": 6}], "Show": [{"": 16}], "Only": [{"": 10}]}


def test_the_variables_offer_the_fleets_values(fleet):
    known = {
        "model": ["detector", "eager", "ranker", "tiny"],
        "reason": [
            "block_too_small",
            "converter_rejected",
            "frame_skipped",
            "graph_break",
            "no_converter",
        ],
        "team": ["vision"],
        "deployment_environment_name": [],
        "service": ["trt-otel"],
    }
    for board in grafana.DASHBOARDS.values():
        for variable in board["templating"]["list"]:
            if variable["type"] == "query":
                query = grafana.expression({"expr": variable["query"]})
                series, label = query.removeprefix("label_values(")[:-1].rsplit(", ", 1)
                offered = fleet[0].get(f"/api/v1/label/{label}/values", **{"match[]": series})
                assert offered["data"] == known[variable["name"]]


def test_no_rule_failed(fleet):
    rules = [
        rule for group in fleet[0].get("/api/v1/rules")["data"]["groups"] for rule in group["rules"]
    ]
    assert {rule["health"] for rule in rules} == {"ok"}
    assert "error expanding" not in fleet[0].log().lower()
