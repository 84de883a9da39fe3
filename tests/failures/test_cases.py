"""Each failure has its line, its module, its cause and a remedy, wherever it is shown."""

import contextlib
import html
import inspect
import json

import pytest
import torch

from tests.compiler import RELEASE
from tests.failures import cases
from tests.recordings import write_compilations
from trt_otel.analysis.failures import diagnosis
from trt_otel.cli.main import main

INNER = "block.inner"
ANY, ONLY_2_14 = ((2, 11), (2, 15)), ((2, 14), (2, 14))
FROM_2_14, UP_TO_2_14 = ((2, 14), (2, 15)), ((2, 11), (2, 14))
# The phase, the module, a word of the remedy, and the first and last release that fail like this.
EXPECTED = {
    "batch_tuned_for_one": ("export", "", "`opt_shape` of 2", ANY),
    "returned_buffer": ("lift_buffers", "", "Keep the update out", FROM_2_14),
    "fourier_block": ("lower", "", "Keep the FFTs out", FROM_2_14),
    "instance_norm_under_autocast": ("convert", "up", "GroupNorm", UP_TO_2_14),
    "saving_torch_compile": ("save", "", "dynamo", ANY),
    "branch_on_a_value": ("export", INNER, "torch.where", ANY),
    "branch_with_fullgraph": ("dynamo", INNER, "torch.where", ANY),
    "batch_size_in_a_reshape": ("export", INNER, "x.shape[0]", ANY),
    "branch_on_a_size": ("export", INNER, "max_shape", ANY),
    "shapes_that_do_not_fit": ("dynamo", INNER, "plain PyTorch", ANY),
    "scatter_without_self": ("decompose", INNER, "neutral value", ANY),
    "scatter_without_self_swallowed": ("decompose", INNER, "neutral value", ANY),
    "inverse_fft": ("lower", INNER, "Keep the FFTs out", ONLY_2_14),
    "inverse_fft_swallowed": ("lower", INNER, "Keep the FFTs out", ONLY_2_14),
    "int16_between_engines": ("prepare", INNER, "int32", ANY),
    "softmax_of_a_vector": ("convert", INNER, '{"torch.ops.aten._softmax.default"}', ANY),
    "float64_constant": ("convert", INNER, "truncate_double=True", ANY),
    "full_compilation_required": ("partition", INNER, "require_full_compilation", ANY),
    "transposed_input": ("unattributed", "", "contiguous()", UP_TO_2_14),
}


def marked_line(function):
    lines, first = inspect.getsourcelines(function)
    (number,) = [n for n, line in enumerate(lines, first) if line.rstrip().endswith("# here")]
    return number


def failures_of(telemetry, *functions):
    for function in functions:
        with contextlib.suppress(Exception):
            function()
    return [each.failure for each in telemetry.compilations if each.failure]


def reported(telemetry, folder, capsys, form):
    write_compilations(telemetry.compilations, folder)
    capsys.readouterr()
    main(["report", str(folder), "--format", form])
    text = capsys.readouterr().out
    return (
        json.dumps(json.loads(text), ensure_ascii=False) if form == "json" else html.unescape(text)
    )


@pytest.mark.parametrize("name", cases.CASES)
def test_the_line_and_the_remedy(name, telemetry, tmp_path, capsys):
    phase, module, advice, (first, last) = EXPECTED[name]
    if not first <= RELEASE <= last:
        pytest.skip("this release does not fail in that way")
    (failure,) = failures_of(telemetry, cases.CASES[name])
    line = marked_line(cases.CASES[name])
    assert (failure.file, failure.line, failure.approximate) == (cases.__file__, line, False)
    assert (failure.phase, failure.module_path) == (phase, module)
    assert advice in failure.remedy
    assert "CUDA driver" not in repr(failure)

    (span,) = [span for span in telemetry.spans("torchtrt.compile") if not span.status.is_ok]
    assert {line, failure.cause, failure.remedy} <= set(span.attributes.values())
    longest_words = max(failure.remedy.replace("`", '"').split('"'), key=len).strip(" .,:;")
    for form in ("text", "json", "markdown", "html"):
        text = reported(telemetry, tmp_path / form, capsys, form).replace("\\", "")
        assert (f'"line": {line}' if form == "json" else f"cases.py:{line}") in text, form
        assert longest_words in text, form


