"""What is charged to a finding, and how a run's figures are worded."""

from dataclasses import replace

import pytest

from tests.report import samples
from tests.report.samples import CUMSUM, DEFORM, RELU
from trt_otel.records import Engine, Fallback, OperatorTime, Profile, findings
from trt_otel.records.model import ModelRun
from trt_otel.report import finding_cards, parts, runs, selection
from trt_otel.storage.recording import Recording

CAUSES = (replace(DEFORM, stranded_nodes=1), replace(CUMSUM, stranded_nodes=2))
SHARED = replace(RELU, caused_by=(DEFORM.key, CUMSUM.key), file="first.py", line=3)


def facts_of(run):
    """Each finding's texts by label."""
    found = finding_cards.of(run, selection.Selection(Recording([run]), selection.TERMINAL))
    return [
        {
            label: "".join(w.text for w in parts.words(line))
            for label, line in card.facts.by_label.items()
        }
        for card in found
        if isinstance(card, parts.Card)
    ]


def marks(run):
    return [mark.text for mark in runs.marks(run)]


def test_collateral_with_several_causes_is_split_between_them():
    run = ModelRun.of([samples.compilation(fallbacks=(*CAUSES, SHARED))])
    assert [finding.node_count for finding in findings.of(run)] == [3, 3]
    assert [texts["with it"] for texts in facts_of(run)] == [
        f"{RELU.operator} x1 (block_too_small)",
        f"{RELU.operator} x2 (block_too_small)",
    ]


@pytest.mark.parametrize("before", [(), CAUSES[:1], CAUSES])
def test_the_gate_names_shared_collateral_once(cli, tmp_path, before):
    for name, fallbacks in (("a", before), ("b", (*CAUSES, SHARED))):
        (tmp_path / name).mkdir()
        samples.record(tmp_path / name, samples.compilation(fallbacks=fallbacks))
    result = cli("diff", tmp_path / "a", tmp_path / "b")
    assert (result.code, result.out.count(f"{RELU.operator} x3")) == (1, 1)


def test_a_profile_with_no_times_leaves_the_estimate():
    row = OperatorTime(operator=DEFORM.operator, reason=DEFORM.reason, work_share=0.25)
    run = ModelRun.of([samples.compilation(), Profile(pytorch=(row,), no_gpu=True)])
    texts = facts_of(run)[0]
    assert "25.0%" in texts["work"] and "4 engine boundaries" in texts["cost"]
    assert "model.py:12 in module layer2.0" in texts["where"]


def test_a_swallowed_failure_is_not_told_twice():
    graph = Fallback(operator="graph", reason="compile_failed", count=4, file="a.py", line=1)
    (texts,) = facts_of(ModelRun.of([samples.failed(fallbacks=(graph,))]))
    assert texts["fix"] == "See the failure above." and "where" not in texts


def test_a_crash_is_not_taken_for_a_compile_without_builds():
    unbuilt = {"engines": (Engine(id=0),), "no_gpu": True}
    assert "not built" in marks(ModelRun.of([samples.compilation(**unbuilt)]))
    assert marks(ModelRun.of([samples.failed(**unbuilt)])) == ["no-GPU mode"]


def test_a_failed_save_is_no_graph(cli, tmp_path):
    save = samples.later(samples.failed(frontend="save", node_count=None), 20)
    samples.record(tmp_path, samples.compilation(), save)
    assert "2 compilations" not in cli("report", tmp_path).out
    assert "2 graphs" not in cli("report", tmp_path, "--format", "html").out


def test_the_headline_of_the_traced_graphs_has_one_colon():
    assert runs.result(ModelRun.of([samples.compilation(), samples.BREAK])).count(":") == 1
