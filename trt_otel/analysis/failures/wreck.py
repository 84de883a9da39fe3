"""What is known of a failed compile, and the ways to look through its exception."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from traceback import walk_tb
from types import FrameType
from typing import Any, NamedTuple

import torch

from trt_otel.analysis.graph import GraphFacts, Op, snapshot
from trt_otel.records import Fallback

Stack = Sequence[tuple[FrameType, int]]  # Each frame and its line, outermost first.


class ErrorSite(NamedTuple):
    """The innermost phase that an error passed through, and the operator being worked on."""

    error: BaseException
    phase: str
    operator: str = ""


class Diagnosis(NamedTuple):
    """What kind of failure it is, and what to do."""

    category: str
    cause: str
    remedy: str
    operators: tuple[str, ...] = ()


def causes(error: BaseException, unrelated: BaseException | None = None) -> Iterator[BaseException]:
    """The error, then each one that it wraps.

    `unrelated` is one that the caller was handling when the compile began, as in a retry.
    """
    seen = {id(unrelated)} - {id(error)}
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        yield cause
        cause = getattr(cause, "inner_exception", None) or cause.__cause__ or cause.__context__


@dataclass(kw_only=True)
class Wreck:
    """A failed compile. The frames of its tracebacks still hold the nodes that were in hand."""

    errors: Sequence[BaseException]  # The one that ended it, then its causes.
    site: ErrorSite
    graph: GraphFacts
    fallbacks: Sequence[Fallback] = ()
    tensorrt_errors: Sequence[str] = ()
    module_stacks: Mapping[str, Any] = field(default_factory=dict)  # By the node's name.
    # For each of export's notes of where it assumed something about a size, the stack then.
    guard_stacks: Sequence[tuple[Any, Stack]] = field(default=(), repr=False)

    @cached_property
    def stacks(self) -> list[Stack]:
        """The traceback of each error."""
        return [list(walk_tb(error.__traceback__)) for error in self.errors]

    def variables(self, name: str, kind: Any) -> list[Any]:
        """The tracebacks' local variables of this name and type, innermost first."""
        values = (f.f_locals.get(name) for stack in self.stacks for f, _ in reversed(stack))
        return [value for value in values if isinstance(value, kind)]

    @cached_property
    def ops(self) -> list[Op]:
        """The operators of each form of the graph that can still be reached, earliest first."""
        programs = self.variables("exported_program", torch.export.ExportedProgram)
        modules = [*programs[-1:], *self.variables("gm", torch.fx.GraphModule)[-1:]]
        from_frames = [op for module in modules for op in snapshot(module)]
        return [*self.graph.traced_ops, *from_frames, *(self.graph.ops or ())]


class LeftRunning(BaseException):
    """Never raised. It is the error of a daemon thread's compile, when the process exits."""
