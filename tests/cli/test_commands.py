"""Several commands share one baseline, and each answers for the models that it compiled."""

from dataclasses import replace
from pathlib import Path

import pytest

from tests.control.records import compilation, fallback
from tests.recordings import write_compilations
from trt_otel.cli.main import main
from trt_otel.compare import commands
from trt_otel.records import Failure
from trt_otel.records.model import ModelRun
from trt_otel.storage import baseline
from trt_otel.storage.recording import Recording

BASELINE = Path("trt-otel-baseline.json")
A, B, C = (compilation(model=name, engine_flops=100, half_precision_flops=0) for name in "ABC")
HALF = replace(A, half_precision_flops=100)


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """Stands in for the command, or with none checks a recording."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_ACTIONS", raising=False)

    def run(command, records, *options):
        recording = Recording(ModelRun.by_model(records))
        monkeypatch.setattr("trt_otel.launch.process.record", lambda *_, **__: (0, recording))
        target = ["--", *command.split()]
        if not command:
            target = [f"recording-{len(list(tmp_path.iterdir()))}"]
            write_compilations(records, tmp_path / target[0])
        return main(["check", *options, *target]), "".join(capsys.readouterr())

    return run


@pytest.mark.parametrize(("one", "other"), [("python a.py", "python c.py"), ("", "")])
def test_each_command_answers_for_its_own_models(check, one, other):
    check(one, [A, B], "--update")
    check(other, [C], "--update")
    assert (check(one, [A, B])[0], check(other, [C])[0]) == (0, 0)
    assert check(other, [C], "--require-all")[0] == 1
    code, out = check(one, [A])
    assert (code, "FAIL  B: is in the baseline" in out, "FAIL  C" in out) == (1, True, False)
    assert "Dropped B" in check(one, [A], "--update")[1]
    assert (check(one, [A])[0], sorted(baseline.read(BASELINE).models)) == (0, ["A", "C"])


@pytest.mark.parametrize(("one", "other"), [("make b", "make c"), ("", "")])
def test_a_model_in_common_costs_neither_command_its_others(check, one, other):
    check(one, [A, B], "--update")
    check(other, [A, C], "--update")
    assert (check(one, [A, B])[0], check(other, [A, C])[0]) == (0, 0)
    assert check(one, [A])[0] == 1


def test_a_command_that_compiles_nothing_any_more_fails_until_that_is_accepted(check):
    check("make", [A], "--update")
    code, out = check("make", [])
    assert (code, "FAIL  A" in out) == (1, True)
    assert (check("make", [], "--update")[0], list(baseline.read(BASELINE).models)) == (0, [])


def test_rewording_a_command_excuses_nothing(check):
    check("python a.py", [HALF, B], "--update")
    assert check("uv run a.py", [HALF, B])[0] == 0
    code, out = check("uv run a.py", [A])
    assert (code, "FAIL  B" in out, "held to `python a.py`" in out) == (1, True, True)


def test_two_commands_may_build_one_model_in_two_precisions(check):
    check("python a.py --half", [HALF], "--update")
    check("python a.py", [A], "--update")
    assert (check("python a.py --half", [HALF])[0], check("python a.py", [A])[0]) == (0, 0)
    assert check("python a.py --half", [A])[0] == 1


def test_one_commands_fallback_is_neither_lost_nor_allowed_to_another(check):
    pooled = replace(A, fallbacks=(fallback(),), node_count=11)
    for order in (1, -1):
        for command, record in [("make pool", pooled), ("make plain", A)][::order]:
            check(command, [record], "--update")
        assert (check("make pool", [pooled])[0], check("make plain", [pooled])[0]) == (0, 1)


def test_an_update_keeps_what_another_wrote_while_its_command_ran(check, monkeypatch):
    def build(*_, **__):
        check("make b", [B], "--update")
        return 0, Recording(ModelRun.by_model([A]))

    monkeypatch.setattr("trt_otel.launch.process.record", build)
    assert main(["check", "--update", "--", "make", "a"]) == 0
    assert sorted(baseline.read(BASELINE).models) == ["A", "B"]


def test_a_failure_is_not_buried_under_the_models_that_it_cut_off(check):
    check("make", [A, B], "--update")
    failed = replace(A, outcome="failed", failure=Failure(error_type="E", category="build"))
    code, out = check("make", [failed])
    assert (code, out.count("FAIL")) == (1, 1)


def test_arguments_stay_out_of_the_baseline(check):
    check("python a.py --token SECRET", [A], "--update")
    assert "SECRET" not in BASELINE.read_text()


def test_a_command_has_one_name_in_any_checkout(tmp_path, monkeypatch):
    def name(folder, command):
        (here := tmp_path / folder).mkdir(parents=True, exist_ok=True)
        monkeypatch.chdir(here)
        return commands.name_of(command.format(here).split(), tmp_path / folder[0] / BASELINE)

    usual = name("1", "python src/a.py --out=dist")
    assert name("2", "{0}/.venv/bin/python3.12 ./src/a.py --out={0}/dist") == usual
    assert name("1", "python lib/a.py --out=dist") != usual
    assert name("1", "a/model.pt2") != name("1", "b/model.pt2")
    assert name("1/inner", "python src/a.py --out=dist") != usual
    monkeypatch.setenv("TRT_OTEL_MODEL", "other")
    assert name("1", "python src/a.py --out=dist") != usual
