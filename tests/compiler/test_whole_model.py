"""What Dynamo keeps from the compiler is recorded once, at its line, and changes nothing."""

import contextlib
import functools
import logging
import random
import sys

import pytest
import torch
from torch._dynamo.eval_frame import _debug_get_cache_entry_list
from torch._dynamo.utils import counters
from torch_tensorrt.dynamo.backend import torch_tensorrt_backend

import trt_otel
from tests.compiler import RELEASE, whole_model
from tests.compiler.models import Gamma, example, line_of, torch_compile
from tests.support import Telemetry
from trt_otel.compare import measuring
from trt_otel.report.runs import result

pytestmark = pytest.mark.usefixtures("no_build")

log = logging.getLogger(__name__)


def places(telemetry):
    return [(site.reason, site.line) for site in telemetry.sites]


def assert_one_trace(spans):
    ids = {span.context.span_id for span in spans}
    assert len(ids) == len(spans)
    assert len({span.context.trace_id for span in spans}) == 1
    assert [span.parent for span in spans].count(None) == 1
    assert {span.parent.span_id for span in spans if span.parent} <= ids


@pytest.mark.parametrize("name", whole_model.CASES)
def test_a_case(name, telemetry):
    case = whole_model.CASES[name]()
    compiled = torch_compile(case.model)
    for x in case.calls:
        torch.testing.assert_close(compiled(x), case.model(x))
    # From torch 2.15, Dynamo resumes after an RNN.
    resumes = name == "recurrent" and RELEASE >= (2, 15)
    reason = "graph_break" if resumes else case.reason
    assert places(telemetry) == ([(reason, case.line)] if reason else [])
    assert name != "recurrent" or len(telemetry.compilations) == 1 + resumes
    (model,) = trt_otel.ModelRun.by_model([*telemetry.compilations, *telemetry.sites])
    assert (model.model_name, model.outcome) == (
        type(case.model).__name__,
        "partial" if reason else "full",
    )
    for site in telemetry.sites:
        assert (site.file, site.function) == (whole_model.__file__, "forward")
        assert site.remedy and not site.approximate
        span = telemetry.span("torchtrt.untraced")
        assert span.attributes["code.line.number"] == case.line
        assert span.attributes["torchtrt.fallback.remedy"] == site.remedy
        labels = ("torchtrt.fallback.reason", "torchtrt.untraced.cause")
        assert telemetry.counts("torchtrt.untraced.sites", *labels) == {site.key: 1}


def prints(x):
    print(end="")  # here
    return x.cos()


def prints_in_a_loop(x):
    for _ in range(2):
        x = x.cos()
        print(end="")  # here
    return x


def prints_in_a_try(x):
    x = x.cos()
    try:
        print(end="")  # here
    finally:
        x = x + 1
    return x


def takes_no_tensor(text):
    print(text, end="")  # here


def logs(x):
    log.debug("running")  # here
    return x.cos()


def logs_by_the_module(x):
    logging.debug("running %s", x)  # here
    return x.cos()


def scales(x):
    return x * x.sum().item()  # here


def selects(x):
    return x[x > 0].cos()  # here


def breaks(x):
    torch._dynamo.graph_break()  # here
    return x.cos()


DISABLED = torch.compiler.disable(Gamma())


def calls_a_disabled_module(x):
    return DISABLED(x).cos()  # here


KINDS = [
    (prints, "graph_break", "is_compiling"),
    (prints_in_a_loop, "frame_skipped", "out of the loop"),
    (prints_in_a_try, "frame_skipped", "`try`"),
    (logs, "graph_break", "is_compiling"),
    (logs_by_the_module, "graph_break", "is_compiling"),
    (scales, "graph_break", "`.item()`"),
    (selects, "graph_break", "torch.where(mask"),
    (breaks, "graph_break", "Remove the `torch._dynamo.graph_break()` call."),  # Dynamo's hint.
    (calls_a_disabled_module, "compiler_disabled", "put it round less code"),
]


@pytest.mark.parametrize("nested", [False, True], ids=["alone", "as a helper"])
@pytest.mark.parametrize(("function", "reason", "words"), KINDS)
def test_a_kind_of_site(function, reason, words, nested, telemetry):
    def middle(x):
        return function(x)

    def outer(x):
        return middle(x.sin())

    torch_compile(outer if nested else function, min_block_size=5)(example())
    assert places(telemetry) == [(reason, line_of(function, "# here"))]
    (site,) = telemetry.sites
    assert words in site.remedy
    assert site.function == function.__name__
    names = {record.model_name for record in (site, *telemetry.compilations)}
    assert names == {"outer" if nested else function.__name__}
    assert_one_trace(telemetry.spans())