def test_two_failures_of_one_model_stay_two(telemetry, tmp_path, capsys):
    both = (cases.scatter_without_self, cases.scatter_without_self_swallowed)
    assert [failure.line for failure in failures_of(telemetry, *both)] == [*map(marked_line, both)]
    for form in ("text", "markdown", "html"):
        text = reported(telemetry, tmp_path / form, capsys, form)
        assert all(f"cases.py:{marked_line(case)}" in text for case in both), form


def test_a_retry_is_not_blamed_on_the_failure_before_it(telemetry):
    def retry():
        try:
            cases.branch_on_a_value()
        except Exception:
            cases.compile_model(torch.nn.Linear(4, 4), torch.randn(2, 8))

    first, second = failures_of(telemetry, retry)
    assert "torch.where" in first.remedy
    assert "torch.where" not in second.remedy
    assert second.line != first.line


@pytest.mark.parametrize("run", [cases.exported, cases.under_torch_compile])
def test_the_entry_for_an_unknown_converter_failure_gets_round_it(run, telemetry, monkeypatch):
    from torch_tensorrt.dynamo.conversion import impl

    def forward(self, x):
        return x.sin()  # here

    def broken(*args, **kwargs):
        raise RuntimeError("no sine today")

    monkeypatch.setattr(impl.unary, "sin", broken)
    (failure,) = failures_of(telemetry, lambda: run(forward))
    assert (failure.line, failure.module_path) == (marked_line(forward), INNER)
    assert failure.cause == "`aten.sin.default` could not be converted to TensorRT: no sine today."
    (setting,) = [part for part in failure.remedy.split("`") if "torch_executed_ops" in part]
    cases.exported(forward, **eval(f"dict({setting})"))
    assert telemetry.compilations[-1].outcome == "partial"


def test_an_unknown_failure_in_a_pass_has_the_node_in_hand_and_reduce(telemetry, monkeypatch):
    from torch_tensorrt.dynamo.lowering.passes import _aten_lowering_pass as lowering

    def forward(self, x):
        return x.sin()  # here

    def careless(module, settings):
        for node in module.graph.nodes:
            assert node.target is not torch.ops.aten.sin.default

    monkeypatch.setattr(lowering.ATEN_POST_LOWERING_PASSES, "passes", [careless])
    (failure,) = failures_of(telemetry, lambda: cases.exported(forward))
    assert (failure.line, failure.module_path) == (marked_line(forward), INNER)
    assert "trt-otel reduce" in failure.remedy


def test_with_no_line_of_the_users_it_is_the_call_and_marked(telemetry):
    model = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.Linear(4, 4))
    (failure,) = failures_of(telemetry, lambda: cases.compile_model(model, torch.randn(2, 8)))
    assert (failure.file, failure.approximate, failure.module_path) == (cases.__file__, True, "1")


def test_dynamos_wrapping_is_not_the_cause(telemetry):
    (failure,) = failures_of(telemetry, cases.shapes_that_do_not_fit)
    assert "same reduction dim" in failure.cause


def test_no_tensor_values_are_recorded(telemetry):
    secret = torch.tensor([[1234.5, 2.0]])

    def forward(self, x):
        raise ValueError(f"bad: {secret}")

    (failure,) = failures_of(telemetry, lambda: cases.exported(forward))
    assert "1234" not in repr(failure)


def test_a_fault_in_the_diagnosis_leaves_the_failure_recorded(telemetry, faults, monkeypatch):
    monkeypatch.setattr(diagnosis, "examine", None)
    (failure,) = failures_of(telemetry, cases.saving_torch_compile)
    assert (failure.error_type, failure.approximate, faults) == ("ValueError", True, ["diagnosis"])
