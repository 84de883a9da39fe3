import dataclasses
import gc

import pytest
import torch

import trt_otel
from tests.recordings import write_compilations
from trt_otel.nogpu import mode
from trt_otel.storage.reading import read


@pytest.fixture(autouse=True)
def _fresh_dynamo():
    torch.manual_seed(0)
    gc.freeze()
    yield
    torch._dynamo.reset()


@pytest.fixture
def no_build(monkeypatch):
    """A real compile that stops before each engine."""
    monkeypatch.setattr(mode, "current", dataclasses.replace(mode.current, build=False))


@pytest.fixture(autouse=True)
def _every_record_reads_back(clean_slate, tmp_path_factory, request):
    """Whatever a test compiles must survive the way to a file and back."""
    written = []
    trt_otel.on_compilation(written.append)
    yield
    if written and "faults" not in request.fixturenames:
        folder = tmp_path_factory.mktemp("round-trip")
        write_compilations(written, folder)
        recording = read(folder)
        assert recording.skipped == []
        # A partition's span holds its counts alone, so the phases are compared by their times.
        assert [
            (dataclasses.replace(c, phases=(), trace_id=""), c.phase_seconds())
            for c in recording.compilations
        ] == [
            (dataclasses.replace(c, phases=()), c.phase_seconds())
            for c in sorted(written, key=lambda compilation: compilation.start_ns)
        ]
