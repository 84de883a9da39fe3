"""`trt-otel check` on the real compiler."""

import dataclasses
import json
import re
import shlex

import pytest
import torch
import yaml

import trt_otel
from tests.compiler import whole_model
from tests.compiler.cases import CASES, Only
from tests.compiler.models import LGAMMA, Gamma, example, line_of, torch_compile
from tests.recordings import write_compilations
from tests.support import ROOT, cli, run
from trt_otel.cli.main import main
from trt_otel.nogpu import mode
from trt_otel.runtime import events


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    """In this process, where the compiler is already loaded."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(mode, "current", mode.current)

    def run_check(case, *options):
        if case:
            program = torch.export.export(
                case.model, case.inputs, dynamic_shapes=case.dynamic_shapes
            )
            torch.export.save(program, "model.pt2")
        return main(["check", "model.pt2", *options]), "".join(capsys.readouterr())

    return run_check


@pytest.mark.slow
def test_an_exported_program_with_a_new_fallback(tmp_path):
    torch.export.save(torch.export.export(Gamma(), (example(),)), tmp_path / "gamma.pt2")
    options = ["--set", "min_block_size=1", "--target-gpu", "sm_86"]
    result = cli("check", "gamma.pt2", *options, cwd=tmp_path, GITHUB_ACTIONS="true")
    assert result.returncode == 1
    assert (
        "Gamma: torch.ops.aten.lgamma.default x1 is a new fallback (no_converter)" in result.stdout
    )
    assert f"models.py,line={line_of(Gamma, 'the cut')},title=" in result.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["gamma.pt2"]


@pytest.mark.slow
def test_the_example_workflow():
    workflow = yaml.safe_load((ROOT / "examples/github-workflow.yml").read_text())
    command = workflow["jobs"]["check"]["steps"][-1]["run"]
    result = run(*shlex.split(command), cwd=ROOT)
    assert result.returncode == 0
    assert result.stdout.startswith(
        "No new fallback in 1 model.\nOn the example inputs, the answer"
    )


def test_it_compares_the_answers_unless_told_not_to(check):
    model = Only(lambda x: x.scatter_reduce(0, torch.tensor([0, 0, 1]), x[:3], "mean"))
    torch.export.save(torch.export.export(model, (torch.rand(4),)), "model.pt2")
    options = ["--set", "min_block_size=1", "--no-build", "--update"]
    code, output = check(None, *options)
    assert (code, "FAIL  Only: the compile changes its answer (outputs_differ)" in output) == (
        1,
        True,
    )
    assert check(None, *options, "--no-verify") == (
        0,
        "Updated trt-otel-baseline.json for 1 model.\n",
    )


def test_settings_and_dynamic_shapes(check, tmp_path):
    options = [
        "--set",
        "min_block_size = 1",
        "--set",
        "torch_executed_ops=torch.ops.aten.sin.default",
    ]
    assert check(CASES["dynamic_shape_converter"](), *options, "--update")[0] == 0
    stored = json.loads((tmp_path / "trt-otel-baseline.json").read_text())
    assert stored["models"]["Between"]["fallbacks"] == {
        "dynamic_shape.torch.ops.aten._cdist_forward.default": 1,
        "excluded_op.torch.ops.aten.sin.default": 1,
    }
    code, output = check(None, *options, "--set", "assume_dynamic_shape_support=TRUE", "--no-build")
    assert (code, "can be tightened" in output) == (0, True)


def test_it_gives_a_real_compiles_answer_and_not_a_dry_runs(check):
    code, output = check(CASES["graph_too_small"](), "--no-build")
    assert (code, "(graph_too_small)" in output) == (1, True)
    code, output = check(CASES["rank_above_eight"](), "--set", "min_block_size=1")
    assert (code, "does not compile (conversion" in output) == (1, True)


def test_it_stops_before_a_builder_that_needs_a_gpu(check, monkeypatch, tmp_path):
    monkeypatch.setattr("trt_otel.nogpu.engines.builder_needs_a_gpu", True)
    monkeypatch.setattr("tensorrt.Builder", None)
    assert check(CASES["no_converter"](), "--set", "min_block_size=1", "--update")[0] == 0
    stored = json.loads((tmp_path / "trt-otel-baseline.json").read_text())
    entry = stored["models"]["Between"]
    assert (entry["engines"], entry["fallbacks"]) == (2, {LGAMMA: 1})


@pytest.mark.parametrize(
    ("option", "words"),
    [
        (["--set", "min_blok_size=1"], "did you mean min_block_size?"),
        (["--set", "dryrun=true"], "no compile setting that check can use"),
        (["--set", "min_block_size=few"], "use a whole number"),
        (["--set", "min_block_size"], "use NAME=VALUE"),
        (["--gpu"], "torch finds no GPU"),
        (["--import", "no_such_module"], "--import no_such_module failed"),
    ],
)
def test_a_bad_option(option, words, check):
    code, output = check(CASES["no_converter"](), *option)
    assert (code, words in output) == (2, True)


def test_a_program_whose_custom_operator_is_not_registered(check):
    with torch.library._scoped_library("gone", "DEF") as library:
        library.define("twice(Tensor x) -> Tensor")
        library.impl("twice", lambda x: x * 2, "CompositeExplicitAutograd")
        case = CASES["no_converter"]()
        case.model.middle = torch.ops.gone.twice
        torch.export.save(torch.export.export(case.model, case.inputs), "model.pt2")
    code, output = check(None)
    assert code == 2
    assert "gone.twice" in output
    assert "--import" in output


def test_a_real_graph_break_fails_at_its_line(telemetry, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(mode, "current", dataclasses.replace(mode.current, build=False))
    for name in ("no_break", "printing"):
        case, recorded = whole_model.CASES[name](), []
        with events.on_event(recorded.append), trt_otel.model("Net"):
            torch.compile(case.model, backend="tensorrt")(*case.calls)
        write_compilations(recorded, tmp_path / name)
        torch._dynamo.reset()
    assert main(["check", "no_break", "--update"]) == 0
    for command in (["check", "printing"], ["diff", "no_break", "printing"]):
        capsys.readouterr()
        assert main(command) == 1
        out = capsys.readouterr().out
        assert (out.count("FAIL"), f"whole_model.py:{case.line}\n" in out) == (1, True)


@torch.compiler.disable
def eagerly(x, layers):
    return layers(x)


class Deep(torch.nn.Module):
    def __init__(self, *, traced=20, eager=0):
        super().__init__()
        self.traced, self.eager = (
            torch.nn.Sequential(*[torch.nn.Linear(8, 8) for _ in range(count)])
            for count in (traced, eager)
        )

    def forward(self, x):
        return eagerly(self.traced(x.sin()), self.eager).cos()


def test_real_work_and_precision_that_are_lost(telemetry, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(mode, "current", dataclasses.replace(mode.current, build=False))
    variants = {
        "before": (Deep(), torch.float16),
        "one layer fewer": (Deep(traced=19), torch.float16),
        "behind the break": (Deep(traced=10, eager=10), torch.float16),
        "float32": (Deep(), torch.float32),
    }
    found = {}
    for name, (model, dtype) in variants.items():
        recorded = []
        with events.on_event(recorded.append), torch.no_grad(), trt_otel.model("Net", name):
            torch_compile(model.to(dtype))(example().to(dtype))
        write_compilations(recorded, tmp_path / name)
        torch._dynamo.reset()
        code = main(["check", name, *["--update"] * (name == "before")])
        found[name] = code, re.findall(r"FAIL  Net: (.*) is down", capsys.readouterr().out)
    assert list(found.values()) == [
        (0, []),
        (0, []),
        (1, ["the work in engines"]),
        (1, ["half precision"]),
    ]
