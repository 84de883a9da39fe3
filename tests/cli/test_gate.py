"""`check` and `diff` give one answer. Each case here goes through both."""

import json
from dataclasses import replace

import pytest

from tests.report import samples
from tests.report.samples import ATTENTION, BREAK, CUMSUM, DEFORM, RELU, compilation, graph
from trt_otel.cli.main import main
from trt_otel.records import Dynamo

PRINT = replace(BREAK, cause="builtin_print", line=50, detail="", remedy="Remove the `print`.")
IN_A_LOOP = replace(
    BREAK, cause="graph_break_in_loop", detail="Its output shape depends on input Tensor data."
)
SOFTMAX = replace(DEFORM, operator="torch.ops.aten._safe_softmax.default")
ADAPTER = replace(CUMSUM, reason="complex_dtype", operator="torch.ops.aten.view_as_real.default")


def with_engines(record, count):
    engines = tuple(replace(record.engines[0], id=id) for id in range(count))
    phases = tuple(samples.phase("engine", 3, 4, engine=engine) for engine in engines)
    return replace(record, engines=engines, phases=phases)


def test_more_engines_fail(gate):
    code, out = gate([with_engines(compilation(), 1)], [with_engines(compilation(), 3)])
    assert (code, "engines are up from 1 to 3" in out) == (1, True)


def test_a_save_that_lost_a_shape_is_shown_and_fails_nothing(gate):
    built = replace(compilation(), model_name=samples.SAVED.model_name)
    code, output = gate(
        [built], [built, replace(samples.SAVED, narrowing="Only 4.", remedy="Mend.")]
    )
    assert (code, "build.py:9 lost a dynamic shape. Only 4. fix Mend." in output) == (0, True)


def test_a_model_that_is_compiled_twice_passes(gate):
    assert gate([compilation()], [compilation(), samples.later(compilation(), 60)])[0] == 0


def test_a_new_site_is_named_rather_than_what_it_moved(gate):
    stranded = replace(RELU, reason="graph_too_small", caused_by=(), file="other.py", line=3)
    split = graph("1/0", line=31, outcome="none", fallbacks=(stranded,))
    code, out = gate([graph()], [graph(), PRINT, split])
    assert (code, out.count("FAIL")) == (1, 1)
    assert "graph_break (builtin_print) at /src/model.py:50" in out
    assert "engines are up from 2 to 4" in out
    assert "Remove the `print`" in out
    assert "other.py" not in out


def test_a_fallback_that_a_site_swallowed_is_no_improvement(gate):
    disabled = replace(BREAK, reason="compiler_disabled")
    code, out = gate([graph(fallbacks=(CUMSUM,))], [graph(), disabled])
    assert (code, "better" in out) == (1, False)


def test_a_model_with_a_site_and_no_graph_fails(gate):
    code, out = gate([graph()], [replace(BREAK, reason="frame_skipped", approximate=True)])
    assert (code, "/src/model.py:30 (approximate)" in out) == (1, True)


def test_a_site_may_move_to_another_line_file_and_checkout(gate):
    moved = replace(BREAK, file="/runner/work/net.py", line=99)
    assert gate([graph(), BREAK], [graph(), moved])[0] == 0


def test_a_second_site_of_the_same_cause_is_new(gate):
    code, out = gate([graph(), BREAK], [graph(), BREAK, replace(BREAK, line=12)])
    assert (code, "model.py:12" in out, "/src/model.py:30" in out) == (1, True, False)


def test_where_both_lines_are_unknown_neither_is_blamed(gate):
    code, out = gate([graph(), PRINT], [graph(), *(replace(PRINT, line=n) for n in (52, 60))])
    assert code == 1
    assert "at one of these lines at /src/model.py:52 /src/model.py:60" in out


def test_the_same_cause_in_another_function_is_new(gate):
    assert gate([graph(), BREAK], [graph(), replace(BREAK, function="backbone")])[0] == 1


def test_a_site_that_is_gone_is_an_improvement(gate):
    code, out = gate([graph(), BREAK], [graph()])
    assert (code, f"{BREAK.key} in forward is down from 1 to 0" in out) == (0, True)


@pytest.mark.parametrize(("site", "is_flaky"), [(BREAK, True), (IN_A_LOOP, True), (PRINT, False)])
def test_graphs_that_depend_on_data_are_pointed_out(gate, site, is_flaky):
    code, out = gate([graph(), site], [graph(fallbacks=(CUMSUM,)), site])
    assert (code, "depend on the input's data" in out) == (1, is_flaky)


def test_a_recording_that_knows_nothing_of_sites_passes_them_with_a_note(gate):
    code, out = gate([graph(sites_watched=False)], [graph(), BREAK])
    assert (code, "does not record graph breaks" in out) == (0, True)


def test_two_runs_that_did_not_look_for_sites_say_so(gate):
    code, out = gate([graph(sites_watched=False)], [graph(sites_watched=False)])
    assert (code, "did not look for graph breaks" in out) == (0, True)


def test_a_run_that_did_not_look_for_sites_cannot_pass_where_they_are_known(gate):
    code, out = gate([graph(), BREAK], [graph(sites_watched=False)])
    assert (code, "did not look for graph breaks" in out) == (2, True)