def test_a_helper_that_dynamo_passes_over(telemetry):
    def model(x):
        return x.sin(), takes_no_tensor("")

    torch_compile(model)(example())
    assert places(telemetry) == [("graph_break", line_of(takes_no_tensor, "# here"))]


def test_a_helper_that_breaks_inside_its_callers_loop(telemetry):
    def model(x):
        for _ in range(2):
            x = prints(x.sin())
        return x

    torch_compile(model)(example())
    assert places(telemetry) == [("frame_skipped", line_of(prints, "# here"))]


def test_breaks_in_loops_share_a_label_but_not_a_name(telemetry):
    def sums(x):
        for _ in range(2):
            x = x + x.nonzero().sum()
        return x

    torch_compile(lambda x: sums(prints_in_a_loop(x)))(example())
    first, second = telemetry.sites
    assert first.cause == second.cause and first.cause_name != second.cause_name
    assert second.cause_name.endswith(": dynamic_shape_operator")
    assert "`aten.nonzero.default`'s output shape" in second.detail


def test_two_models_that_share_a_helper_each_have_its_site(telemetry):
    for name, model in {
        "a": lambda x: prints_in_a_loop(x + 1),
        "b": lambda x: prints_in_a_loop(-x),
    }.items():
        with trt_otel.model(name):
            torch_compile(model)(example())
    assert [(s.model_name, s.reason) for s in telemetry.sites] == [
        ("a", "frame_skipped"),
        ("b", "frame_skipped"),
    ]


def test_a_site_counts_once_and_each_call_has_its_own_trace(telemetry):
    compiled = torch_compile(scales)
    compiled(torch.ones(2, 8))
    first = telemetry.spans()
    telemetry.exporter.clear()
    compiled(torch.ones(3, 8))
    assert len(telemetry.sites) == 1
    assert_one_trace(first)
    assert_one_trace(telemetry.spans())
    assert first[0].context.trace_id != telemetry.spans()[0].context.trace_id


def test_graphs_without_their_site_are_not_taken_for_the_whole_model(telemetry):
    torch_compile(scales)(example())
    assert [graph.outcome for graph in telemetry.compilations] == ["full", "full"]
    part = trt_otel.ModelRun.of(telemetry.compilations)
    assert (part.outcome, "traced graphs only" in result(part)) == ("partial", True)
    with pytest.raises(measuring.UndecidableError, match="graph break"):
        measuring.models(telemetry.compilations)


def test_under_the_applications_span_all_are_its_children(telemetry):
    with telemetry.tracer_provider.get_tracer("app").start_as_current_span("job"):
        torch_compile(scales)(example())
    names = [span.name for span in telemetry.children(telemetry.span("job"))]
    assert names == ["torchtrt.compile", "torchtrt.untraced", "torchtrt.compile"]


def test_another_backends_sites_are_not_ours(telemetry):
    for function in (prints, prints_in_a_loop, lambda x: prints(x + 1)):
        torch.compile(function, backend="eager")(example())
    torch_compile(Gamma())(example())
    trt_otel.flush()
    assert telemetry.sites == []


def test_a_break_before_the_users_backend_has_shown_itself(telemetry):
    def backend(graph, inputs):
        return torch_tensorrt_backend(graph, inputs)

    torch.compile(prints, backend=backend)(example())
    assert places(telemetry) == [("graph_break", line_of(prints, "# here"))]


class DisabledForward(torch.nn.Module):
    @torch.compiler.disable
    def forward(self, x):
        return x.sin()


@pytest.mark.parametrize("model", [torch.nn.LSTM(8, 8), DisabledForward()], ids=type)
def test_a_model_of_which_no_graph_arrives(model, telemetry):
    torch_compile(model)(example())
    (site,) = telemetry.sites
    assert telemetry.compilations == []
    assert (site.model_name, site.file, site.approximate) == (type(model).__name__, __file__, True)


@pytest.mark.parametrize("way", ["TORCHDYNAMO_DISABLE", "config.disable"])
def test_a_model_for_which_dynamo_is_switched_off(way, telemetry, monkeypatch, request):
    if way == "config.disable":
        request.addfinalizer(lambda: setattr(torch._dynamo.config, "disable", False))
        torch._dynamo.config.disable = True
    else:
        monkeypatch.setenv(way, "1")
    torch.compile(prints, backend="eager")(example())
    torch_compile(Gamma())(example())
    (site,) = telemetry.sites
    assert (site.model_name, site.reason) == ("Gamma", "compiler_disabled")
    assert way in site.remedy


