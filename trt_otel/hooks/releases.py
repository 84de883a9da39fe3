"""What the hooks must know of each Torch-TensorRT release. They bind the rest by name."""

import re

import torch_tensorrt

OLDEST, NEWEST = (2, 11), (2, 15)

# The support count has a new name from 2.15. The first that exists is used.
SUPPORT_COUNT = (
    ".dynamo.partitioning.common:get_graph_converter_support_overview",
    ".dynamo.partitioning.common:get_graph_converter_support",
)

ADAPTS_COMPLEX_NUMBERS = (2, 12)
LOWERS_COMPLEX_GRAPHS = (2, 14)  # Before that, an STFT in mid-graph fails to compile.
KEEPS_LINES_UNDER_TORCH_COMPILE = (2, 15)
RECORDS_REFUSALS = (2, 15)  # From here on, a support check notes why it refused a node.
# Its general text covers three causes, which the look-up tells apart.
GENERAL_TEXT = "no validated TensorRT converter"
UPSTREAM_TEXTS = {
    "explicit non-target device region": "device_transfer",
    "tensor rank exceeds TensorRT limit": "rank_limit",
    "complex tensor dtype": "complex_dtype",
    "uint8 tensor inside the engine": "uint8_tensor",
    "bfloat16 not supported on Turing": "bf16_unsupported",
    "data-dependent output shape (fallback_data_dependent_ops=True)": "data_dependent_shape",
    "excluded by torch_executed_ops": "excluded_op",
    "excluded by torch_executed_modules": "excluded_module",
}


def installed() -> tuple[int, int]:
    match = re.match(r"(\d+)\.(\d+)", torch_tensorrt.__version__)
    return (int(match[1]), int(match[2])) if match else (0, 0)


def is_tested() -> bool:
    return OLDEST <= installed() <= NEWEST


def hides_the_earlier_error(error: BaseException) -> bool:
    """2.11 only logs a failed serialization, and then trips over the missing result."""
    return isinstance(error, UnboundLocalError) and "interpreter_result" in str(error)
