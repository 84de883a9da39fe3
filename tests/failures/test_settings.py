"""Settings that had no effect are named, and no others are."""

import dataclasses
import inspect

import pytest
import torch

from tests.compiler import RELEASE, torch_tensorrt
from tests.failures.test_cases import reported
from trt_otel.analysis import compiler_settings

pytestmark = pytest.mark.usefixtures("no_build")
X = torch.randn(2, 8)


def model():
    return torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU()).eval()


def export(**keywords):
    torch_tensorrt.compile(model(), ir="dynamo", inputs=[X], min_block_size=1, **keywords)


def exported_program(**keywords):
    program = torch.export.export(model(), (X,))
    torch_tensorrt.dynamo.compile(program, inputs=[X], min_block_size=1, **keywords)


def torch_compile(**keywords):
    torch.compile(model(), backend="tensorrt", options={"min_block_size": 1, **keywords})(X)


def through_torch_tensorrt(**keywords):
    torch_tensorrt.compile(model(), ir="torch_compile", inputs=[X], min_block_size=1, **keywords)(X)


def mutable(**keywords):
    torch_tensorrt.MutableTorchTensorRTModule(model(), min_block_size=1, **keywords)(X)


def ignored(telemetry):
    compilation = telemetry.only
    return dict(
        zip(compilation.ignored_settings, compilation.ignored_settings_remedies, strict=True)
    )


FRONTENDS = [export, exported_program, torch_compile, through_torch_tensorrt, mutable]


@pytest.mark.parametrize("frontend", FRONTENDS)
def test_a_precision_and_a_misspelt_keyword(frontend, telemetry):
    older = {"use_explicit_typing": False} if RELEASE < (2, 13) else {}
    if older and not torch_tensorrt.ENABLED_FEATURES.tensorrt_rtx:
        pytest.skip("the precision is used")
    with torch.no_grad():
        frontend(enabled_precisions={torch.half}, opt_level=5, workspace_size=1 << 20, **older)
    found = ignored(telemetry)
    assert found.keys() == {"enabled_precisions", "opt_level"}
    assert ".half()" in found["enabled_precisions"]
    assert "`optimization_level`" in found["opt_level"]
    assert telemetry.only.engines[0].dtypes == ("float32",)


@pytest.mark.parametrize("frontend", [export, through_torch_tensorrt])
def test_what_works_or_does_no_harm_is_not_named(frontend, telemetry):
    with torch.no_grad():
        frontend(
            enabled_precisions={torch.float32},
            use_explicit_typing=True,
            truncate_long_and_double=True,
            require_full_compilation=False,
            torch_executed_modules=[],
            debug=False,
        )
    assert ignored(telemetry) == {}


def test_no_default_of_this_release_is_named():
    defaults = torch_tensorrt.dynamo.CompilationSettings()
    parameters = inspect.unwrap(torch_tensorrt.dynamo.compile).__kwdefaults__
    fields = {field.name: getattr(defaults, field.name) for field in dataclasses.fields(defaults)}
    assert compiler_settings.ignored("export", parameters, defaults) == {}
    assert compiler_settings.ignored("torch_compile", fields, defaults) == {}


def test_what_only_torch_compile_drops(telemetry):
    with torch.no_grad():
        torch_compile(require_full_compilation=True, enable_autocast=True)
    assert ignored(telemetry).keys() == {"require_full_compilation", "enable_autocast"}


def test_inductors_mode(telemetry):
    with torch.no_grad():
        torch.compile(model(), backend="tensorrt", mode="max-autotune")(X)
    assert "`options`" in ignored(telemetry)["mode"]


def test_an_engine_has_the_dtypes_that_it_computes_in(telemetry):
    class Mixed(torch.nn.Module):
        def forward(self, x):
            return x.sin().cos().relu().float()

    torch_tensorrt.compile(Mixed(), inputs=[X.half()], min_block_size=1, dryrun=True)
    assert telemetry.only.engines[0].dtypes == ("float16", "float32")


def test_they_are_on_the_span_and_in_every_report(telemetry, tmp_path, capsys):
    export(opt_level=5)
    assert ("opt_level",) in telemetry.span().attributes.values()
    for form in ("text", "json", "markdown", "html"):
        text = reported(telemetry, tmp_path / form, capsys, form).replace("\\", "")
        assert "opt_level" in text, form
        assert "optimization_level" in text, form
