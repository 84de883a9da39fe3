"""The frame that Dynamo is compiling, and why it is compiled again."""

import re
import weakref
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType
from typing import Any

import torch

from trt_otel.analysis import privacy, source, untraced
from trt_otel.hooks.draft import Draft
from trt_otel.hooks.dynamo import calls
from trt_otel.hooks.dynamo.memory import memory
from trt_otel.hooks.hook import fit
from trt_otel.records import Compilation, Dynamo
from trt_otel.runtime import naming, stack
from trt_otel.runtime.text import function_name

SITE_HOOKS = ("dynamo_frame", "dynamo_errors", "graph_break", "gave_up", "first_call")
_PLAIN = (str, bytes, int, float, bool)
_MOST_NAMED = 5


@dataclass
class Frame:
    """One call of a function, which Dynamo turns into at most one graph and one break."""

    code: CodeType
    variables: dict[str, Any]
    compiler: Any  # The backend, in Dynamo's wrappers.
    compile_id: Any = None
    one_graph: bool = False
    start_ns: int = 0
    draft: Draft | None = None
    recompile_reason: str = ""
    changed_arguments: list[str] = field(default_factory=list)
    graphs: int = 0
    records: list[Compilation] = field(default_factory=list)  # Of those that have ended.
    last_break: untraced.Break | None = None
    inlined_depth: int = 0  # Of the function whose tracer handled that break.
    resumed: bool = True

    @cached_property
    def backend(self) -> Any:
        return calls.backend_of(self.compiler)

    @cached_property
    def call(self) -> calls.ModelCall:
        return calls.current(self.backend)

    @property
    def is_wrapper(self) -> bool:
        """Dynamo compiles one of torch's own modules through a wrapper inside torch."""
        return stack.is_framework(self.code.co_filename)

    @property
    def own_code(self) -> CodeType:
        return calls.undecorated(self.code, self.variables)

    @property
    def location(self) -> stack.Location:
        code = self.own_code
        return stack.caller() if self.is_wrapper else (code.co_filename, code.co_firstlineno)

    @property
    def class_name(self) -> str:
        """After a graph break the frame is a child's, so the call's model comes first."""
        owner = self.variables.get("self")
        own = source.class_name(owner) if isinstance(owner, torch.nn.Module) else self.code.co_name
        return self.call.model_name or function_name(own)

    @property
    def name_and_version(self) -> tuple[str, str | None]:
        name, version = naming.chosen_model()
        return name or self.class_name, version

    def new_draft(self) -> Draft:
        draft = Draft("torch_compile", self.location, self.class_name)
        draft.call_id = self.call.id
        return draft

    def record(self) -> Dynamo:
        return Dynamo(
            compile_id=str(self.compile_id),
            recompilation=bool(self.recompile_reason),
            recompile_reason=self.recompile_reason,
            call_id=self.call.id,
            sites_watched=not unfit_hooks(),
            unfit_hooks=unfit_hooks(),
            ends_in_a_break=self.last_break is not None,
        )

    def note_arguments(self) -> None:
        """Only their hashes are kept, and only in memory."""
        variables = self.variables.items()
        now = {k: hash(v) for k, v in variables if type(v) in _PLAIN and not k.startswith("__")}
        before = memory.arguments.get(id(self.code), {})
        self.changed_arguments = [name for name in now if before.get(name, now[name]) != now[name]]
        memory.arguments[id(self.code)] = now

    def count_a_build(self) -> int:
        """Another module, or another model, has to build the same function for itself."""
        if id(self.code) not in memory.builds or not self.compile_id.frame_compile_id:
            memory.builds[id(self.code)] = []
        modules = [each for each in self.variables.values() if isinstance(each, torch.nn.Module)]
        builds = memory.builds[id(self.code)]
        builds.append((self.name_and_version, list(map(weakref.ref, modules))))
        return sum(
            name == self.name_and_version and [id(ref()) for ref in refs] == list(map(id, modules))
            for name, refs in builds
        )

    def why_recompiled(self, failed_guard: str) -> str:
        """Dynamo stops at the first guard that fails, so mending that one alone may not help."""
        guard = privacy.of_a_guard(failed_guard, self.code.co_consts)
        named = re.findall(r"\w+", guard.partition(" == ")[0])
        others = [name for name in self.changed_arguments if name not in named][:_MOST_NAMED]
        described = ", ".join(
            f"{name} ({privacy.of_a_value(self.variables[name])})" for name in others
        )
        return f"{guard}; also changed since the last compile: {described}" if others else guard


def unfit_hooks() -> tuple[str, ...]:
    """Those without which a part of a model may go unseen."""
    return tuple(name for name in SITE_HOOKS if name in fit.unfit)


compiling: ContextVar[Frame | None] = ContextVar("trt_otel_frame", default=None)
