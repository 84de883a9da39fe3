"""`check` and `diff` fail on a hazard, and only `--accept` takes one into the baseline."""

import json
from dataclasses import replace

import pytest

from tests.report import samples
from tests.report.samples import LOST_UPDATE, graph
from trt_otel.records import Hazard, Verification

SAME, DIFFERS = Verification(result="same"), Verification(result="differs")
WRONG_PASS = Hazard(cause="outputs_differ", subject="my_pass", file="a.py", line=1, confirmed=True)


@pytest.fixture
def check(cli, tmp_path):
    folders = (f"run-{number}" for number in range(99))

    def run(record, *options):
        samples.record(tmp_path / (folder := next(folders)), record)
        return cli("check", folder, *options)

    return run


def having(*hazards, **changes):
    return graph(hazards=hazards, **changes)


def accepted(tmp_path):
    stored = json.loads((tmp_path / "trt-otel-baseline.json").read_text())
    return stored["models"]["detector"]["hazards"]


def test_a_new_hazard_fails_with_its_line_and_remedy(gate):
    code, out = gate([graph()], [having(LOST_UPDATE)])
    assert code == 1
    assert out.startswith(
        "FAIL detector: the compile changes its answer (state_update_dropped) at /src/model.py:21"
    )
    assert LOST_UPDATE.remedy in out


def test_diff_lists_a_hazard_that_both_sides_have(cli, tmp_path):
    for side in ("before", "after"):
        samples.record(tmp_path / side, having(LOST_UPDATE))
    code, out = cli("diff", "before", "after")
    assert (code, out.startswith("hazard detector")) == (0, True)


def test_an_update_takes_only_the_causes_that_are_accepted(check, tmp_path):
    both = having(LOST_UPDATE, WRONG_PASS)
    code, out = check(both, "--update")
    assert (code, out.count("FAIL"), accepted(tmp_path)) == (1, 2, {})
    assert "--update --accept outputs_differ --accept state_update_dropped" in out
    code, out = check(both, "--update", "--accept", "State-Update-Dropped")
    assert (code, out.count("FAIL")) == (1, 1)
    assert accepted(tmp_path) == {"state_update_dropped.steps": ["model.py:21"]}
    assert check(both, "--update", "--accept", "outputs_differ")[0] == 0
    for options in ([], ["--update"]):
        code, out = check(both, *options)
        assert (code, out.count("hazard detector"), len(accepted(tmp_path))) == (0, 2, 2)


@pytest.mark.parametrize(
    ("now", "code"),
    [
        ([replace(LOST_UPDATE, file="/other/net.py", line=3)], 0),
        ([replace(LOST_UPDATE, subject="cache")], 1),
        ([replace(LOST_UPDATE, confirmed=True)], 1),
        ([LOST_UPDATE, replace(LOST_UPDATE, line=40)], 1),
    ],
)
def test_an_accepted_hazard_may_move_but_allows_no_other_and_no_worse(now, code, check, tmp_path):
    check(having(LOST_UPDATE), "--update", "--accept", LOST_UPDATE.cause)
    assert check(having(*now))[0] == check(having(*now), "--update")[0] == code
    assert sum(map(len, accepted(tmp_path).values())) <= 1


def test_a_hazard_is_gone_only_if_it_could_have_been_seen(check, tmp_path):
    check(having(WRONG_PASS, verification=DIFFERS), "--update", "--accept", "outputs_differ")
    for unseen in (None, Verification(result="not_compared", detail="It is too large.")):
        assert "better" not in check(graph(verification=unseen))[1]
        check(graph(verification=unseen), "--update")
        assert accepted(tmp_path)
    assert "outputs_differ.my_pass is down from 1 to 0" in check(graph(verification=SAME))[1]
    check(graph(verification=SAME), "--update")
    assert not accepted(tmp_path)


def test_it_says_what_was_compared_and_what_was_not(check):
    code, out = check(graph(verification=SAME))
    assert out.endswith("answer of 1 model is the same in the lowered graph. No engine was run.")
    code, out = check(graph(verification=Verification(result="not_compared", detail="Too large.")))
    assert (code, "not compared in full. Too large." in out, "is the same" in out) == (
        0,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("options", "said"),
    [(["--accept", "value_frozen"], "needs --update"), (["--update", "--accept", "all"], "one of")],
)
def test_a_wrong_use_of_accept(options, said, check, tmp_path):
    code, out = check(having(LOST_UPDATE), *options)
    assert (code, said in out, list(tmp_path.glob("*.json"))) == (2, True, [])


def test_github_is_shown_the_users_line_and_not_the_librarys(check, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    out = check(having(replace(LOST_UPDATE, called_from="build.py:7")))[1]
    assert "::error file=build.py,line=7,title=Torch-TensorRT hazard::" in out
