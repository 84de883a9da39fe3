"""Keeps the stand-ins out of what `torch.compile` sees."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

_Function = TypeVar("_Function", bound=Callable[..., Any])


def by_dynamo(function: _Function) -> _Function:
    """After a graph break Dynamo compiles every Python call, and what this replaces was C++."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function
