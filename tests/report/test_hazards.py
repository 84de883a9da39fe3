"""A hazard comes first in every report, and no outcome stands alone beside it."""

import json
import re
from dataclasses import replace

import pytest

from tests.report import samples
from tests.report.samples import LOST_UPDATE, graph
from trt_otel.records import ModelRun, Verification
from trt_otel.report import overview, parts, selection
from trt_otel.storage.reading import read
from trt_otel.storage.recording import Recording

WRONG = graph(hazards=(LOST_UPDATE,))


def every_word(part):
    if isinstance(part, parts.Words):
        yield part
    elif isinstance(part, dict | list | tuple):
        for each in part.values() if isinstance(part, dict) else part:
            yield from every_word(each)


@pytest.mark.parametrize("detail", ["SUMMARY", "TERMINAL", "PULL_REQUEST", "PAGE"])
def test_nothing_of_the_model_is_green_or_a_bare_full(detail):
    runs = [ModelRun.of([samples.later(WRONG, -60)]), ModelRun.of([WRONG, graph("1/0")])]
    report = overview.report(Recording(runs), getattr(selection, detail))
    words = list(every_word(list(report.parts)))
    assert "full, with 1 hazard" in {each.text for each in words}
    assert [each for each in words if each.tone == "good" or each.text == "full"] == []


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_it_comes_before_a_failure_and_before_all_else_of_its_model(format, cli, tmp_path):
    samples.record(tmp_path, samples.failed(model_name="another"), WRONG)
    out = cli("report", tmp_path, "--format", format).out
    order = ["The compile changed the answer", "model.py:21", "TensorRT engines", "RuntimeError"]
    body = re.sub(r"<[^>]+>", "", out[out.index(order[0]) :])
    assert sorted(order, key=body.index) == order


def test_json_always_has_the_list(cli, tmp_path):
    samples.record(tmp_path, graph(model_name="another"), WRONG)
    first, second = json.loads(cli("report", tmp_path, "--format", "json").out)["models"]
    (hazard,) = first["latest_run"]["hazards"]
    assert {"cause", "detail", "file", "line", "remedy", "confirmed"} <= hazard.keys()
    assert (first["latest_run"]["outcome"], second["latest_run"]["hazards"]) == ("full", [])
    assert "state_update_dropped" in first["needs_attention"]


def test_the_rank_with_a_hazard_is_the_one_that_is_shown(tmp_path):
    for record in (WRONG, samples.later(graph(), 1)):
        samples.record(tmp_path, record)
    assert read(tmp_path).latest[0].hazards == [LOST_UPDATE]


def test_it_outlives_a_pipeline_that_drops_events(cli, tmp_path):
    file = samples.record(tmp_path, WRONG)
    file.write_text(samples.line_of([span | {"events": []} for span in samples.spans_in(file)]))
    assert "full, with 1 hazard" in cli("report", tmp_path).out


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"hazards_watched": None}, "Hazards were not looked for"),
        ({"hazards_watched": False}, "full, hazards unknown"),
        ({"verification": Verification(result="not_compared")}, "was not compared in full"),
        ({"verification": Verification(result="same")}, "the same in the lowered graph"),
        ({"verification": Verification(result="same", ran_engines=True)}, "answer is the same."),
    ],
)
def test_it_says_how_much_is_known(changes, said, cli, tmp_path):
    samples.record(tmp_path, replace(graph(), **changes))
    assert said in cli("report", tmp_path).out
