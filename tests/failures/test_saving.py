"""`torch_tensorrt.save` is observed: its time, its size and its failures."""

import io
import os

import pytest
import torch

from tests.compiler import torch_tensorrt
from tests.compiler.models import Gamma, compile_model, example
from trt_otel.nogpu import diversion
from trt_otel.records import SavedModule
from trt_otel.runtime import events


@pytest.fixture
def saved(telemetry):
    found = []
    events.on_event(lambda event: isinstance(event, SavedModule) and found.append(event))
    return found


def test_a_save_has_its_model_time_and_size(telemetry, saved, no_build, tmp_path):
    path = tmp_path / "model.pt2"
    torch_tensorrt.save(compile_model(Gamma()), path, inputs=[example()])
    (record,) = saved
    assert (record.model_name, record.file) == (telemetry.only.model_name, __file__)
    assert record.size_bytes == os.path.getsize(diversion.for_reading(path))
    assert record.seconds > 0
    assert telemetry.span("torchtrt.save").status.is_ok


BATCHES = torch_tensorrt.Input(min_shape=(1, 8), opt_shape=(4, 8), max_shape=(16, 8))


@pytest.mark.parametrize(
    "options",
    [
        {"inputs": [example()]},
        {"inputs": [BATCHES]},
        {"inputs": [example()], "dynamic_shapes": {"x": {0: torch.export.Dim("n", max=16)}}},
        {"inputs": [example()], "retrace": False},
        {"inputs": [example()], "retrace": False, "use_legacy_exporter": False},
    ],
)
def test_a_save_is_reported_if_what_loads_takes_one_size(
    options, saved, no_build, tmp_path, caplog
):
    path = str(tmp_path / "model.pt2")
    torch_tensorrt.save(compile_model(Gamma(), BATCHES), path, **options)
    try:
        torch_tensorrt.load(path).module()(torch.ones(8, 8))
    except (AssertionError, RuntimeError):
        said = "only the size 4 in dimension 0 of `x` (compiled for sizes up to 16)"
        assert said in saved[0].narrowing
        assert "`dynamic_shapes`" in saved[0].remedy
        assert f"{__file__}:{saved[0].line}: The saved module takes {said}" in caplog.text
    else:
        assert (saved[0].narrowing, saved[0].remedy) == ("", "")


def test_a_save_to_a_buffer_has_no_size(saved):
    torch_tensorrt.save(torch.export.export(Gamma(), (example(),)), io.BytesIO())
    assert [(record.model_name, record.size_bytes) for record in saved] == [("Gamma", None)]


def test_a_failed_save_is_a_failed_compilation(telemetry, saved, tmp_path):
    program = torch.export.export(Gamma(), (example(),))
    with pytest.raises(RuntimeError, match="does not exist"):
        torch_tensorrt.save(program, str(tmp_path / "missing" / "model.pt2"))
    result = telemetry.only
    assert (result.frontend, result.outcome, result.failure.category) == (
        "save",
        "failed",
        "saving",
    )
    assert "missing" in result.failure.cause
    assert saved == []
