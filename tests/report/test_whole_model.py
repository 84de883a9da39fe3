"""Sites, failures, settings and grouped findings, in every format."""

import io
import json
import re
from dataclasses import replace
from html import unescape

import pytest

from tests.report import samples
from tests.report.samples import BREAK, CUMSUM, DEFORM, FAILURE, PROFILE, RELU, SAVED, graph
from trt_otel.cli.output import print_summary
from trt_otel.records import Dynamo, Fallback, findings
from trt_otel.records.model import ModelRun
from trt_otel.storage.recording import Recording

STFT = Fallback(operator="aten._fft_r2c", reason="complex_dtype", count=1, call="torch.stft")
HYPOT = Fallback(operator="aten.hypot", reason="no_converter", count=1, boundaries=9, root=STFT.key)
GETITEM = Fallback(operator="getitem", reason="parent_fallback", count=2, caused_by=(HYPOT.key,))


@pytest.fixture(params=["text", "markdown", "html", "summary"])
def shown(request, cli, tmp_path):
    def words(*records):
        if request.param == "summary":
            print_summary(Recording(ModelRun.by_model(records)), file := io.StringIO())
            return " ".join(file.getvalue().replace("`", "").split())
        samples.record(tmp_path, *records)
        result = cli("report", tmp_path, "--format", request.param)
        assert (result.code, result.err) == (0, "")
        text = re.sub(r"<(style|script)>.*?</\1>|<[^>]+>|[`·]", "", result.out, flags=re.DOTALL)
        return " ".join(unescape(text).split())

    return words


@pytest.fixture
def document(cli, tmp_path):
    def of(*records):
        samples.record(tmp_path, *records)
        return json.loads(cli("report", tmp_path, "--format", "json").out)

    return of


def test_a_model_with_a_site_is_not_full(shown):
    out = shown(graph(), BREAK)
    assert re.search("detector partial", out)
    for words in (
        "graph_break",
        BREAK.cause,
        "model.py:30",
        "Use torch.where",
        "traced graphs only",
    ):
        assert words in out
    assert "none in PyTorch" not in out
    assert "FLOPs" not in out


def test_a_model_with_no_graph_is_a_model(shown):
    out = shown(replace(BREAK, reason="frame_skipped"))
    assert re.search("detector none", out)
    assert "No graph reached Torch-TensorRT" in out
    assert "model.py:30" in out


@pytest.mark.parametrize(
    ("unfit_hooks", "why"), [((), " when this was recorded"), (("sites",), ", because a hook")]
)
def test_it_says_that_breaks_were_not_looked_for(shown, unfit_hooks, why):
    out = shown(graph(dynamo=Dynamo(compile_id="0/0", unfit_hooks=unfit_hooks)))
    assert f"Graph breaks were not looked for{why}" in out
    assert "detector breaks unknown" in out and "detector full" not in out


@pytest.mark.parametrize(
    "record",
    [
        replace(BREAK, approximate=True),
        samples.compilation(
            fallbacks=(replace(CUMSUM, file="model.py", line=30, approximate=True),)
        ),
        samples.failed(failure=replace(FAILURE, file="model.py", line=30, approximate=True)),
    ],
    ids=["site", "fallback", "failure"],
)
def test_an_approximate_line_is_marked_wherever_it_stands(shown, record):
    out = shown(record)
    assert out.count("model.py:30") == out.count("model.py:30 (approximate)") > 0


def test_two_failures_stay_two_with_the_cause_before_the_message(shown):
    first = replace(FAILURE, cause="The mask is too wide.", file="a.py", line=4, module_path="head")
    out = shown(samples.failed(failure=first), samples.failed(failure=replace(first, line=8)))
    assert "a.py:4 in module head" in out
    assert "a.py:8 in module head" in out
    assert out.index("The mask is too wide.") < out.index("could not be built")
    assert "Raise workspace_size" in out


def test_a_refusal_is_put_in_the_users_terms(shown):
    words = {"call": "x.cumsum", "explanation": "dim is 5.", "condition": "dim < 4"}
    out = shown(samples.compilation(fallbacks=(replace(CUMSUM, **words),)))
    assert "x.cumsum" in out and "dim is 5." in out
    assert "dim < 4" not in out and "cumsum_validator" not in out
    assert "A converter exists" not in out


