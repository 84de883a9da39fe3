"""The few frames of a traced Python stack that say where an operator was called from."""

import re
import sys
from typing import NamedTuple

from trt_otel.runtime.text import function_name

USER = "user"  # A function of the model or of the program round it.
DYNAMO = "dynamo"  # The way into `torch.compile`d code.
REGION = "region"  # The next frame is one that Dynamo compiled.
GRAPH = "graph"  # The code of an FX graph.
ENGINE = "engine"  # A module that runs one engine, with either runtime or in no-GPU mode.

_FUNCTION = re.compile(r"(.+)\((\d{1,9})\): (.+)")
_ENGINE_MODULE = re.compile(r"nn\.Module: (Python)?TorchTensorRTModule_\d+")
_ENGINE_FILE = re.compile(r"(.*/)?(_(Python)?TorchTensorRTModule|trt_otel/nogpu/modules)\.py")
_FRAMEWORK = re.compile(
    r"(.*-packages/)?torch(_tensorrt)?/|(.*/)?trt_otel/(profiling|nogpu|hooks)/|<frozen "
    r"|.*/lib/python[\d.]+/(?!.*-packages/)"
)
_DISABLED = "_fn"  # The wrapper of `torch.compiler.disable`, which an eager model runs too.


class TracedFrame(NamedTuple):
    """A trace gives a function's first line, and not the line that was running."""

    kind: str
    function: str = ""
    file: str = ""
    line: int = 0
    resumed: bool = False  # It is the rest of the function, after a graph break at `line`.

    def is_in(self, file: str) -> bool:
        """The profiler cuts the folders of `sys.path` off the front of a path."""
        mine, theirs = "/" + self.file, "/" + file.replace("\\", "/")
        return bool(self.file and file) and (mine.endswith(theirs) or theirs.endswith(mine))


Stack = tuple[TracedFrame, ...]  # Outermost first.


def parse(name: str) -> TracedFrame | None:
    """The frame that a `python_function` event names, or None for one that tells nothing."""
    if _ENGINE_MODULE.fullmatch(name):
        return TracedFrame(ENGINE)
    if not (match := _FUNCTION.fullmatch(name)):
        return None
    file, line, function = match[1].replace("\\", "/"), int(match[2]), match[3]
    if file.startswith("<eval_with_key>"):
        return TracedFrame(GRAPH)
    if function in ("forward", "_forward") and _ENGINE_FILE.fullmatch(file):
        return TracedFrame(ENGINE)
    if file.endswith("torch/_dynamo/eval_frame.py"):
        return TracedFrame(DYNAMO, function)
    if _FRAMEWORK.match(file) or file.removesuffix(".py") in sys.stdlib_module_names:
        return None
    written = function_name(function)
    return TracedFrame(USER, written, file, line, resumed=written != function)


def in_a_graph(stack: Stack) -> bool:
    """Whether the innermost code is a graph's."""
    return next((f.kind for f in reversed(stack) if f.kind in (USER, GRAPH)), None) == GRAPH


def is_compiled(stack: Stack) -> bool:
    """Whether it is inside a graph or `torch.compile`, even where Dynamo then compiled nothing."""
    return any(
        frame.kind in (GRAPH, REGION) or (frame.kind == DYNAMO and frame.function != _DISABLED)
        for frame in stack
    )


def function_of(stack: Stack) -> TracedFrame | None:
    """The function that Dynamo was compiling when it left this work, or else the innermost."""
    kinds = [frame.kind for frame in stack]
    if REGION in kinds:
        inside = stack[len(kinds) - kinds[::-1].index(REGION) :]
    else:
        inside = stack[kinds.index(DYNAMO) :] if DYNAMO in kinds else ()
    return next((frame for frame in (*inside, *reversed(stack)) if frame.kind == USER), None)
