"""An independent check: from 2.15, upstream keeps its own account of what it refused."""

import contextlib
from collections import Counter

import pytest
from torch_tensorrt.dynamo import partitioning

from tests.compiler import RELEASE
from tests.compiler.cases import CASES
from tests.compiler.models import compile_case
from tests.support import Telemetry

GENERAL = "no validated TensorRT converter"
UPSTREAM_TEXT = {
    "no_converter": GENERAL,
    "converter_rejected": GENERAL,
    "dynamic_shape": GENERAL,
    "parent_fallback": GENERAL,
    "complex_dtype": "complex tensor dtype",
    "rank_limit": "tensor rank exceeds TensorRT limit",
    "device_transfer": "explicit non-target device region",
    "data_dependent_shape": "data-dependent output shape (fallback_data_dependent_ops=True)",
    "excluded_op": "excluded by torch_executed_ops",
    "excluded_module": "excluded by torch_executed_modules",
}


@pytest.mark.skipif(RELEASE < (2, 15), reason="upstream keeps no reasons before 2.15")
@pytest.mark.parametrize("fast", [True, False], ids=["fast", "global"])
@pytest.mark.parametrize("name", sorted(CASES.keys() - {"custom_op_without_fake"}))
def test_our_refusals_are_upstreams(name, fast, no_build, monkeypatch):
    telemetry = Telemetry()
    supports = []

    def keep_support(function):
        def wrapper(*args, **kwargs):
            result = function(*args, **kwargs)
            supports.append(result[-1])
            return result

        return wrapper

    with monkeypatch.context() as patch, contextlib.suppress(AssertionError, ValueError):
        for function in (
            "get_graph_converter_support_overview",
            "fast_partition",
            "global_partition",
        ):
            patch.setattr(partitioning, function, keep_support(getattr(partitioning, function)))
        compile_case(CASES[name](), use_fast_partitioner=fast)

    operators, texts = Counter(), {}
    for fallback in telemetry.only.fallbacks:
        if not fallback.reason.endswith("_too_small"):
            operators[fallback.operator] += fallback.count
            texts.setdefault(fallback.operator, set()).add(UPSTREAM_TEXT[fallback.reason])
    assert operators == supports[-1].fallback_operators
    assert texts == supports[-1].fallback_reasons
