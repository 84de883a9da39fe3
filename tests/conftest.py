import os
import sys

import pytest

import trt_otel
from tests.support import Telemetry
from trt_otel.hooks.dynamo.memory import memory
from trt_otel.runtime import guards
from trt_otel.runtime.session import session

# The tests run side by side, and idle OpenMP threads spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# What no-GPU mode saves goes to a cache folder of the tests' own, but uv keeps its downloads.
_CACHES = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
os.environ.setdefault("UV_CACHE_DIR", os.path.join(_CACHES, "uv"))


@pytest.fixture(autouse=True)
def clean_slate(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    for name in list(os.environ):
        if name.startswith(("OTEL_", "TRT_OTEL_", "TRACEPARENT", "TRACESTATE", "GITHUB_")):
            monkeypatch.delenv(name)
    session.reset()
    memory.__init__()
    if placing := sys.modules.get("trt_otel.nogpu.placing"):
        placing.gpu_was_named = False
        placing.guesses.take(None)
        placing.guesses._lasting.clear()
    yield
    trt_otel.uninstrument()


@pytest.fixture(autouse=True)
def _no_guard_swallowed_anything(request, monkeypatch):
    swallowed = []
    report_fault = guards.report_fault

    def note(hook, error):
        report_fault(hook, error)
        swallowed.append((hook, error))
        request.node.faults.append(hook)

    request.node.faults = []
    monkeypatch.setattr(guards, "report_fault", note)
    yield
    if swallowed and "faults" not in request.fixturenames:
        hook, error = swallowed[0]
        raise AssertionError(f"a guard swallowed a fault in the {hook!r} hook") from error


@pytest.fixture
def faults(request):
    """The hooks in which a guard swallowed something. Without this fixture, that fails the test."""
    return request.node.faults


@pytest.fixture
def telemetry():
    """Instruments with an SDK that keeps everything in memory."""
    return Telemetry()
