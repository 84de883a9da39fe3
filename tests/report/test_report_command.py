import io
import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from tests.report import samples
from trt_otel.advice import catalogue
from trt_otel.cli.output import FORMATS, print_summary
from trt_otel.export.files import FullCopy
from trt_otel.records import Engine, ModelRun, UnmatchedExclusion, UntracedSite
from trt_otel.settings.variables import Limits
from trt_otel.storage.lines import Skipped
from trt_otel.storage.recording import Recording

READABLE = ["text", "markdown", "html"]


@pytest.fixture
def report(cli, tmp_path):
    def record_and_report(*compilations, format="text"):
        samples.record(tmp_path, *compilations)
        result = cli("report", tmp_path, "--format", format)
        assert (result.code, result.err) == (0, "")
        return result.out

    return record_and_report


def short(*compilations):
    file = io.StringIO()
    print_summary(Recording(ModelRun.by_model(compilations)), file)
    return file.getvalue()


@pytest.mark.parametrize("format", READABLE)
def test_fallbacks_come_by_cost_with_line_and_remedy(report, format):
    shuffled = (samples.ATTENTION, samples.RELU, samples.CUMSUM, samples.DEFORM)
    out = report(samples.compilation(fallbacks=shuffled, no_gpu=True, dry_run=True), format=format)
    ranked = (samples.DEFORM, samples.RELU, samples.CUMSUM, samples.ATTENTION)
    places = [out.index(fallback.operator) for fallback in ranked]
    assert places == sorted(places)
    for words in ("model.py:12", "cumsum_validator", "Pass a constant", "90.0%", "80.0%", "1.6 MB"):
        assert words in out
    for words in ("estimated", "no-GPU mode", "dry run", "engine 7", "build", "6.0 s"):
        assert words in out


@pytest.mark.parametrize("format", READABLE)
def test_a_cpu_artifact_is_not_called_a_missing_converter(report, format):
    out = report(samples.compilation(fallbacks=(samples.ATTENTION,), no_gpu=True), format=format)
    assert "artefact of tracing on the CPU" in out
    assert "No converter is registered" not in out


@pytest.mark.parametrize("format", READABLE)
def test_a_failure_is_shown_in_full(report, format):
    out = report(samples.failed(), format=format)
    for words in (
        "RuntimeError in build",
        "builder failed",
        "aten.mm",
        "Error Code 10",
        "workspace",
    ):
        assert words in out


@pytest.mark.parametrize("format", READABLE)
def test_unmatched_exclusions_and_forced_engines_show(report, format):
    forced = Engine(id=3, node_count=5, forced=True)
    out = report(
        samples.compilation(
            unmatched_exclusions=(UnmatchedExclusion(entry="addd", suggestions=("aten.add",)),),
            engines=(),
            phases=(samples.phase("engine", 1, 1, engine=forced),),
        ),
        format=format,
    )
    assert re.search(r"addd.* matched no node\. Use aten\.add", out)
    assert re.search(r"engine 3\D.*5 nodes, forced into PyTorch", out, re.DOTALL)


@pytest.mark.parametrize("format", READABLE)
def test_pairs_that_the_cap_left_off_show(cli, tmp_path, format):
    copy = FullCopy(tmp_path)
    copy._writer._caps = Limits(span_events=1)
    copy.write(samples.compilation())
    out = cli("report", tmp_path, "--format", format).out
    assert "2 more fallbacks (4 nodes) did not fit" in out
    assert "94.0%" in out


@pytest.mark.parametrize("format", READABLE)
def test_a_frame_at_the_recompile_limit_shows(cli, tmp_path, format):
    copy = FullCopy(tmp_path)
    copy.write(
        UntracedSite(
            model_name="detector",
            reason="recompile_limit",
            file="model.py",
            line=5,
            detail="size mismatch",
        )
    )
    copy.write(samples.compilation())
    assert "recompile limit" in cli("report", tmp_path, "--format", format).out