@pytest.mark.parametrize("strict", ["fullgraph", "error_on_graph_break"])
def test_a_break_that_raises_is_a_failure_and_no_site(strict, telemetry):
    compiled = torch.compile(prints, backend="tensorrt", fullgraph=strict == "fullgraph")
    with torch._dynamo.error_on_graph_break(True), pytest.raises(torch._dynamo.exc.Unsupported):
        compiled(example())
    assert (telemetry.only.outcome, telemetry.sites) == ("failed", [])


def test_forbidden_fallback_warns_once_at_a_site(telemetry, monkeypatch, caplog):
    monkeypatch.setenv("TRT_OTEL_FALLBACK", "0")
    compiled = torch_compile(prints)
    for rows in (2, 3):
        compiled(torch.ones(rows, 8))
    (warning,) = [r.getMessage() for r in caplog.records if r.name == "trt_otel"]
    assert "fullgraph=True" in warning
    assert f"{__file__}:{line_of(prints, '# here')}" in warning


def decorated(function):
    @functools.wraps(function)
    def wrapped_func(self, *args):
        return function(self, *args)

    return wrapped_func


class Owner(torch.nn.Module):
    @decorated
    def forward(self, x):
        return x.sin()

    @torch.compile(backend="tensorrt")
    def step(self, x):
        return x.cos()


def test_a_compiled_method_is_named_after_its_module(telemetry):
    model = Owner()
    ways = (model.forward, model.__call__, functools.partial(Owner.forward, model))
    for compiled in (*map(torch_compile, ways), model.step):
        torch._dynamo.reset()
        compiled(example())
    model.compile(backend="tensorrt")
    model(example())
    assert [compilation.model_name for compilation in telemetry.compilations] == ["Owner"] * 5
    assert telemetry.compilations[0].line == line_of(Owner, "@decorated")


def test_the_graphs_guards_and_outputs_are_the_same_without_us():
    def model(x):
        return prints_in_a_try(scales(logs(calls_a_disabled_module(x))))

    def run():
        torch._dynamo.reset()
        counters.clear()
        graphs = []

        def backend(graph, inputs):
            graphs.append(graph.code)
            return torch_tensorrt_backend(graph, inputs)

        compiled = torch.compile(model, backend=backend)
        random.seed(0)
        outputs = [compiled(torch.ones(rows, 8)).tolist() for rows in (2, 3, 4)]
        guards = [
            [
                part
                for part in entry.guard_manager.code_parts
                if "check_tensor" in part or "L[" in part[:2]
            ]
            for function in (model, scales, logs)
            for entry in _debug_get_cache_entry_list(function.__code__)
        ]
        assert any(guards)
        return graphs, guards, outputs, dict(counters["frames"]), random.random()

    run()  # Dynamo passes over each of torch's own frames once in a process.
    plain = run()
    telemetry = Telemetry()
    assert run() == plain
    assert len(telemetry.sites) == 4, places(telemetry)


def test_a_call_that_compiles_nothing_runs_none_of_our_code(telemetry):
    compiled = torch_compile(lambda x: prints_in_a_loop(prints(x + 1)), min_block_size=5)
    with torch._dynamo.config.patch(recompile_limit=1), contextlib.ExitStack() as stack:
        for rows in (2, 3):
            compiled(torch.ones(rows, 8))
        files = set()
        stack.callback(sys.setprofile, None)
        sys.setprofile(lambda frame, event, argument: files.add(frame.f_code.co_filename))
        compiled(torch.ones(2, 8)), compiled(torch.ones(4, 8))
    assert "recompile_limit" in {site.reason for site in telemetry.sites}
    assert [file for file in files if "/trt_otel/" in file] == []


def test_a_callable_object_is_named_after_its_class(telemetry):
    class Pipeline:
        def __call__(self, x):
            return x.sin()

    for compiled in (Pipeline(), Pipeline().__call__):
        torch._dynamo.reset()
        torch_compile(compiled)(example())
    assert [compilation.model_name for compilation in telemetry.compilations] == ["Pipeline"] * 2


class Looping(torch.nn.Module):
    def forward(self, x):
        for _ in range(2):
            print(end="")  # here
        return x.sin()


class Parent(torch.nn.Module):
    def __init__(self, child):
        super().__init__()
        self.child = child

    def forward(self, x):
        return self.child(x.cos())


def test_a_submodule_in_the_same_file_has_one_site(telemetry):
    torch_compile(Parent(Looping()))(example())
    assert places(telemetry) == [("frame_skipped", line_of(Looping, "# here"))]
