"""Each way in which work stays in PyTorch, against answers read from the compiler's own result."""

import json
import logging
from pathlib import Path

import pytest
import torch

import trt_otel
from tests.compiler import RELEASE, RTX
from tests.compiler.cases import CASES
from tests.compiler.models import compile_case, engines_in, structure
from tests.support import Telemetry, counts, pairs

EXPECTED = json.loads((Path(__file__).parent / "expected.json").read_text())
ATEN = "torch.ops.aten"

pytestmark = pytest.mark.usefixtures("no_build")


def expected_for(name, fast):
    expected = EXPECTED[name]["2.15" if RELEASE >= (2, 15) else "2.14"]
    if name == "data_dependent_shape" and not RTX:  # Only RTX's validator refuses nonzero.
        return EXPECTED[name]["2.14"]
    if name == "data_dependent_shape" and RELEASE < (2, 13):  # The setting does not exist yet.
        return {"engines": 1, "fallbacks": {}}
    if name == "complex_dtype" and RELEASE < (2, 12):  # The complex tensor reaches an engine.
        return {"raises": "TypeError"}
    if name == "complex_dtype" and RELEASE < (2, 14):  # Lowering drops the view as real.
        keys = [f"complex_dtype.{ATEN}.{name}.default" for name in ("_fft_r2c", "cos", "tanh")]
        return {"engines": 1, "fallbacks": dict.fromkeys(keys, 1)}
    return expected if fast else expected.get("global_partitioner", expected)


def outcome_of(name, fast):
    try:
        return compile_case(CASES[name](), use_fast_partitioner=fast), None
    except Exception as error:
        return None, error


@pytest.mark.parametrize("fast", [True, False], ids=["fast", "global"])
@pytest.mark.parametrize("name", CASES)
def test_case(name, fast, caplog):
    expected = expected_for(name, fast)
    plain, plain_error = outcome_of(name, fast)
    telemetry = Telemetry()
    with caplog.at_level(logging.INFO, "trt_otel"):
        module, error = outcome_of(name, fast)
    assert repr(error) == repr(plain_error)
    if "raises" in expected:
        assert type(error).__name__ == expected["raises"]
        assert all(compilation.outcome == "failed" for compilation in telemetry.compilations)
        assert telemetry.fallback_counts() == {}
        return

    assert error is None
    assert structure(module) == structure(plain)
    root, fallbacks = telemetry.span(), expected["fallbacks"]
    assert counts(telemetry.only) == pairs(root) == telemetry.fallback_counts() == fallbacks
    assert all(pairs(span) == fallbacks for span in telemetry.spans("torchtrt.partition"))
    assert (
        root.attributes["torchtrt.engine.count"] == expected["engines"] == len(engines_in(module))
    )
    in_engines = sum(engine.node_count for engine in telemetry.only.engines)
    assert in_engines + sum(fallbacks.values()) == root.attributes["torchtrt.node.count"]
    outcome = "full" if not fallbacks else "partial" if expected["engines"] else "none"
    assert root.attributes["torchtrt.outcome"] == outcome
    assert root.status.is_ok

    events = [event.attributes for event in root.events]
    assert len(events) == len(fallbacks)
    assert {Path(event["code.file.path"]).name for event in events} <= {"cases.py"}
    for operator, validator in expected.get("validators", {}).items():
        (event,) = [
            event
            for event in events
            if event["torchtrt.operator.name"] == operator
            and event["torchtrt.fallback.reason"] == "converter_rejected"
        ]
        assert validator in event["torchtrt.fallback.detail"]

    summaries = [
        r.getMessage() for r in caplog.records if (r.name, r.levelname) == ("trt_otel", "INFO")
    ]
    assert len(summaries) == bool(fallbacks)
    for key in fallbacks:
        reason, _, operator = key.partition(".")
        assert reason in summaries[0].partition(f"{operator} x")[2].partition(")")[0]


@pytest.mark.parametrize(
    "name", ["same_op_two_reasons", "cond_with_unsupported_branch", "data_dependent_shape"]
)
def test_no_validator_is_called_again(name, monkeypatch):
    from torch_tensorrt.dynamo.conversion._ConverterRegistry import ConverterRegistry

    calls = []
    validate = ConverterRegistry.validate_invariants  # Every look-up starts with it.
    monkeypatch.setattr(
        ConverterRegistry, "validate_invariants", lambda self: calls.append(validate(self))
    )
    outcome_of(name, True)
    plain = len(calls)
    trt_otel.instrument()
    outcome_of(name, True)
    assert len(calls) == 2 * plain


@pytest.mark.parametrize("name", ["no_converter", "getitem_after_refused_topk", "rank_above_eight"])
def test_the_result_runs_its_source_graph(name):
    case = CASES[name]()
    output = compile_case(case)(*case.inputs)
    torch.testing.assert_close(output, case.model(*case.inputs), equal_nan=True)
