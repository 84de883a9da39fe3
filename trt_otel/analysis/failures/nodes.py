"""Finds the node that the compiler was working on when it failed."""

import dis
import linecache
import re
from collections.abc import Iterator
from itertools import pairwise
from types import FrameType
from typing import NamedTuple

import torch
from torch.fx import Node

from trt_otel.analysis.failures.wreck import Stack, Wreck

# The converters name each layer "[KIND]-[operator]-[module/node, and a suffix]".
_LAYER = re.compile(r"\[\w+\]-\[[\w.]+\]-\[((?:[^\[\]]|\[[^\[\]]*\])*)\]")
# What a converter raises when TensorRT can give no shape, often for an earlier layer's fault.
_BROKEN_INPUT = re.compile(r"__len__\(\) should return >= 0|Could not get tensor shape")


class Suspect(NamedTuple):
    """A node that may be at fault."""

    node: Node
    certain: bool = True


def suspects(wreck: Wreck) -> Iterator[Suspect]:
    """The likeliest first."""
    yield from _named_by_tensorrt(wreck)
    certain = not any(_BROKEN_INPUT.search(str(error)) for error in wreck.errors)
    for stack in wreck.stacks:
        for search in (_being_run, _passed_as_arguments, _being_looped_over):
            yield from (Suspect(node, certain) for node in search(stack))


def _named_by_tensorrt(wreck: Wreck) -> Iterator[Suspect]:
    """TensorRT checks a layer only when its shape is asked for, often by the next converter."""
    names = _LAYER.findall("\n".join(wreck.tensorrt_errors))
    for interpreter in wreck.variables("self", torch.fx.Interpreter)[:1] if names else ():
        ending = names[0].rpartition("/")[2]
        fitting = [n for n in interpreter.graph.nodes if f"{ending}_".startswith(f"{n.name}_")]
        if fitting:
            fused = "ForeignNode" in wreck.tensorrt_errors[0]  # It names the ends of a stretch.
            yield Suspect(max(fitting, key=lambda node: len(node.name)), not fused)


def _being_run(stack: Stack) -> Iterator[Node]:
    """By an interpreter, or as the line of a graph's generated code that assigns to its name."""
    for frame, line in reversed(stack):
        code, owner = frame.f_code, frame.f_locals.get("self")
        if code is torch.fx.Interpreter.run.__code__ and "node" in frame.f_locals:
            yield frame.f_locals["node"]
        elif code.co_name == "forward" and isinstance(owner, torch.fx.GraphModule):
            text = linecache.getline(code.co_filename, line, frame.f_globals)
            name = re.split(r"\W", text.strip())[0]
            yield from (node for node in owner.graph.nodes if node.name == name)


def _passed_as_arguments(stack: Stack) -> Iterator[Node]:
    """Outermost first: a helper further in may have been given one of the node's inputs."""
    for frame, _ in stack:
        for name in frame.f_code.co_varnames[: frame.f_code.co_argcount]:
            if isinstance(node := frame.f_locals.get(name), Node):
                yield node


def _being_looped_over(stack: Stack) -> Iterator[Node]:
    for frame, _ in reversed(stack):
        if any(isinstance(value, Node) for value in frame.f_locals.values()):
            values = map(frame.f_locals.get, _variables_of_running_loops(frame))
            yield from (value for value in values if isinstance(value, Node))


def _variables_of_running_loops(frame: FrameType) -> Iterator[str]:
    """A loop that has ended leaves its last node behind, which has nothing to do with the error."""
    for loop, store in pairwise(dis.get_instructions(frame.f_code)):
        if loop.opname == "FOR_ITER" and loop.offset < frame.f_lasti < loop.argval:
            yield store.argval[0] if isinstance(store.argval, tuple) else store.argval
