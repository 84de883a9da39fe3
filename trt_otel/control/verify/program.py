"""A graph as it was at one moment. Passes change a graph in place, so it is noted after each."""

from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

import torch
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from trt_otel.analysis.graph import operator_name
from trt_otel.analysis.hazards import writes

# Whatever else a graph calls may count its calls, write a file or wait for another process.
_NAMESPACES = ("aten", "prims", "quantized", "quantized_decomposed", "torchvision", "tensorrt")
_PACKAGES = ("torch", "torch_tensorrt", "torchvision", "einops", "_operator", "builtins", "math")
_WITH_EFFECTS = ("torch.distributed", "torch._dynamo.external_utils")


class NotComparedError(Exception):
    """The message says why, in a sentence."""


class Step(NamedTuple):
    node: Node
    op: str
    target: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Program:
    """`keep` gives the tensor to hold in place of one that may change later."""

    def __init__(
        self,
        subject: GraphModule | ExportedProgram,
        keep: Callable[[Any], Any],
        engines: Mapping[str, "Program"] = {},
    ) -> None:
        module = self.module = writes.module_of(subject)
        self.steps = [
            Step(node, node.op, node.target, node.args, node.kwargs)
            for node in module.graph.nodes
            if node.target != "_guards_fn"  # Export's checks of the inputs' sizes.
        ]
        self.slots = writes.slots(subject)
        self.examples = {
            step.node: writes.example_of(step.node)
            for step in self.steps
            if step.op == "placeholder"
        }
        self.held: dict[Node, Any] = {}  # Weights, subgraphs and other attributes.
        self.write_backs: dict[Node, Node] = {}  # By placeholder, its value after the call.
        self.hidden: set[int] = set()  # The outputs that are only there to be written back.
        self.engine: Any = None  # What was built from it, if that can run.
        for node, value in _attributes(subject, self.steps):
            if node.op == "call_module" and node.target in engines:
                value = engines[node.target]
            elif isinstance(value, GraphModule):
                value = Program(value, keep)
            self.held[node] = keep(value) if isinstance(value, torch.Tensor) else value
        if isinstance(subject, ExportedProgram):
            self.write_back(writes.returned_updates(subject))

    def write_back(self, outputs: Mapping[int, writes.Slot]) -> None:
        """Takes the outputs at these positions for the new values of those slots."""
        placeholders = {slot: node for node, slot in self.slots.items()}
        self.hidden = set(outputs)
        for index, slot in outputs.items():
            self.write_backs[placeholders[slot]] = self.steps[-1].args[0][index]

    def slot_of(self, node: Node) -> writes.Slot:
        return self.slots[node] if node in self.slots else writes.slot_of_attribute(node)

    def walk(self) -> Iterator["Program"]:
        """This one, and every one inside it."""
        yield self
        for value in self.held.values():
            if isinstance(value, Program):
                yield from value.walk()

    def is_like(self, other: "Program") -> bool:
        """Whether it must give the same answer."""
        return self.steps == other.steps and all(
            ours.is_like(theirs) if isinstance(ours, Program) else ours is theirs
            for ours, theirs in zip(self.held.values(), other.held.values(), strict=True)
        )

    def require_no_effects(self) -> None:
        for program in self.walk():
            for step in program.steps:
                if step.op.startswith("call_") and not program._is_harmless(step):
                    raise NotComparedError(
                        f"It calls `{operator_name(step.target, step.args)}`, which is not part of "
                        "PyTorch and might have effects that cannot be undone."
                    )

    def _is_harmless(self, step: Step) -> bool:
        target = step.target
        if step.op != "call_function":
            return step.op == "call_method" or isinstance(self.held[step.node], Program)
        if isinstance(target, torch._ops.HigherOrderOperator):  # The rest wrap a custom operator.
            return any(isinstance(self.held.get(n), Program) for n in writes.nodes_in(step.args))
        if isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            namespace, name, *_ = str(target).split(".")
            return namespace in _NAMESPACES and name != "_print"
        owner = getattr(target, "__objclass__", target)
        home = str(getattr(owner, "__module__", ""))
        return home.partition(".")[0] in _PACKAGES and not home.startswith(_WITH_EFFECTS)


def _attributes(
    subject: GraphModule | ExportedProgram, steps: list[Step]
) -> Iterator[tuple[Node, Any]]:
    module = writes.module_of(subject)
    state = {}
    if isinstance(subject, ExportedProgram):
        stored = {**subject.state_dict, **subject.constants}
        specs = subject.graph_signature.input_specs
        state = {spec.arg.name: stored[spec.target] for spec in specs if spec.target}
    for node, op, target, _, _ in steps:
        if op in ("get_attr", "call_module"):
            yield node, attrgetter(target)(module)
        elif op == "placeholder" and node.name in state:
            yield node, state[node.name]
