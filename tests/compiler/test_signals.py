"""The user's signal handling is the same with and without us."""

import dataclasses
import faulthandler
import functools
import os
import signal

import pytest
from torch_tensorrt.dynamo.lowering.passes import _aten_lowering_pass as lowering

import trt_otel
from tests.compiler.models import Gamma, compile_model
from trt_otel.analysis import layout
from trt_otel.hooks.torch_tensorrt import builder
from trt_otel.nogpu import mode

pytestmark = pytest.mark.usefixtures("no_build")


@pytest.fixture
def in_mid_compile(monkeypatch):
    def add(action):
        manager = lowering.ATEN_POST_LOWERING_PASSES
        passes = [*manager.passes, lambda module, settings: (action(), module)[1]]
        monkeypatch.setattr(manager, "passes", passes)

    return add


@pytest.mark.parametrize("when", ["before", "during"])
def test_a_handler_from_c_stays(when, telemetry, in_mid_compile, tmp_path):
    with open(tmp_path / "stack", "w") as file:
        register = functools.partial(faulthandler.register, signal.SIGTERM, file)
        register() if when == "before" else in_mid_compile(register)
        try:
            compile_model(Gamma())
            with open("/proc/self/status") as status:  # Asked first, or the signal could end us.
                caught = next(line for line in status if line.startswith("SigCgt")).split()[1]
            assert int(caught, 16) >> (signal.SIGTERM - 1) & 1
            signal.raise_signal(signal.SIGTERM)
        finally:
            faulthandler.unregister(signal.SIGTERM)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
    assert "test_a_handler_from_c_stays" in (tmp_path / "stack").read_text()


def test_process_1_is_not_ended_by_the_default_so_nothing_is_recorded_early(
    telemetry, in_mid_compile, monkeypatch
):
    handlers = []
    monkeypatch.setattr(os, "getpid", lambda: 1)
    in_mid_compile(lambda: handlers.append(signal.getsignal(signal.SIGTERM)))
    compile_model(Gamma())
    assert (handlers, telemetry.only.outcome) == ([signal.SIG_DFL], "partial")


def out_of_time(*arguments):
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    raise TimeoutError("the job's own limit")


class OverTime(Exception):
    pass


def with_its_own_class(number, frame):
    del number, frame
    raise OverTime("the job's own limit")


@pytest.mark.parametrize(
    "handler", [out_of_time, functools.partial(out_of_time, "a partial"), with_its_own_class]
)
@pytest.mark.parametrize("where", ["hook", "callback", "library", "telemetry"])
def test_the_users_time_limit_is_not_our_fault(where, handler, telemetry, monkeypatch):
    def alarm(*_):
        signal.signal(signal.SIGALRM, handler)
        signal.raise_signal(signal.SIGALRM)

    def wrapping_twice(_):
        try:
            try:
                alarm()
            except Exception as error:
                raise ValueError("read timed out") from error
        except ValueError as error:
            raise OSError(error)  # noqa: B904 (as requests does)

    if where in ("callback", "library"):
        trt_otel.on_compilation(alarm if where == "callback" else wrapping_twice)
    elif where == "hook":
        monkeypatch.setattr(layout, "lay_out", alarm)
    else:
        monkeypatch.setattr("trt_otel.telemetry.log_lines.log", alarm)
    with pytest.raises((TimeoutError, OverTime), match="own limit"):
        compile_model(Gamma())
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    assert telemetry.counts("torchtrt.instrumentation.errors") == {}


def test_a_time_limit_in_mid_build_is_raised_and_cancels_nothing(telemetry, monkeypatch):
    """TensorRT drops an exception from a callback, and cancels the build if it was a step's."""
    monkeypatch.setattr(mode, "current", dataclasses.replace(mode.current, build=True))
    start, sent = builder._Monitor._start, []

    def alarm_once(*arguments):
        start(*arguments)
        if not sent:
            sent.append(True)
            signal.raise_signal(signal.SIGALRM)

    def handler(number, frame):
        raise TimeoutError("the job's own limit")

    monkeypatch.setattr(builder._Monitor, "_start", alarm_once)
    previous = signal.signal(signal.SIGALRM, handler)
    # A shell's background jobs start with it ignored.
    on_interrupt = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises((TimeoutError, UnboundLocalError)):  # 2.11 logs it, and then trips.
            compile_model(Gamma())
        assert signal.getsignal(signal.SIGALRM) is handler
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGALRM, previous)
        signal.signal(signal.SIGINT, on_interrupt)
    assert telemetry.span("torchtrt.build").attributes["error.type"] == "TimeoutError"
