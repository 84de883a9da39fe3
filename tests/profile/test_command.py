"""`trt-otel profile`, and `diff` of two profiles."""

import gzip
import json
import re

import pytest
from pytest import approx

from tests.profile.sketch import Sketch, recording_of, text_of, trace_of
from tests.support import python
from trt_otel.cli.main import main
from trt_otel.profiling import trace
from trt_otel.records import Profile
from trt_otel.report import document

MIXED = text_of("mixed")


@pytest.fixture
def run(capsys):
    def run(*arguments, command="profile", code=0):
        returned = main([command, *map(str, arguments)])
        output = capsys.readouterr()
        assert returned == code, output.err
        return output.err if code else output.out

    return run


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="trace.json"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return saved


def keeping(wanted, name="mixed"):
    events = json.loads(text_of(name))["traceEvents"]
    return json.dumps({"traceEvents": [e for e in events if wanted(e)]}).encode()


def test_json_has_the_promised_keys_and_needs_no_torch(tmp_path):
    arguments = [str(trace_of("mixed")), "--recording", str(recording_of("mixed"))]
    result = python(
        "import sys; sys.modules['torch'] = None; import trt_otel; trt_otel.profile\n"
        f"from trt_otel.cli.main import main; main(['profile', *{arguments}, '--format', 'json'])",
        tmp_path,
    )
    profile = json.loads(result.stdout)
    assert (profile["calls"], profile["engine_calls"]) == (5, 4)
    assert (profile["gpu_ms"], profile["gpu_share"]) == approx((1.65, 0.122), rel=0.01)
    first = profile["pytorch"][0]
    assert first["gain_ms"] > first["gpu_ms"] > first["host_ms"] > 0
    assert [first[key] for key in ("operator", "reason", "file", "line")] == [
        "torch.ops.aten.median.dim",
        "no_converter",
        "models.py",
        66,
    ]


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_a_model_bound_by_the_host_is_told_so_first(run, format):
    name = "resnet18_add_excluded"
    text = run(trace_of(name), "--recording", recording_of(name), "--format", format)
    order = ["bound by the host", "CUDA graphs", "0.69 ms is the floor", "Engines take", "add"]
    assert re.search(".*".join(order) + ".*gains are estimates", text, re.DOTALL)


def test_a_model_bound_by_the_gpu_is_not_sent_to_cuda_graphs(run):
    text = run(trace_of("mixed"))
    assert "bound by the GPU" in text and "CUDA graph" not in text
    assert "1. aten::median" in text and "--recording" in text


