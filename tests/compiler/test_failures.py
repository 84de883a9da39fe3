"""Real failures: what is recorded, and that the user sees the same exception."""

import logging
import signal

import pytest
import torch
from torch_tensorrt.dynamo.lowering.passes import _aten_lowering_pass as lowering

from tests.compiler.cases import Only, halve_without_fake
from tests.compiler.models import LGAMMA, Gamma, compile_model, convolution, example, torch_compile
from tests.support import ROOT, Telemetry, counts, pairs, python
from trt_otel.storage.reading import read

library = torch.library.Library("missing", "DEF")
library.define("fake(Tensor x) -> Tensor")
library.impl("fake", lambda x: x + 1, "CPU")
library.define("device(Tensor x) -> Tensor")
library.impl("device", lambda x: x + 1, "CUDA")
library.impl("device", torch.empty_like, "Meta")
library.define("factory(int size) -> Tensor")
library.impl("factory", lambda size: torch.ones(size), "CPU")
library.define("faked_factory(int size) -> Tensor")
library.impl("faked_factory", lambda size: torch.ones(size), "CPU")
library.impl("faked_factory", lambda size: torch.empty(size), "Meta")


@torch.library.custom_op("missing::cuda_only", mutates_args=(), device_types="cuda")
def cuda_only(size: int, device: torch.device) -> torch.Tensor:
    return torch.ones(size, device=device)


cuda_only.register_fake(lambda size, device: torch.empty(size, device=device))


def failure_of(compile):
    """Runs it without us and with us."""
    with pytest.raises(Exception) as plain:
        compile()
    torch._dynamo.reset()
    telemetry = Telemetry()
    with pytest.raises(plain.type) as instrumented:
        compile()
    assert str(instrumented.value).partition("\n")[0] == str(plain.value).partition("\n")[0]
    assert not hasattr(instrumented.value, "__notes__") or hasattr(plain.value, "__notes__")
    root = telemetry.span()
    assert not root.status.is_ok
    assert root.attributes["torchtrt.outcome"] == "failed"
    assert telemetry.counts("torchtrt.compilations", "error.type") == {
        root.attributes["error.type"]: 1
    }
    assert telemetry.fallback_counts() == telemetry.counts("torchtrt.engines") == {}
    return telemetry, telemetry.only.failure


def test_the_builder_fails():
    image = torch.randn(1, 3, 32, 32)
    telemetry, failure = failure_of(lambda: compile_model(convolution(), image, workspace_size=1))
    assert (failure.phase, failure.category) == ("build", "build")
    assert "Error Code" in failure.tensorrt_message
    assert not telemetry.span("torchtrt.build").status.is_ok
    assert telemetry.span("torchtrt.convert").status.is_ok


def test_float64():
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU()).double()
    _, failure = failure_of(lambda: compile_model(model, example().double()))
    assert failure.category == "conversion"


def test_a_converter_fails_and_what_was_known_stays_on_the_spans():
    from torch_tensorrt.dynamo.conversion import impl

    def broken(*args, **kwargs):
        raise ValueError("no sine today")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(impl.unary, "sin", broken)
        telemetry, failure = failure_of(lambda: compile_model(Gamma()))
    assert (failure.phase, failure.operators) == ("convert", ("torch.ops.aten.sin.default",))
    assert pairs(telemetry.span()) == {LGAMMA: 1}


@pytest.mark.parametrize("fast", [True, False], ids=["fast", "global"])
def test_a_required_full_compilation_names_the_operators(fast, caplog):
    with caplog.at_level(logging.INFO, "trt_otel"):
        telemetry, failure = failure_of(
            lambda: compile_model(Gamma(), require_full_compilation=True, use_fast_partitioner=fast)
        )
    assert failure.category == "full_compilation_required"
    assert failure.operators == ("torch.ops.aten.lgamma.default",)
    assert pairs(telemetry.span("torchtrt.partition")) == {LGAMMA: 1}
    assert "torch.ops.aten.lgamma.default x1 (no_converter)" in caplog.text


class OnAWeight(torch.nn.Module):
    """Constant folding really runs the operator."""

    def __init__(self):
        super().__init__()
        self.register_buffer("weight", torch.ones(8))

    def forward(self, x):
        return x + torch.ops.missing.device(self.weight)


@pytest.mark.parametrize(
    ("model", "category", "operator", "advice"),
    [
        (Only(halve_without_fake), "fake", "field.halve_without_fake", "register_fake"),
        (Only(torch.ops.missing.fake), "fake", "missing.fake", 'register_fake("missing::fake")'),
        (OnAWeight(), "device", "missing.device", 'register_kernel("missing::device", "cpu")'),
        (Only(lambda x: x + torch.ops.missing.factory(8)), "factory", "missing.factory", "Select"),
        (
            Only(lambda x: x + torch.ops.missing.faked_factory(8)),
            "factory",
            "missing.faked_factory",
            "Select",
        ),
        (Only(lambda x: x + cuda_only(8, x.device)), "device", "missing.cuda_only", '"cpu")'),
    ],
)
def test_which_kernel_a_custom_operator_lacks(model, category, operator, advice):
    _, failure = failure_of(lambda: compile_model(model))
    assert failure.category == f"missing_{category}_kernel"
    assert failure.operators == (f"torch.ops.{operator}.default",)
    assert advice in failure.remedy


