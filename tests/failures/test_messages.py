"""What is kept of TensorRT's errors and of an exception's message."""

import contextlib
import dataclasses
import logging

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import trt_otel
from tests.compiler import RELEASE, torch_tensorrt
from tests.compiler.models import compile_model, convolution
from tests.failures import cases
from tests.failures.test_cases import failures_of, marked_line
from tests.recordings import write_compilations
from trt_otel.hooks.torch_tensorrt import builder

TENSORRT = logging.getLogger("torch_tensorrt [TensorRT Conversion Context]")
needs_the_failure = pytest.mark.skipif(RELEASE > (2, 14), reason="2.15 compiles this model")


@needs_the_failure
def test_tensorrts_message_is_kept_with_logging_off(telemetry, caplog):
    logging.disable()
    try:
        (failure,) = failures_of(telemetry, cases.instance_norm_under_autocast)
    finally:
        logging.disable(logging.NOTSET)
    line = marked_line(cases.instance_norm_under_autocast)
    assert (failure.line, failure.approximate) == (line, False)
    assert "Error Code" in failure.tensorrt_message
    assert "GroupNorm" in failure.remedy
    assert TENSORRT.name not in caplog.text


@needs_the_failure
def test_without_tensorrts_message_the_line_is_approximate(telemetry, monkeypatch):
    monkeypatch.setattr(builder, "_ERRORS", ())
    (failure,) = failures_of(telemetry, cases.instance_norm_under_autocast)
    assert failure.approximate


@pytest.mark.parametrize("level", [logging.ERROR, logging.CRITICAL])
def test_the_users_log_is_the_same_without_us(level, telemetry, caplog):
    def logged():
        caplog.clear()
        with caplog.at_level(level, TENSORRT.name), contextlib.suppress(Exception):
            cases.softmax_of_a_vector()
        records = (record for record in caplog.records if record.name == TENSORRT.name)
        return [(r.levelno, r.pathname, r.lineno, r.getMessage()) for r in records]

    with_us = logged()
    assert "at least 2 dimensions" in telemetry.only.failure.tensorrt_message
    trt_otel.uninstrument()
    assert with_us == logged()
    assert bool(with_us) == (level == logging.ERROR)


@pytest.mark.parametrize("no_kernel", [False, True])
def test_skipped_tactics_do_not_bury_the_real_error(no_kernel, telemetry, monkeypatch):
    logger = torch_tensorrt.logging.TRT_LOGGER
    skipped = [f"Error Code: 9: Skipping tactic 0x{n} due to OutOfMemory" for n in range(20)]
    real = "Could not find any implementation for node" if no_kernel else "Error Code 2: Internal"

    def build(*_):
        for message in (*skipped, real):
            logger.log(logger.ERROR, message)
        raise RuntimeError("no engine")

    for name in ("build_serialized_network", "build_engine_with_config"):
        monkeypatch.setattr(f"tensorrt.Builder.{name}", build, raising=False)
    image = torch.randn(1, 3, 32, 32)
    (failure,) = failures_of(telemetry, lambda: compile_model(convolution(), image))
    assert failure.tensorrt_message.split("\n") == [real, *(skipped[-1:] if no_kernel else ())]
    assert failure.category == ("out_of_memory" if no_kernel else "build")


@dataclasses.dataclass
class Request:
    prompt: str = "hunter2 it's\nswordfish"
    key: str = "sk_hunter2"
    tokens: tuple = (31337, 31338)


def raises(x, request):
    raise ValueError(f"bad prompt {request.prompt.upper()} of {request.tokens[0]}")


def asserts(x, request):
    assert not request.key, request.prompt


def looks_up_a_string(x, request):
    return {"a": x}[request.key]


def looks_up_a_number(x, request):
    return {1: x}[request.tokens[0]]


def parses(x, request):
    return x * int(request.prompt[1:] + request.key)


def torch_quotes_the_arguments(x, request):
    return F.gelu(x, approximate=request.key)


def torch_prints_it_bare(x, request):
    return F.mse_loss(x, x, reduction=request.key)


def torch_asserts(x, request):
    torch._assert(x.shape[0] > 5, f"too few for {request.prompt.upper()}")


def torch_checks(x, request):
    torch._check(x.shape[0] > 5, lambda: f"too few for {request.prompt}")


def misspells(x, request):
    return x.rellu()


# What the message still says under export.
WORDS = {
    raises: "bad prompt <value>",
    asserts: "<value>",
    looks_up_a_string: "KeyError",
    looks_up_a_number: "KeyError",
    parses: "invalid literal for int()",
    torch_quotes_the_arguments: "none or tanh",
    torch_prints_it_bare: "valid value for reduction",
    torch_asserts: "too few for <value>",
    torch_checks: "<value>",
    misspells: "has no attribute 'rellu'",
}


@pytest.mark.parametrize("frontend", ["export", "torch_compile"])
@pytest.mark.parametrize("function", WORDS)
def test_no_data_of_the_users_is_recorded(function, frontend, telemetry, tmp_path, caplog):
    class Model(nn.Module):
        request = None

        def forward(self, x):
            return function(x, self.request)

    model, x = Model(), torch.randn(2, 8)
    model.request = Request()
    with pytest.raises(Exception), caplog.at_level(logging.INFO, "trt_otel"):  # noqa: B017
        if frontend == "export":
            cases.compile_model(model, x)
        else:
            torch.compile(model, backend="tensorrt", fullgraph=True)(x)
    failure = telemetry.only.failure
    assert (failure.category, failure.file, failure.approximate) == ("tracing", __file__, False)
    assert failure.line == function.__code__.co_firstlineno + 1
    assert WORDS[function] in failure.cause or frontend != "export"

    write_compilations(telemetry.compilations, tmp_path)
    recorded = [repr(telemetry.only), *(span.to_json() for span in telemetry.spans())]
    recorded += [file.read_text() for file in tmp_path.rglob("*") if file.is_file()]
    recorded += [r.getMessage() for r in caplog.records if r.name.startswith("trt_otel")]
    for secret in ("unter2", "swordfish", " 31337", "(31337"):
        assert secret not in "\n".join(recorded).lower(), failure.message