def test_json_has_every_compilation_and_each_models_latest_run(report, tmp_path):
    samples.record(tmp_path, samples.failed())
    graphs = [samples.later(samples.compilation(), seconds) for seconds in (60, 120)]
    document = json.loads(report(*graphs, format="json"))
    assert document["version"] == 1
    assert [c["outcome"] for c in document["compilations"]] == ["failed", "partial", "partial"]
    assert document["compilations"][0]["failure"]["category"] == "build"
    (model,) = document["models"]
    run = model["latest_run"]
    assert (model["compilation_count"], model["failure_count"]) == (3, 1)
    assert (run["outcome"], run["engine_count"], run["coverage"]) == ("partial", 4, 0.94)
    assert run["phase_seconds"] == {"build": 12, "export": 4, "lower": 2, "unattributed": 2}
    assert run["fallbacks"][0]["estimated_cost"]["boundaries"] == 8
    assert run["fallbacks"][0]["remedy"] == catalogue.reasons()["no_converter"].remedy


def test_many_compilations_are_rolled_up_and_the_cut_is_stated(report):
    out = report(*(samples.compilation(model_name=f"m{n % 2}") for n in range(60)))
    assert re.search(r"m1 +partial +1 +30 +0 +60 +180 of 3,000 +94.0% +5 min 0 s\n", out)
    assert "50 of 60 graphs are shown" in out


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("copies", [1, 2])
def test_no_control_character_gets_out(report, format, copies):
    out = report(*samples.all_hostile("a\x1b[2J\x9b\x07\r\u202e[red]b") * copies, format=format)
    assert out.replace("\n", "").isprintable()
    assert "&#8238;" not in out
    assert "[red]b" in out


@pytest.mark.parametrize(
    "text",
    ["<img src=x> [a](b) *c* _d_ | @e #1", "`` ` <b>\n```\n# f", "x\\|<b>y\\", "`a`<b>`c` ~~d~~"],
)
def test_users_text_stays_text_in_markdown(report, text):
    out = report(*samples.all_hostile(text), samples.hostile(text), format="markdown")
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(out)
    ours = "h2 h3 br p table thead tbody tr th td code pre strong ul li blockquote details summary"
    assert set(re.findall(r"<(\w+)", html)) <= set(ours.split())
    outside_code = re.sub("<code>.*?</code>", "", html, flags=re.DOTALL)
    assert not set("@#|") & set(outside_code)


@pytest.mark.parametrize("format", READABLE)
def test_a_validators_condition_is_left_to_verbose_where_why_explains_it(cli, tmp_path, format):
    unexplained = replace(samples.CUMSUM, condition="rank is 5")
    explained = replace(unexplained, operator="aten.max", explanation="It is too wide.")
    for fallback, flags, is_shown in (
        (unexplained, [], True),
        (explained, [], False),
        (explained, ["--verbose"], True),
    ):
        file = samples.record(tmp_path, samples.compilation(fallbacks=(fallback,)))
        out = cli("report", file, "--format", format, *flags).out
        assert ("cumsum_validator: rank is 5" in out) == is_shown
        assert "rank is 5" in cli("report", file, "--format", "json").out


