"""Each slow cause is found with its line and its cost, and a healthy compile has none."""

import json
import linecache
import re

import pytest
import torch
import torch_tensorrt
from torch import nn

import trt_otel
from tests.compiler.models import torch_compile
from tests.recordings import write_compilations
from tests.slowness import cases
from tests.slowness.cases import CACHE, build
from trt_otel.cli.main import main
from trt_otel.runtime.session import session
from trt_otel.storage.reading import read

WORDS = {
    "recompiled": "3 times, the last time because dimension 0 of `args[0]` changed from 3 to 5",
    "cache_miss": "shape of input 0 has changed from f32 [1, 3, 8, 8] to f32 [4, 3, 8, 8]",
    "unrolled": "The LSTM in `rnn` became",
    "large_constant": "into a constant of 21.0 MB and the shape [40, 512, 256], from 0.5 MB",
}


@pytest.fixture(autouse=True)
def _in_a_folder_with_no_grad(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with torch.no_grad():
        yield


def causes(telemetry):
    return trt_otel.ModelRun.of(telemetry.compilations).slow_causes


@pytest.mark.parametrize("name", WORDS)
def test_a_case_has_its_cause_line_and_cost_everywhere(name, telemetry, capsys):
    getattr(cases, name)()
    (cause,) = causes(telemetry)
    assert (cause.cause, WORDS[name] in cause.detail) == (name, True), cause.detail
    assert linecache.getline(cause.file, cause.line).endswith(f"# {name}\n")
    assert 0 < cause.seconds < sum(each.seconds for each in telemetry.compilations)
    counted = telemetry.counts("torchtrt.slow_cause.time", "torchtrt.slow_cause.cause")
    assert counted == {name: pytest.approx(cause.seconds)}
    last = telemetry.spans("torchtrt.compile")[-1]
    assert [event.name for event in last.events] == ["torchtrt.slow_cause"]
    assert last.attributes[f"torchtrt.slow_cause.has.{name}"]

    write_compilations(telemetry.compilations, "data")
    capsys.readouterr()
    assert main(["report", "data", "--format", "json"]) == 0
    (shown,) = json.loads(capsys.readouterr().out)["models"][0]["latest_run"]["slow_causes"]
    assert (shown["cause"], shown["line"], shown["remedy"]) == (name, cause.line, cause.remedy)
    assert main(["report", "data"]) == 0
    assert cause.detail in capsys.readouterr().out


@pytest.mark.parametrize("name", WORDS)
def test_it_is_gone_when_fixed(name, telemetry):
    getattr(cases, name)(fixed=True)
    assert telemetry.compilations and causes(telemetry) == []


def cached(model, x=None, **settings):
    x = torch.randn(2, 8) if x is None else x
    build(model, x, **{"engine_cache_dir": "engines"} | CACHE | settings)


@pytest.mark.parametrize(
    ("last", "arguments", "words"),
    [
        (nn.Tanh, {}, "gained aten.tanh.default x1 and lost aten.relu.default x1"),
        (
            nn.ReLU,
            {"optimization_level": 1},
            "`optimization_level` has changed from its default to 1",
        ),
        (nn.ReLU, {"x": torch.randn(2, 8).half()}, "dtype of input 0 has changed from f32"),
        (nn.ReLU, {"engine_cache_dir": "elsewhere"}, "had the same key"),
    ],
)
def test_a_miss_names_the_part_of_the_key_that_differs(last, arguments, words, telemetry):
    cached(nn.Sequential(nn.Sigmoid(), nn.ReLU()))
    cached(nn.Sequential(nn.Sigmoid(), last()), **arguments)
    (cause,) = causes(telemetry)
    assert words in cause.detail


def test_a_cache_that_is_silently_off_costs_its_build(telemetry):
    cached(nn.ReLU(), immutable_weights=True)
    (cause,) = causes(telemetry)
    assert (cause.cause, cause.seconds > 0) == ("cache_miss", True)
    assert "is off" in cause.detail and "immutable_weights=False" in cause.remedy


def test_report_and_diff_explain_a_miss_by_the_run_before(telemetry, capsys):
    for run, rows in (("filling", 2), ("before", 2), ("after", 3)):
        session._history.clear()  # As in a new process.
        cached(nn.Linear(8, 8), torch.randn(rows, 8))
        write_compilations(telemetry.compilations[-1:], f"data/{run}")
    assert causes(telemetry) == []
    why = "the shape of input 0 has changed from f32 [2, 8] to f32 [3, 8]"
    capsys.readouterr()
    assert main(["report", "data"]) == 0
    assert why in capsys.readouterr().out
    assert main(["diff", "data/before", "data/after"]) == 0
    out = capsys.readouterr().out
    assert why in out and "1 hit -> 1 miss" in out and "[2, 8] -> [3, 8]" in out


def test_under_torch_compile_a_miss_is_explained_only_between_runs(telemetry, capsys):
    for run, rows in (("before", 2), ("after", 3)):
        session._history.clear()
        torch._dynamo.reset()
        telemetry.compilations.clear()
        if run == "after":  # Dynamo's numbers for the frames are no longer the same.
            torch_compile(lambda x: x.cos())(torch.randn(2))
        blocks = nn.Sequential(Broken(8, 4), Broken(4, 2))
        options = {"min_block_size": 1, "engine_cache_dir": "engines", **CACHE}
        torch.compile(blocks, backend="tensorrt", dynamic=False, options=options)(
            torch.randn(rows, 8)
        )
        assert causes(telemetry) == []
        write_compilations(telemetry.compilations, f"data/{run}")
    (run,) = (each for each in read("data").latest if each.model_name == "Sequential")
    details = [cause.detail for graph in run.compilations for cause in graph.slow_causes]
    assert len(details) == len(run.compilations) == 4
    assert all(
        re.search(r"changed from f32 \[2, (\d)\] to f32 \[3, \1\]\.", each) for each in details
    )


def test_diff_counts_the_engines_of_repeated_builds_as_its_verdict_does(telemetry, capsys):
    cases.recompiled()
    write_compilations(telemetry.compilations[:1], "before")
    write_compilations(telemetry.compilations, "after")
    capsys.readouterr()
    assert main(["diff", "before", "after"]) == 0
    out = capsys.readouterr().out
    assert "1 -> 3" in out and "recompiled at" in out and "\n  engines" not in out


def test_a_report_shows_an_engines_range_of_shapes(telemetry, capsys):
    ranged = torch_tensorrt.Input(min_shape=(3, 8), opt_shape=(4, 8), max_shape=(16, 8))
    build(nn.Linear(8, 8), ranged)
    assert telemetry.only.engines[0].input_ranges == ("[3..16, 8]",)
    write_compilations(telemetry.compilations, "data")
    assert main(["report", "data"]) == 0
    assert "for the shapes [3..16, 8]" in capsys.readouterr().out


class Steps(nn.Module):
    def forward(self, x):
        for _ in range(70):
            x = (x * x).sin() + 1  # A loop.
        return x


class Tower(nn.Module):
    """Its own lines repeat, round layers that differ and one that is shared."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(8, 8) for _ in range(40))

    def forward(self, x):
        for layer in self.layers:
            x = (x + layer(x).sin() * x).tanh().cos()
        return x


class Repeated(nn.Module):
    def __init__(self, cell, steps):
        super().__init__()
        self.cell, self.steps = cell, steps

    def forward(self, x):
        for _ in range(self.steps):
            x = self.cell(x)  # A loop.
        return x


def cell(pairs):
    return nn.Sequential(*(each for _ in range(pairs) for each in (nn.Linear(2, 2), nn.Tanh())))


class Functional(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = nn.ParameterList(torch.randn(8, 8) for _ in range(50))

    def forward(self, x):
        for weight in self.weights:
            x = (x + (x @ weight).sin()).tanh()
        return x


class Broken(nn.Linear):
    def forward(self, x):
        x = x.sin()
        torch._dynamo.graph_break()
        return super().forward(x).relu()


class Quantized(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("packed", torch.ones(2048, 1024, dtype=torch.uint8))

    def forward(self, x):
        return x @ torch.cat([self.packed // 16, self.packed % 16], 1).float()


@pytest.mark.usefixtures("no_build")
class TestWithoutBuilding:
    @pytest.mark.parametrize("frontend", ["export", "torch_compile"])
    @pytest.mark.parametrize("model", [Steps(), Repeated(cell(2), 53)], ids=["lines", "modules"])
    def test_a_python_loop_is_unrolled(self, model, frontend, telemetry):
        x = torch.randn(1, 2)
        build(model, x) if frontend == "export" else torch_compile(model)(x)
        (cause,) = causes(telemetry)
        assert linecache.getline(cause.file, cause.line).endswith("# A loop.\n")
        assert cause.cause == "unrolled" and "A loop round this line" in cause.detail

    def test_a_folded_mask_is_found_under_torch_compile(self, telemetry):
        torch_compile(lambda x: x * torch.ones(64, 256, 256).tril())(torch.randn(256))
        assert [cause.size_bytes for cause in causes(telemetry)] == [64 * 256 * 256 * 4]

    def test_a_deep_model_and_its_large_weights_are_healthy(self, telemetry):
        build(Tower(), torch.randn(2, 8))
        build(Functional(), torch.randn(2, 8))
        build(Repeated(cell(5), 24), torch.randn(1, 2))
        beside_large_weights = nn.Sequential(cases.Positioned(512, 40), nn.Linear(256, 90_000))
        build(beside_large_weights, torch.randn(40, 1, 256))
        build(nn.Linear(2048, 2048), torch.randn(2, 2048))
        build(Quantized(), torch.randn(2, 2048))
        assert causes(telemetry) == []

    def test_other_modules_have_to_build_the_same_code_for_themselves(self, telemetry):
        torch_compile(nn.Sequential(Broken(8, 4), Broken(4, 2)))(torch.randn(2, 8))
        for model in (nn.Linear(8, 4), nn.Linear(8, 2)):
            torch_compile(model)(torch.randn(2, 8))
        assert any(each.dynamo.recompilation for each in telemetry.compilations)
        assert causes(telemetry) == []

    def test_a_recompile_quotes_no_value_of_the_users(self, telemetry):
        compiled = torch_compile(lambda x, prompt: x.sin() * len(prompt))
        for prompt in ("a secret", "another secret"):
            compiled(torch.randn(2), prompt)
        (cause,) = causes(telemetry)
        assert "prompt" in cause.detail and "secret" not in cause.detail


@pytest.mark.parametrize(
    "name",
    [
        *WORDS,
        "slow",
        "cache",
        "recompile",
        "killed",
        "decompose",
        "cleanup",
        "build",
        "timing cache",
        "imports",
    ],
)
def test_explain_knows_it(name, capsys):
    assert main(["explain", name]) == 0
    assert "fix" in capsys.readouterr().out