@pytest.mark.parametrize("sign", [{"unfit_hooks": ("graph_break",)}, {"call_id": "1f"}])
def test_a_hook_that_does_not_fit_is_not_taken_for_an_old_recording(gate, sign):
    blind = graph(dynamo=Dynamo(compile_id="0/0", **sign))
    code, out = gate([graph(sites_watched=False)], [blind], damage=samples.unversion)
    assert (code, "does not fit the installed torch" in out) == (2, True)


def test_a_model_that_is_no_longer_compiled_fails(gate):
    code, out = gate([graph(), graph(model_name="head")], [graph()])
    assert (code, "FAIL head: is in" in out, "but was not compiled" in out) == (1, True, True)


def test_an_artefact_before_hides_no_site(gate):
    before = [graph(fallbacks=(ATTENTION,), no_gpu=True)]
    code, out = gate(before, [*before, replace(BREAK, model_name="head")])
    assert (code, "FAIL head: a new untraced site" in out) == (1, True)


def test_an_artefact_excuses_nothing_outside_no_gpu_mode(gate):
    assert gate([graph()], [graph(fallbacks=(ATTENTION,))], damage=samples.unversion)[0] == 1


def test_what_follows_from_a_new_fallback_is_one_finding(gate):
    code, out = gate([graph()], [graph(fallbacks=(DEFORM, RELU))])
    assert (code, out.count("FAIL"), f"with it {RELU.operator} x3" in out) == (1, 1, True)


def test_each_failure_has_its_cause_and_line(gate):
    failures = [replace(samples.FAILURE, cause="Too wide.", file="a.py", line=n) for n in (4, 8)]
    code, out = gate([compilation()], [samples.failed(failure=each) for each in failures])
    assert (code, out.count("Too wide."), "a.py:4" in out, "a.py:8" in out) == (1, 2, True, True)


def tear(file):
    file.write_bytes(file.read_bytes()[:-100])


def lose_the_start(file):
    first, second = file.read_bytes().splitlines()
    file.write_bytes(first + b"\n" + second[500:])


def leave_a_marker(file):
    file.write_bytes(file.read_bytes().splitlines()[0])
    file.with_suffix(".lost").touch()


def leave_an_empty_file(file):
    file.write_bytes(file.read_bytes().splitlines()[0])
    file.with_name("traces-00000000-0000.jsonl").touch()


def leave_zeros(file):
    first, second = file.read_bytes().splitlines()
    file.write_bytes(first + b"\n" + bytes(len(second)))


@pytest.mark.parametrize(
    "damage", [tear, lose_the_start, leave_a_marker, leave_an_empty_file, leave_zeros]
)
def test_a_lost_record_cannot_pass(gate, damage):
    code, out = gate([graph()], [graph(), graph("1/0", fallbacks=(DEFORM,))], damage=damage)
    assert (code, "the recording is incomplete" in out) == (2, True)


def test_what_can_hold_no_record_may_be_skipped(gate):
    def litter(file):
        main(["report", str(file), "--output", str(file.parent / "report.json")])
        (file.parent / "notes.json").write_text('{\n  "a": 1\n}\n')
        (file.parent / "all.jsonl").write_text('INFO starting\n{"resourceMetrics": [{"res')

    assert gate([graph()], [graph()], damage=litter)[0] == 0


def test_a_version_1_baseline_passes_sites_until_it_is_updated(against_version_1, cli, tmp_path):
    models = {"detector": {"engines": 2}, "other": {"engines": 1}}
    code, out = against_version_1(models, graph(), BREAK, replace(BREAK, model_name="no graph"))
    assert (code, "does not record graph breaks" in out, "--update" in out) == (0, True, True)
    assert cli("check", "after", "--update")[0] == 0
    stored = json.loads((tmp_path / "trt-otel-baseline.json").read_text())["models"]
    assert stored["detector"]["untraced"] == {f"{BREAK.key} in forward": ["model.py:30"]}
    assert "untraced" not in stored["other"]
    samples.record(tmp_path / "after", PRINT)
    assert cli("check", "after")[0] == 1


@pytest.mark.parametrize(
    ("now", "expected"),
    [
        (compilation(fallbacks=(), no_gpu=True), 0),
        (compilation(fallbacks=(SOFTMAX,), no_gpu=True), 1),
        (with_engines(compilation(fallbacks=(), no_gpu=True), 3), 1),
        (compilation(fallbacks=(ADAPTER,)), 1),
        (compilation(fallbacks=(CUMSUM,)), 1),
    ],
)
def test_a_version_1_baseline_excuses_nothing_and_says_why_it_may_differ(
    against_version_1, now, expected
):
    code, out = against_version_1({"detector": {"engines": 2}}, now)
    assert (code, out.count("CHANGELOG.md")) == (expected, expected)


def test_a_baseline_of_this_version_is_not_blamed(gate):
    code, out = gate([graph()], [graph(fallbacks=(CUMSUM,))])
    assert (code, "CHANGELOG.md" in out) == (1, False)
