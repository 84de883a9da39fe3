"""`trt-otel reduce`. Most tests run the trials in this process, which has the compiler loaded."""

import contextlib
import os
import runpy
import sys

import pytest
import torch

import trt_otel
from tests.compiler import RELEASE
from tests.failures import cases
from tests.failures.test_cases import marked_line
from tests.support import ROOT, cli
from trt_otel.cli import reduce
from trt_otel.cli.main import main
from trt_otel.control.reduce import case as case_files
from trt_otel.control.reduce import script, search, trials

only_2_14 = pytest.mark.skipif(RELEASE != (2, 14), reason="no other release fails in that way")


@pytest.fixture
def captured(telemetry, tmp_path, monkeypatch):
    """The case that a function leaves behind."""

    def capture(function):
        path = tmp_path / "case.json"
        with monkeypatch.context() as patch, contextlib.suppress(Exception):
            patch.setenv(case_files.VARIABLE, str(path))
            patch.setattr(os, "_exit", lambda code: None)
            function()
        return case_files.read(path)

    return capture


def reduced(case, folder):
    verdicts = {}

    def fails(candidate):
        text, compilations = script.write(case, candidate), []
        if text not in verdicts:
            path = folder / f"trial_{len(verdicts)}.py"
            path.write_text(text)
            torch._dynamo.reset()
            with trt_otel.on_compilation(compilations.append), contextlib.suppress(Exception):
                runpy.run_path(str(path))
            symptoms = [case_files.symptom(c.failure) for c in compilations if c.failure]
            verdicts[text] = symptoms == [case_files.symptom(case.failure)]
        return verdicts[text]

    *_, best = search.shrink(case, fails)
    return best


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "most"),
    [
        pytest.param("fourier_block", 5, marks=only_2_14),
        pytest.param("instance_norm_under_autocast", 2, marks=only_2_14),
        pytest.param("returned_buffer", 1, marks=only_2_14),
        ("scatter_without_self_swallowed", 1),
    ],
)
def test_it_keeps_the_few_operators_that_matter(name, most, captured, tmp_path):
    case = captured(cases.CASES[name])
    best = reduced(case, tmp_path)
    assert len(best.operators) <= most
    line = f"{cases.__file__}:{marked_line(cases.CASES[name])}"
    assert line in {value.location for value in best.operators}
    assert "otel" not in script.write(case, best)


def test_a_whole_graph_with_branches_tuples_and_dynamic_sizes_can_be_written(captured, tmp_path):
    def forward(self, x):
        values, index = x.reshape(x.shape[0], 2, 4).max(1)
        values = torch.cond(values.sum() > 0, torch.sin, torch.cos, (values,))
        with torch.autocast("cpu", enabled=False):
            values = values[:, 1:].clamp(max=float("inf"))
        return values.scatter_reduce(1, index[:, :1], values, "sum", include_self=False)

    case = captured(lambda: cases.exported(forward, cases.dynamic_batch()))
    whole = script.Candidate(operators=script.closed(case, case.values), settings=case.settings)
    assert len(whole.operators) == sum(bool(value.operator) for value in case.values)
    path = tmp_path / "whole.py"
    path.write_text(script.write(case, whole))
    assert "max=16" in path.read_text()
    with pytest.raises(AssertionError, match="include_self"):
        runpy.run_path(str(path))


def test_at_the_time_limit_it_gives_the_best_so_far(captured, tmp_path, monkeypatch, capsys):
    case = captured(cases.scatter_without_self)
    answers = iter([True])

    def fails(self, text):
        for answer in answers:
            return answer
        raise trials.OutOfTimeError

    monkeypatch.setattr(reduce, "_first_failing_graph", lambda *_: case)
    monkeypatch.setattr(trials.Trials, "fails", fails)
    monkeypatch.setattr(search, "_around_the_failure", lambda case: ())
    assert main(["reduce", "--output", str(tmp_path / "repro.py"), "--", "unused"]) == 0
    assert "best so far" in capsys.readouterr().out
    assert "scatter_reduce" in (tmp_path / "repro.py").read_text()


def test_the_time_limit_stops_a_trial_that_hangs(captured, tmp_path):
    runner = trials.Trials(captured(cases.scatter_without_self), tmp_path, 0.2, verbose=False)
    with contextlib.closing(runner), pytest.raises(trials.OutOfTimeError):
        runner.fails("import time; time.sleep(600)")


@pytest.mark.slow
def test_the_command(tmp_path):
    output = tmp_path / "repro.py"
    program = "from tests.failures import cases; cases.scatter_without_self_swallowed(); input()"
    done = cli("reduce", "--output", output, "--", sys.executable, "-c", program, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    assert f"cases.py:{marked_line(cases.scatter_without_self_swallowed)}" in done.stdout
    assert "Trial 1" in done.stderr
    with pytest.raises(Exception, match="include_self False"):
        runpy.run_path(str(output))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--", sys.executable, "-c", "pass"], "nothing failed"),
        (["--", sys.executable, "-c", "exit(3)"], "exited with 3"),
        (["--output", "missing/repro.py", "--", "unused"], "cannot write missing/repro.py"),
        (["--output", __file__, "--", sys.executable, __file__], "is a part of the command"),
    ],
)
def test_it_says_why_there_is_no_script(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["reduce", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []
