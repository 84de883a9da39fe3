import dataclasses
import gc

import pytest
import torch

from trt_otel.nogpu import mode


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