def test_the_default_path_comes_from_the_environment(cli, tmp_path, monkeypatch):
    samples.record(tmp_path / "trt-otel-data", samples.compilation(model_name="here"))
    samples.record(tmp_path / "other", samples.compilation(model_name="there"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TRT_OTEL_DIR", raising=False)
    assert cli("report").out.startswith("here")
    monkeypatch.setenv("TRT_OTEL_DIR", "other")
    assert cli("report").out.startswith("there")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TRT_OTEL_DIR", "~/other")  # As an env file leaves it, unexpanded.
    assert cli("report").out.startswith("there")


def test_a_missing_or_empty_path_is_bad_input(cli, tmp_path):
    for path, message in ((tmp_path / "x", "x does not exist"), (tmp_path, "no compilation")):
        result = cli("report", path)
        assert (result.code, result.out) == (2, "")
        assert message in result.err


def test_a_torn_line_is_named_and_the_rest_reported(cli, tmp_path):
    file = samples.record(tmp_path, samples.compilation(), samples.compilation())
    file.write_bytes(file.read_bytes()[:-100])
    result = cli("report", file)
    assert result.code == 0
    assert f"skipped {file}:2: torn" in result.err
    assert samples.DEFORM.operator in result.out


def test_the_output_names_the_format_and_never_replaces_a_recording(cli, tmp_path):
    file = samples.record(tmp_path, samples.compilation())
    recorded = file.read_bytes()
    assert cli("report", file, "--output", tmp_path / "new/r.html").code == 0
    assert (tmp_path / "new/r.html").read_text().lstrip().startswith("<!doctype html>")
    assert cli("report", "--output", file, file).code == 2
    assert file.read_bytes() == recorded
    assert "cannot write" in cli("report", file, "--output", tmp_path).err


def test_reporting_needs_neither_torch_nor_the_sdk_nor_unicode(tmp_path):
    samples.record(tmp_path, samples.compilation(model_name="模型"))
    program = (
        "import sys; from trt_otel.cli.main import main; "
        f"[main(['report', sys.argv[1], '--format', name]) for name in {list(FORMATS)}]; "
        "sys.exit(bool({'torch', 'opentelemetry'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", program, tmp_path]
    out = subprocess.check_output(command, env={"PYTHONIOENCODING": "ascii"}, timeout=60)
    assert out.startswith(rb"\u6a21\u578b")


def test_the_short_form_says_what_why_where_and_what_to_do():
    out = short(samples.compilation(no_gpu=True, dry_run=True))
    assert "detector  partial  10.0 s  [no-GPU mode]  [dry run]" in out
    for words in (f"1. {samples.DEFORM.operator} x2", "No converter", "model.py:12", "Rewrite it"):
        assert words in out


def test_the_short_form_of_nothing_says_what_was_lost():
    print_summary(Recording(skipped=[Skipped("a.jsonl", 2, "torn")]), file := io.StringIO())
    assert re.search("No Torch-TensorRT compilation.*incomplete: a.jsonl:2", file.getvalue(), re.S)


def test_the_short_form_stays_short():
    many = tuple(replace(samples.DEFORM, operator=f"op{n}") for n in range(40))
    out = short(*(samples.compilation(model_name=f"m{n % 50}", fallbacks=many) for n in range(500)))
    assert len(out.splitlines()) < 120
    assert "And 35 more fallbacks" in out and "And 47 more models" in out


def test_an_exclusion_that_another_graph_matched_is_not_unmatched():
    graphs = [
        samples.compilation(
            unmatched_exclusions=tuple(UnmatchedExclusion(entry=e) for e in entries)
        )
        for entries in (["typo", "elsewhere"], ["typo"])
    ]
    assert "typo" in short(*graphs)
    assert "elsewhere" not in short(*graphs)


def test_explain_gives_the_catalogue(cli):
    listed = cli("explain").out
    for name, reason in catalogue.reasons().items():
        assert re.search(f"{name} +{re.escape(reason.meaning)}", listed)
        assert reason.remedy in cli("explain", name.upper().replace("_", "-")).out
    wrong = cli("explain", "no_convertor")
    assert wrong.code == 2
    assert "Did you mean no_converter?" in wrong.err


def test_a_retry_does_not_count_the_fallbacks_of_the_attempt_that_raised():
    out = short(samples.failed(fallbacks=(samples.DEFORM,)), samples.compilation())
    assert f"{samples.DEFORM.operator} x2" in out


def test_paths_are_shown_from_the_package_or_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = replace(samples.CUMSUM, file=str(tmp_path / "head.py"))
    installed = replace(samples.DEFORM, file="/env/lib/site-packages/vision/ops.py")
    out = short(samples.compilation(fallbacks=(installed, own)))
    assert "where   vision/ops.py:12" in out
    assert "where   head.py:7" in out
