"""Dynamo decides once for a function. Every model that runs the function has its records."""

import sys
import threading

import pytest
import torch

import trt_otel
from tests.compiler.models import Gamma, example, line_of, torch_compile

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


def broken_helper(x):
    print(end="")
    x = x.sin()
    print(end="")
    return x.lgamma()


class Sharing(torch.nn.Module):
    def forward(self, x, *, helped=True):
        return broken_helper(x.tan()) if helped else x.tan()


class AlsoSharing(torch.nn.Module):
    def forward(self, x, *, helped=True):
        return broken_helper(x.cos()) if helped else x.cos()


class EndsInBreaks(torch.nn.Module):
    def forward(self, x):
        x = x.sin()
        print(end="")
        print(end="")
        return x


def runs(telemetry):
    found = trt_otel.ModelRun.by_model([*telemetry.compilations, *telemetry.sites])
    return {run.model_name: run for run in found}


def outcomes(telemetry):
    return {n: (r.outcome, [s.reason for s in r.untraced]) for n, r in runs(telemetry).items()}


def figures(run):
    return run.outcome, run.node_count, run.fallback_count, run.engine_count, len(run.untraced)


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


@pytest.mark.parametrize("is_late", [False, True])
def test_the_second_model_has_the_fallbacks_of_a_shared_helper(telemetry, is_late):
    torch_compile(Sharing())(example())
    second = torch_compile(AlsoSharing())
    if is_late:
        second(example(), helped=False)
    second(example())
    found = runs(telemetry)
    assert found["AlsoSharing"].fallback_count == found["Sharing"].fallback_count == 1
    assert len(found["AlsoSharing"].untraced) == len(found["Sharing"].untraced) == 2


@pytest.mark.parametrize("make", [Gamma, Sharing, EndsInBreaks, lambda: Skipped(Head())])
def test_a_second_instance_under_another_name_has_the_same_result(telemetry, make):
    call("first", make())
    call("second", make(), 4, 4)
    first, second = runs(telemetry).values()
    assert figures(second) == figures(first)
    assert {graph.dynamo.reused_from for graph in second.compilations} == {"first"}
    assert second.seconds == 0


@pytest.mark.parametrize("make", [lambda: Skipped(lambda x: x), lambda: torch.nn.LSTM(8, 8)])
def test_a_second_instance_of_a_model_of_which_no_graph_arrives(telemetry, make):
    for name in ("first", "second"):
        call(name, make())
    first, second = outcomes(telemetry).values()
    assert (second, first[0]) == (first, "none")


def test_a_second_instance_under_the_same_name_adds_nothing(telemetry):
    call("net", Gamma(), 4, 4)
    call("net", Gamma())
    assert len(telemetry.compilations) == 1


def test_a_model_gets_no_graph_that_it_does_not_run(telemetry):
    call("first", Gamma())
    call("second", Head())
    assert figures(runs(telemetry)["second"]) == ("full", 1, 0, 1, 0)


def test_one_compiled_function_that_is_called_under_two_names(telemetry):
    shared = torch_compile(Gamma())
    for name in ("first", "second", "first", "second"):
        with trt_otel.model(name):
            shared(example())
    assert [graph.model_name for graph in telemetry.compilations] == ["first", "second"]


def test_a_first_call_that_raises_does_not_count(telemetry):
    call("first", Gamma())
    with trt_otel.model("second"):
        with pytest.raises(TypeError):
            (second := torch_compile(Gamma()))()
        second(torch.ones(4, 8))
    assert figures(runs(telemetry)["second"]) == figures(runs(telemetry)["first"])


def test_graphs_that_another_thread_compiles_during_the_first_call(telemetry):
    class Waits(torch.nn.Module):
        def forward(self, x):
            x = x.cos()
            meanwhile()
            return x.lgamma()

    @torch.compiler.disable
    def meanwhile():
        if threading.current_thread() is not other:
            other.start()
            other.join(60)

    other = threading.Thread(target=call, args=("second", Waits()))
    call("first", Waits())
    assert figures(runs(telemetry)["first"]) == figures(runs(telemetry)["second"])
    assert runs(telemetry)["first"].fallback_count == 1


def test_a_name_that_is_chosen_inside_a_compiled_function_adds_no_site_of_ours(telemetry):
    def names_its_head(x):
        with trt_otel.model("head"):
            return x.sin()

    torch_compile(names_its_head)(example())
    assert not [site for site in telemetry.sites if "trt_otel/" in site.file]


def test_after_a_fault_no_graph_passes_for_a_whole_model(telemetry, faults, monkeypatch):
    call("first", Sharing())
    monkeypatch.setattr("trt_otel.hooks.dynamo.shared_graphs._Tap.on", lambda _: 1 / 0)
    call("second", AlsoSharing())
    assert "first_call" in faults
    assert runs(telemetry)["second"].has_unfit_hooks


def test_nothing_of_ours_runs_after_the_first_call(telemetry):
    call("first", Gamma())
    with trt_otel.model("second"):
        (second := torch_compile(Gamma()))(torch.ones(4, 8))
    files = set()
    sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
    try:
        second(torch.ones(4, 8))
    finally:
        sys.setprofile(None)
    assert "second" in runs(telemetry)
    assert not [file for file in files if "/trt_otel/" in file and "/nogpu/" not in file]
