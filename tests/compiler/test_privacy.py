"""What a model is called with stays out of the telemetry, and its name stays on one line."""

import logging
from types import SimpleNamespace

import pytest
import torch

import trt_otel
from tests.compiler.models import Gamma, example, torch_compile
from trt_otel.analysis import privacy

pytestmark = pytest.mark.usefixtures("no_build")

# Made here, since the text of the program is no secret.
SECRET = "".join(["SEC", "RET"])


def everything(telemetry):
    spans = [span.to_json() for span in telemetry.spans()]
    return repr([telemetry.compilations, telemetry.sites, spans])


@pytest.mark.parametrize(
    ("use", "first", "second", "reason"),
    [
        (len, f"{SECRET} 'it' # is\n== \"so\"", "other", "value == <str of length 24>"),
        (len, SECRET.encode(), b"other", "value == <bytes of length 6>"),
        (sum, [987654, 1], [2, 1], "value[0] == <int>"),
        (sum, [987654], [987654, 1], "len(value) == 1"),
        (lambda v: len(next(iter(v))), {SECRET: 1}, {"b": 1}, "[0] == <str of length 6>"),
        (lambda v: len(v[SECRET]), {SECRET: SECRET}, {SECRET: "b"}, "value[<str>] == <str of"),
        (lambda v: len(v.text), *(SimpleNamespace(text=t) for t in (SECRET, "")), "value.text =="),
        (lambda v: "a" in v, frozenset([SECRET]), frozenset("a"), "value"),
        (lambda v: v[SECRET], *({SECRET: torch.ones(n)} for n in (8, 1)), "[<str>]' size mismatch"),
    ],
)
def test_a_recompile_names_the_argument_and_not_its_contents(telemetry, use, first, second, reason):
    compiled = torch_compile(lambda x, value: x.sin() * use(value))
    compiled(example(), first)
    compiled(example(), second)
    assert reason in telemetry.compilations[1].dynamo.recompile_reason
    assert SECRET not in everything(telemetry)
    assert "987654," not in everything(telemetry)


def test_a_recompile_names_the_arguments_that_dynamo_did_not_come_to(telemetry):
    compiled = torch_compile(lambda x, prompt, key, same: x.sin() * len(prompt + key + same))
    for number in (1, 22):
        compiled(example(), f"{SECRET} {number}", f"{SECRET}-{number}", "same")
    reason = telemetry.compilations[1].dynamo.recompile_reason
    assert [reason.count(word) for word in ("prompt", "key", "same")] == [1, 1, 0]
    assert reason.endswith("(str of length 9)")
    assert SECRET not in everything(telemetry)


def test_the_recompile_limit_keeps_a_key_that_the_function_spells_out(telemetry):
    compiled = torch_compile(lambda x, request: x.sin() * len(request["api_key"]))
    with torch._dynamo.config.patch(recompile_limit=1):
        for number in range(2):
            compiled(example(), {"api_key": f"{SECRET}-{number}"})
    assert "request['api_key'] == <str of length 8> (read at test_p" in telemetry.sites[0].detail
    assert SECRET not in everything(telemetry)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("on ConstantVariable(str: 'a b') and it's", "on ConstantVariable(str: <str>) and it's"),
        ("""of ["it's", 42, {'k': -1.5e3}]""", "of [<str>, <number>, {<str>: <number>}]"),
        ("`f`'s shape, and `'s secret'`", "`f`'s shape, and `<str>`"),
        ("cut short: 'a b", "cut short: <str>"),
        ("types ['str'] of <class 'a.B'>", "types ['str'] of a.B"),
        ('use `set_stance("force_eager")`', 'use `set_stance("force_eager")`'),
    ],
)
def test_values_are_taken_out_of_an_explanation(text, kept):
    assert privacy.of_prose(text) == kept


def test_a_name_cannot_forge_a_log_line(telemetry, caplog):
    with caplog.at_level(logging.INFO, "trt_otel"), trt_otel.model("a\nERROR \x1b[2Jb"):
        torch_compile(Gamma())(example())
    (line,) = [record.getMessage() for record in caplog.records if record.name == "trt_otel"]
    assert line.startswith(r"a\nERROR \x1b[2Jb [no-GPU mode]: 1 of")
