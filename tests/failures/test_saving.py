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