def test_a_missing_fake_kernel_under_torch_compile():
    _, failure = failure_of(lambda: torch_compile(Only(halve_without_fake))(example()))
    assert (failure.phase, failure.category) == ("dynamo", "missing_fake_kernel")


def test_a_bad_argument():
    _, failure = failure_of(lambda: compile_model(Gamma(), refit_identical_engine_weights=True))
    assert (failure.error_type, failure.category) == ("ValueError", "other")


def to_int16(x):
    return (torch.lgamma(x.relu() + 2).to(torch.int16) + 1).float()


@pytest.fixture
def a_pass_that(monkeypatch):
    def add(action):
        def users_pass(module, settings):
            action()
            return module

        manager = lowering.ATEN_POST_LOWERING_PASSES
        monkeypatch.setattr(manager, "passes", [*manager.passes, users_pass])

    return add


def assert_swallowed(telemetry):
    result = telemetry.only
    assert (result.outcome, result.engines, result.failure.swallowed) == ("failed", (), True)
    assert (
        counts(result) == telemetry.fallback_counts() == {"compile_failed.graph": result.node_count}
    )
    assert not telemetry.span().status.is_ok


def test_torch_compile_swallows_a_failure_after_partitioning(telemetry):
    x = example()
    torch.testing.assert_close(torch_compile(to_int16)(x), to_int16(x))
    assert_swallowed(telemetry)
    assert LGAMMA in pairs(telemetry.span("torchtrt.partition"))


def test_torch_compile_swallows_one_before_it_even_with_logging_off(telemetry, a_pass_that):
    a_pass_that(lambda: torch.ones(2) @ torch.ones(3))
    logging.disable()
    try:
        torch_compile(Gamma())(example())
    finally:
        logging.disable(logging.NOTSET)
    assert_swallowed(telemetry)
    assert (telemetry.only.failure.phase, telemetry.only.failure.category) == ("lower", "lowering")
    assert not telemetry.span("torchtrt.lower.users_pass").status.is_ok


def test_torch_compile_swallows_one_between_our_phases(telemetry, monkeypatch):
    from torch_tensorrt.dynamo.backend import backends

    monkeypatch.setattr(backends, "repair_input_aliasing", lambda: None)
    torch_compile(Gamma())(example())
    assert_swallowed(telemetry)
    assert telemetry.only.failure.error_type == "TypeError"


def test_a_failure_that_torch_compile_passes_on_is_not_swallowed():
    _, failure = failure_of(
        lambda: torch_compile(to_int16, pass_through_build_failures=True)(example())
    )
    assert not failure.swallowed


def test_keyboard_interrupt(telemetry, a_pass_that):
    a_pass_that(lambda: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt):
        compile_model(Gamma())
    assert (telemetry.only.failure.category, telemetry.only.failure.phase) == (
        "interrupted",
        "lower",
    )
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_users_own_sigterm_handler_stays_in_charge(telemetry, no_build, a_pass_that):
    received = []
    previous = signal.signal(signal.SIGTERM, lambda number, frame: received.append(number))
    try:
        a_pass_that(lambda: signal.raise_signal(signal.SIGTERM))
        compile_model(Gamma())
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert (received, telemetry.only.outcome) == ([signal.SIGTERM], "partial")


TERMINATED = """
import os, signal, trt_otel
from tests.compiler.models import Gamma, compile_model
from trt_otel.hooks.torch_tensorrt import builder

start = builder._Monitor._start
builder._Monitor._start = lambda *a: (start(*a), os.kill(os.getpid(), signal.SIGTERM))
trt_otel.configure()
compile_model(Gamma())
"""


@pytest.mark.slow
def test_sigterm_in_mid_build_closes_the_open_spans_and_still_ends_the_process(tmp_path):
    assert python(TERMINATED, ROOT, TRT_OTEL_DIR=str(tmp_path)).returncode == -signal.SIGTERM
    (result,) = read(tmp_path).compilations
    assert (result.failure.category, result.failure.phase) == ("interrupted", "build")
    interrupted = [p.name for top in result.phases for p in top.walk() if p.error_type == "SIGTERM"]
    assert interrupted == ["engine", "build", "build"]


def test_a_number_given_as_text_is_named_and_is_no_fault_of_ours(telemetry):
    with pytest.raises(TypeError):
        compile_model(Gamma(), min_block_size="3")
    failure = telemetry.only.failure
    assert "`min_block_size` is a string" in failure.cause
    assert "reduce" not in failure.remedy
