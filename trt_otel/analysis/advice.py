"""Says in the user's terms why a node stays in PyTorch, and what to write instead."""

from typing import NamedTuple

from trt_otel.analysis.graph import Op, Refusal


class Advice(NamedTuple):
    call: str = ""
    explanation: str = ""
    remedy: str = ""


def advise(op: Op, refusal: Refusal, file: str) -> Advice:
    """`op` is the first node of its operator and reason, and `file` holds its line."""
    return Advice(remedy=refusal.remedy)
