"""Dynamo decides once for a function. Every model that runs the function has its sites."""

import pytest
import torch

import trt_otel
from tests.compiler.models import example, line_of, torch_compile

pytestmark = pytest.mark.usefixtures("no_build")


class Head(torch.nn.Module):
    def forward(self, x):
        return x.sin()


class OtherHead(torch.nn.Module):
    def forward(self, x):
        return x.cos()


class Skipped(torch.nn.Module):
    def __init__(self, head):
        super().__init__()
        self.head = head

    def forward(self, x):
        for _ in range(2):
            print(end="")  # here
        return self.head(x)


def outcomes(telemetry):
    runs = trt_otel.ModelRun.by_model([*telemetry.compilations, *telemetry.sites])
    return {run.model_name: (run.outcome, [s.reason for s in run.untraced]) for run in runs}


def call(name, model, *rows):
    with trt_otel.model(name):
        for count in rows or (4,):
            torch_compile(model)(torch.ones(count, 8))


def test_a_function_that_was_skipped_for_another_backend(telemetry):
    model = Skipped(Head())
    torch.compile(model, backend="eager")(example())
    call("net", model)
    assert outcomes(telemetry) == {"net": ("partial", ["frame_skipped"])}
    assert telemetry.sites[0].line == line_of(Skipped, "# here")


def test_a_function_that_was_skipped_for_another_model(telemetry):
    call("first", Skipped(Head()))
    call("second", Skipped(OtherHead()), 4, 5)
    assert outcomes(telemetry) == dict.fromkeys(("first", "second"), ("partial", ["frame_skipped"]))
    assert len(telemetry.sites) == 2


def test_a_limit_that_another_model_used_up(telemetry):
    with torch._dynamo.config.patch(recompile_limit=2):
        call("first", Head(), 2)
        call("second", Head(), 3, 4)
    limited = ("partial", ["recompile_limit"])
    assert outcomes(telemetry) == {"first": limited, "second": limited}


def test_a_reset_forgets_who_compiled_a_function(telemetry):
    call("first", Head(), 2)
    torch._dynamo.reset()
    with torch._dynamo.config.patch(recompile_limit=1):
        call("second", Head(), 3, 4)
    assert outcomes(telemetry)["first"] == ("full", [])


def test_a_broken_graph_that_is_reused_for_one_of_torchs_own_modules(telemetry):
    linear = torch.nn.Linear(8, 8)
    call("first", torch.nn.Sequential(linear, torch.compiler.disable(Head()), linear))
    call("second", torch.nn.Sequential(linear, OtherHead(), linear))
    assert outcomes(telemetry)["second"][0] == "partial"
    assert "earlier model" in telemetry.sites[-1].detail
