"""`trt-otel check` on recorded files and on commands that need no compiler."""

import json
import shutil
import sys
import zipfile
from dataclasses import replace

import pytest

from tests.control.records import LGAMMA, compilation, fallback
from tests.recordings import write_compilations
from tests.support import cli
from trt_otel.cli.main import main
from trt_otel.compare import commands, measuring
from trt_otel.records import Failure, Section


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*compilations, options=()):
        shutil.rmtree("data", ignore_errors=True)
        write_compilations(compilations, tmp_path / "data")
        code = main(["check", "data", *options])
        return code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def gate(check):
    assert check(compilation(fallback(count=2)), options=["--update"])[0] == 0
    return check


def stored(tmp_path):
    return json.loads((tmp_path / "trt-otel-baseline.json").read_text())


def entry(model, engines, fallbacks, nodes=None):
    work = {"nodes": nodes or 5 * engines, "flops": None, "half_precision_percent": 0, "inputs": ""}
    counts = {"engines": engines, "fallbacks": fallbacks, "untraced": {}, "in_engines": work}
    return {"command": commands.name_of_recording([model]), "hazards": {}, **counts}


def test_update_writes_a_small_file_and_keeps_other_models(gate, tmp_path):
    gate(compilation(model="Another", engines=1), options=["--update"])
    assert stored(tmp_path) == {
        "version": 4,
        "models": {
            "Another": entry("Another", 1, {}),
            "Net": entry("Net", 2, {f"no_converter.{LGAMMA}": 2}),
        },
    }


@pytest.mark.parametrize(
    ("now", "code", "words"),
    [
        (compilation(fallback(count=2)), 0, "No new fallback in 1 model.\n"),
        (compilation(fallback(count=1)), 0, "can be tightened"),
        (replace(compilation(fallback(count=2), engines=1), node_count=12), 0, "can be tightened"),
        (compilation(fallback(count=2), engines=1), 1, "in engines is down from 10 to 5 nodes"),
        (
            compilation(fallback(count=3)),
            1,
            "up from 2 to 3 nodes (no_converter)\n      at      model.py:7",
        ),
        (compilation(fallback(count=2), engines=3), 1, "engines are up from 2 to 3"),
        (compilation(fallback(reason="dynamic_shape")), 1, "is a new fallback (dynamic_shape)"),
        (compilation(fallback(), model="New"), 1, "not in the baseline"),
        (compilation(model="New"), 0, "Net: is in the baseline, but was not compiled"),
        (compilation(outcome="unknown"), 2, "is unknown"),
        (compilation(dry_run=True, settings={"dryrun": "True"}), 2, "only dry runs"),
    ],
)
def test_against_a_baseline(now, code, words, gate):
    result = gate(now)
    assert result[0] == code
    assert words in result[1]


def test_a_recording_that_left_fallbacks_off_cannot_pass():
    with pytest.raises(
        measuring.UndecidableError, match="3 fallbacks of Net were left off its span"
    ):
        measuring.models([compilation(omitted_fallbacks=3)])


def test_a_cpu_artifact_is_marked_and_not_failed_on(gate):
    attention = fallback("attention_for_cpu", cpu_artifact=True, boundaries=2)
    engine = Section(placement="tensorrt", node_count=5)
    cuts = [
        Section(placement="pytorch", node_count=1, operator=o) for o in (LGAMMA, attention.operator)
    ]
    sections = (engine, cuts[0], engine, cuts[1], engine)
    code, output = gate(
        compilation(fallback(count=2), attention, engines=3, sections=sections, no_gpu=True)
    )
    assert code == 0
    assert "attention_for_cpu falls back only when traced on the CPU" in output


@pytest.mark.parametrize("options", [[], ["--update"]])
def test_a_guess_is_never_a_silent_pass(options, gate, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    guessed = compilation(fallback(count=2), no_gpu=True, caveats=("At m.py:3, it guessed.",))
    code, output = gate(guessed, options=options)
    assert (code, output.count("At m.py:3, it guessed."), "::warning " in output) == (0, 2, True)
    assert "a GPU may give another result" in output


def test_a_check_on_the_gpu_refuses_what_was_compiled_without_one(gate):
    assert gate(compilation(fallback(count=2)), options=["--gpu"])[0] == 0
    code, output = gate(compilation(fallback(count=2), no_gpu=True), options=["--gpu"])
    assert (code, "compiled in no-GPU mode" in output) == (2, True)


def test_graphs_add_up_and_repeats_do_not(check, tmp_path):
    graphs = [compilation(fallback(), file="model.py", line=line) for line in (3, 3, 9)]
    check(*graphs, *graphs, options=["--update"])
    assert stored(tmp_path)["models"]["Net"] == entry(
        "Net", 4, {f"no_converter.{LGAMMA}": 2}, nodes=60
    )


def test_one_model_cannot_hide_behind_another_of_the_same_name(gate):
    code, output = gate(compilation(fallback(count=2)), compilation(fallback(count=1)))
    assert (code, "up from 2 to 3 nodes" in output) == (1, True)


def test_a_failed_compile_fails_and_never_enters_the_baseline(gate, tmp_path):
    before = stored(tmp_path)
    failure = Failure(error_type="RuntimeError", category="build", message="no tactic")
    code, output = gate(compilation(outcome="failed", failure=failure), options=["--update"])
    assert (code, stored(tmp_path)) == (1, before)
    assert "does not compile (build): RuntimeError: no tactic" in output


def test_annotations_for_github_actions_keep_text_as_text(check, monkeypatch, tmp_path):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    odd = fallback(file=f"{tmp_path}/a,b.py", locations=(), detail="100%\n::warning::x")
    _, output = check(compilation(odd))
    (command,) = [line for line in output.splitlines() if line.lstrip().startswith("::")]
    assert command.startswith("::error file=a%2Cb.py,line=7,title=Torch-TensorRT fallback::Net: ")
    assert "100%25%0A::warning::x" in command


def test_a_broken_or_missing_baseline_is_an_error_and_is_left_alone(check, tmp_path):
    (tmp_path / "broken.json").write_text("{")
    assert check(compilation(), options=["--baseline", "broken.json", "--update"])[0] == 2
    assert (tmp_path / "broken.json").read_text() == "{"
    code, output = check(compilation(), options=["--baseline", "typo.json"])
    assert (code, "typo.json: No such file" in output) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "give one exported program"),
        (["--", sys.executable, "-c", "pass"], "no compilation was found"),
        (["--", sys.executable, "-c", "exit(3)"], "the command failed with exit code 3"),
        (["--", "no-such-program"], "cannot run 'no-such-program'"),
        (["missing.pt2"], "missing.pt2 does not exist"),
        (["text.pt2"], "is no exported program"),
        (["weights.pt2"], "torch.save or TorchScript wrote it"),
        (["text.pt2", "--target-gpu", "H100"], "--target-gpu='H100' is not valid"),
        (["text.pt2", "--gpu", "--no-build"], "which --gpu turns off"),
        (["--gpu", "--", "sh", "-c", "exit 1$TRT_OTEL_NO_GPU"], "exit code 10"),
        (["--set", "a=1", "--", "true"], "apply only to a .pt2"),
    ],
)
def test_bad_input(arguments, words, tmp_path):
    (tmp_path / "text.pt2").write_text("hello")
    with zipfile.ZipFile(tmp_path / "weights.pt2", "w") as archive:
        archive.writestr("weights/data.pkl", "")
    result = cli("check", *arguments, cwd=tmp_path)
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    assert words in result.stderr