VARIANTS = {
    "gzipped under a plain name": gzip.compress(MIXED, 1),
    "a byte order mark": b"\xef\xbb\xbf" + MIXED,
    "UTF-16": MIXED.decode().encode("utf-16"),
    "a bare list": json.dumps(json.loads(MIXED)["traceEvents"][::-1]).encode(),
    "a bare inf": MIXED.replace(b'"queued": 0', b'"queued": inf'),
    "a control character": MIXED.replace(b"__myl_Add", b"__myl\tAdd"),
    "a name that is not UTF-8": MIXED.replace(b"__myl_Add", b"__myl\xffAdd"),
    "older categories": MIXED.replace(b'"kernel"', b'"Kernel"')
    .replace(b'"cuda_runtime"', b'"Runtime"')
    .replace(b'"user_annotation"', b'"cpu_op"'),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_ordinary_variants_read_the_same(run, saved, variant):
    plain, other = (
        json.loads(run(saved(content), "--format", "json"))
        for content in (MIXED, VARIANTS[variant])
    )
    assert other | {"gpu": ""} == plain | {"gpu": ""}


def test_without_step_marks_the_trace_is_one_call(run, saved):
    path = saved(keeping(lambda event: "ProfilerStep" not in event["name"]))
    profile = json.loads(run(path, "--format", "json"))
    assert (profile["calls"], profile["engine_calls"]) == (1, 20)
    assert profile["gpu_ms"] == approx(5 * 1.65, rel=0.01)
    assert profile["pytorch"][0]["operator"] == "aten::median"
    assert "one call" in profile["notes"][0]


BAD = {
    "it is empty": b" \n",
    "cut short": MIXED[:100_000],
    "is cut short": gzip.compress(MIXED, 1)[:5000],
    "damaged": gzip.compress(MIXED, 1)[:-8] + bytes(8),
    "it is not a trace": b"<html>",
    "JSON, but not a trace": b'{"traceEvents": 3}',
    "`--recording`": recording_of("mixed").read_bytes(),
    "no GPU events": keeping(lambda event: event.get("cat") != "kernel"),
    "no operators": keeping(lambda event: event.get("cat") != "cpu_op"),
    "no TensorRT engine": MIXED.replace(b"tensorrt::execute_engine", b"aten::conv2d"),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_trace_of_no_use_gets_its_cause(run, saved, cause):
    assert cause in run(saved(BAD[cause]), code=2)


def test_a_missing_or_oversized_trace_is_refused(run, tmp_path, monkeypatch):
    assert "No such file" in run(tmp_path / "absent.json", code=2)
    monkeypatch.setattr(trace, "MOST_BYTES", 2_000_000)
    assert "more than 2 MB" in run(trace_of("eager_backbone-torch_compile"), code=2)


def test_a_malformed_event_is_counted(run, saved):
    path = saved(MIXED.replace(b'"dur": 10.263', b'"dur": nan'))
    assert "Malformed events were left out (1)" in run(path)


def test_the_model_is_picked_from_a_recording_of_several(run, saved, tmp_path):
    for name in ("deformable_resnet", "mixed", "resnet18"):
        saved(recording_of(name).read_bytes(), f"{name}.jsonl.gz")
    for name in ("deformable_resnet", "mixed", "resnet18"):
        assert run(trace_of(name), "--recording", tmp_path).startswith(name + "  ")
    arguments = trace_of("mixed"), "--recording", tmp_path, "--model"
    assert "another model" in run(*arguments, "deformable_resnet")
    assert "It has `deformable_resnet`, `mixed`" in run(*arguments, "bert", code=2)


def test_the_output_never_replaces_the_trace(run, saved):
    path = saved(MIXED)
    assert "is the trace" in run(path, "--output", path, code=2)
    assert path.read_bytes() == MIXED


def test_names_in_a_trace_stay_text(run, tmp_path):
    sketch = Sketch(tmp_path)
    with sketch.step(), sketch.frame("<img src=x>|\x1b[31m.py(1): <b>"):
        sketch.engine()
        sketch.operator("sort")
    page, markdown, text = (
        run(sketch.write(), "--format", name) for name in ("html", "markdown", "text")
    )
    assert "&lt;img src=x&gt;" in page and "<img" not in page
    assert "`<img src=x>|" in markdown
    assert "\x1b" not in page + markdown + text


def test_the_page_draws_all_of_a_calls_time(run):
    page = run(trace_of("mixed"), "--format", "html")
    slices = re.findall(r'<i data-colour="(\w+)" style="flex-grow:([\d.]+)"', page)
    assert [kind for kind, _ in slices] == ["tensorrt", "pytorch", "pytorch", "idle"]
    assert [float(size) for _, size in slices] == approx([83, 593, 6, 318], abs=1)


def test_diff_compares_a_saved_profile_with_a_trace(run, tmp_path):
    before = tmp_path / "before.json"
    run(trace_of("mixed"), "--recording", recording_of("mixed"), "--output", before)
    text = run(before, trace_of("deformable_resnet"), command="diff")
    assert re.search(r"GPU busy +1.65 ms -> 0.76 ms", text)
    assert re.search(r"median.dim  gone, was 1.43 ms\n.*deform_conv2d  new, 0.16 ms", text, re.S)
    same = run(before, trace_of("mixed-loaded"), command="diff")
    assert "aten::median  1.43 ms -> 1.44 ms" in same


def without(folder, unwanted):
    events = [event for event in json.loads(MIXED)["traceEvents"] if not unwanted(event)]
    (folder / "edited.json").write_text(json.dumps({"traceEvents": events}))
    return folder / "edited.json"


def test_a_trace_with_no_launches_is_refused_with_the_cause(run, tmp_path):
    edited = without(tmp_path, lambda event: event.get("cat") in ("cuda_runtime", "cuda_driver"))
    assert "not the calls that launched them" in run(edited, code=2)


def test_diff_keeps_the_notes_of_each_side(run, tmp_path):
    edited = without(tmp_path, lambda event: "ProfilerStep" in event.get("name", ""))
    text = run(edited, trace_of("mixed"), command="diff")
    assert "Before: The trace has no step marks" in text and "--recording" not in text


def test_diff_gives_the_time_of_a_call_and_each_host_time_and_gain(run):
    text = run(trace_of("resnet18"), trace_of("resnet18_add_excluded"), command="diff")
    assert re.search(r"a profiled call +[\d.]+ ms -> [\d.]+ ms", text)
    assert re.search(r"host +none -> [\d.]+ ms.*\n +gain +none -> about 2.8 ms", text)


def test_diff_does_not_take_a_cuda_graph_for_a_fix(run):
    text = run(trace_of("mixed"), trace_of("mixed-cuda_graphs"), command="diff")
    assert "gone" not in text and "cannot be compared" in text


def test_diff_shows_that_a_fix_changed_the_answer(run, tmp_path):
    paths = [tmp_path / "before.json", tmp_path / "after.json"]
    for path, difference in zip(paths, (0.0, 2.5), strict=True):
        with path.open("w") as file:
            document.write(Profile(max_output_difference=difference), file)
    assert "0 -> 2.5" in run(*paths, command="diff")