def test_settings_caveats_and_saves_show(shown):
    record = samples.compilation(
        ignored_settings=("opt_level",),
        ignored_settings_remedies=("Use optimization_level.",),
        caveats=("The kernel is a guess.",),
    )
    out = shown(record, SAVED)
    assert "opt_level had no effect. Use optimization_level." in out
    assert "The kernel is a guess." in out
    assert "4.2 MB in 2.0 s, at build.py:9" in out


def test_flops_leave_the_headline_when_an_operator_cannot_be_counted(shown):
    out = shown(samples.compilation(uncounted_operators=(CUMSUM.operator,)))
    assert "80.0%" not in out
    assert "trt_otel.profile will tell" in out


def test_a_profile_decides_the_ranking(shown):
    out = shown(samples.compilation(), PROFILE)
    assert out.index(CUMSUM.operator) < out.index(DEFORM.operator)
    assert "1.74 ms, 87.0% of its busy time" in out


def test_what_only_the_profile_saw_is_shown_too(shown):
    outside = replace(PROFILE.pytorch[0], operator="aten::gru", reason="", remedy="Look upstream.")
    assert "Look upstream." in shown(graph(), replace(PROFILE, pytorch=(outside,)))


def test_engines_that_were_not_built_are_marked_and_timed_apart(shown):
    built = samples.compilation(no_gpu=True)
    engines = tuple(replace(engine, size_bytes=None) for engine in built.engines)
    phases = tuple(samples.phase("engine", 3, 3, engine=engine) for engine in engines)
    out = shown(built, replace(built, engines=engines, phases=phases, end_ns=samples.START + 10**9))
    assert "10.0 s + 1.0 s without builds" in out


def test_a_root_comes_before_what_it_causes(shown):
    out = shown(samples.compilation(fallbacks=(HYPOT, CUMSUM, STFT, GETITEM)))
    assert out.index("_fft_r2c") < out.index("hypot") < out.index("getitem") < out.index("cumsum")


def test_no_cost_does_not_read_as_free(shown):
    assert "its own time in PyTorch" in shown(samples.compilation(fallbacks=(STFT,)))


def test_json_has_the_whole_model(document):
    site = replace(BREAK, approximate=True)
    found = document(graph(ignored_settings=("opt_level",)), site, SAVED)
    run, (compiled,) = found["models"][0]["latest_run"], found["compilations"]
    assert (run["outcome"], compiled["outcome"]) == ("partial", "full")
    (untraced,) = run["untraced"]
    for name in ("reason", "cause", "file", "line", "remedy", "approximate"):
        assert untraced[name] == getattr(site, name)
    assert run["saves"][0]["size_bytes"] == SAVED.size_bytes
    assert compiled["ignored_settings"] == ["opt_level"]
    assert compiled["engines"][0]["dtypes"] == ["float16"]
    assert re.fullmatch("[0-9a-f]{32}", compiled["trace_id"])
    assert compiled["trace_id"] in run["trace_ids"]


def test_json_keeps_the_flat_list_and_gains_the_grouping(document):
    found = document(samples.compilation(fallbacks=(HYPOT, CUMSUM, STFT, GETITEM)))
    run = found["models"][0]["latest_run"]
    flat = [fallback["operator"] for fallback in run["fallbacks"]]
    assert flat == [each.operator for each in (STFT, HYPOT, CUMSUM, GETITEM)]
    assert [(each["root"], each["followers"]) for each in run["findings"]] == [
        (STFT.key, [HYPOT.key, GETITEM.key]),
        (CUMSUM.key, []),
    ]


@pytest.mark.parametrize(
    "fallbacks",
    [
        (replace(STFT, root=HYPOT.key), HYPOT, GETITEM),
        (replace(STFT, root=STFT.key),),
        (replace(DEFORM, root="no_converter.absent"), RELU),
        tuple(replace(RELU, operator=name, reason="compile_failed") for name in "abc"),
    ],
    ids=["a circle", "its own root", "a root that is missing", "a swallowed failure"],
)
def test_odd_roots_still_give_one_finding_with_every_fallback(fallbacks):
    (finding,) = findings.of(ModelRun.of([samples.compilation(fallbacks=fallbacks)]))
    assert sorted(f.key for f in finding.fallbacks) == sorted(f.key for f in fallbacks)
