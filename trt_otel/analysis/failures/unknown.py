"""A cause and a remedy for a failure that the catalogue does not have."""

import re
from collections.abc import Sequence

from trt_otel.analysis.failures.wreck import Wreck

_REDUCE = (
    "`trt-otel reduce -- COMMAND` finds the few lines that set it off, and writes a script for a "
    "bug report."
)
_DOING = {
    "export": "`torch.export` could not trace the model",
    "dynamo": "`torch.compile` could not trace the model",
    "decompose": "The model could not be decomposed into basic operators",
    "lift_buffers": "A buffer that the model updates could not be made an input of the engine",
    "lower": "One of Torch-TensorRT's rewrites of the graph failed",
    "support": "Torch-TensorRT failed while checking which operators it supports",
    "partition": "The graph could not be split between TensorRT and PyTorch",
    "prepare": "An engine's inputs could not be worked out",
    "convert": "The graph could not be converted to a TensorRT network",
    "build": "TensorRT could not build the engine",
    "save": "The module could not be saved",
}
_LONGEST_REASON = 300
# "ITensor::getDimensions: Error Code 4: API Usage Error ([layer]: reason. In f at file:58)"
_TENSORRT_REASON = re.compile(
    r"Error Code \d+: [\w ]+ \((?:\[.*?\]: |\[\S+ \w+\] )?(.*?)\.?(?: In \S+ at \S+)?\)\s*$"
)


def cause(wreck: Wreck, message: str, operators: Sequence[str]) -> str:
    """What was being done, and the first line of the reason that was given."""
    doing = _DOING.get(wreck.site.phase, "Torch-TensorRT stopped")
    if operators and wreck.site.phase == "convert":
        doing = f"`{operators[0].removeprefix('torch.ops.')}` could not be converted to TensorRT"
    reasons = [found[1] for e in wreck.tensorrt_errors if (found := _TENSORRT_REASON.search(e))]
    first_line = message.partition("\n")[0].strip()
    reason = reasons[0] if reasons else first_line or type(wreck.errors[0]).__name__
    return f"{doing}: {reason[:_LONGEST_REASON].rstrip('.')}."


def remedy(phase: str, operators: Sequence[str], *, has_graph: bool) -> str:
    """What generally works in this phase."""
    if phase == "save":
        return (
            "Check the arguments of `torch_tensorrt.save` against the message. If it is the "
            "tracing that fails, `retrace=False` saves the module without it."
        )
    if operators and phase in ("convert", "build"):
        return f"{exclusion(operators)} {_REDUCE}"
    if phase in ("export", "dynamo"):
        return (
            "Check that the model runs in plain PyTorch with these inputs. If it does, rewrite "
            "this line, or compile only the modules around it. `trt-otel reduce` can help once "
            "tracing gives a graph."
        )
    if not has_graph:
        return (
            "Check the arguments of the compile call against the message. `trt-otel reduce` can "
            "help with a failure that comes later, in the graph."
        )
    return _REDUCE


def exclusion(operators: Sequence[str]) -> str:
    """The exact setting that leaves these operators to PyTorch."""
    entries = ", ".join(f'"{operator}"' for operator in operators)
    return f"`torch_executed_ops={{{entries}}}` gets round it, by leaving the operator to PyTorch."
