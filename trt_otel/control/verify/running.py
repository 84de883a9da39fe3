"""Runs a program on copies of its tensors, and leaves the process as it was."""

import copy
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
from torch._dispatch.python import no_python_dispatcher
from torch.fx import Node
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from trt_otel.analysis.hazards import writes
from trt_otel.analysis.hazards.writes import Slot
from trt_otel.control.verify.program import NotComparedError, Program, Step
from trt_otel.runtime import guards

_ONLY_CALL = frozenset({"cond", "wrap", "wrap_with_autocast", "wrap_with_set_grad_enabled"})


class Output(NamedTuple):
    position: int


Key = Output | Slot
Outcome = dict[Key, Any]  # Every output, and the tensors that the call has changed.


@contextmanager
def real_tensors() -> Iterator[None]:
    """Inside `torch.compile`, operators would otherwise be traced and not run."""
    with (
        _disable_current_modes(),
        no_python_dispatcher(),
        torch.inference_mode(False),
        torch.no_grad(),
    ):
        yield


class Run:
    """One call. `tensors` has every input and all state, and `engines` those that may run."""

    def __init__(
        self, tensors: Mapping[Slot, Any], *, engines: Container[Program] = (), seed: int = 0
    ) -> None:
        self.seed = seed
        self.drew_random_numbers = False
        self._tensors, self._engines = tensors, engines
        self._memo: dict[Any, Any] = {}  # With it, tensors that share memory still do as copies.
        self._copies: list[tuple[Slot, Any, Any]] = []

    def outcome(self, program: Program, called: str = "A graph") -> Outcome:
        """Raises `NotComparedError` if the program cannot run, or must not."""
        program.require_no_effects()
        try:
            with self._own_random_numbers():
                given = (self._argument(program, *each) for each in program.examples.items())
                results = tree_leaves(self._call(program, *given))
        except Exception as error:
            guards.raise_if_from_a_signal_handler(error)
            # Its message may quote the user's data.
            why = f"{called} raised {type(error).__name__} on the example inputs."
            raise NotComparedError(why) from error
        shown = [value for index, value in enumerate(results) if index not in program.hidden]
        shown = tree_map_only(torch.Tensor, torch.clone, shown)  # An engine may reuse its memory.
        found: Outcome = {Output(index): value for index, value in enumerate(shown)}
        return found | {slot: new for slot, old, new in self._copies if not _is_same(old, new)}

    def evaluate(self, step: Step, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Runs one operator."""
        if step.op == "call_method":
            return getattr(args[0], step.target)(*args[1:], **kwargs)
        return step.target(*args, **kwargs)

    @contextmanager
    def _own_random_numbers(self) -> Iterator[None]:
        generators = [torch.default_generator]
        if torch.cuda.is_initialized():
            generators += torch.cuda.default_generators
        users = [generator.get_state() for generator in generators]
        try:
            seeded = [generator.manual_seed(self.seed).get_state() for generator in generators]
            yield
            now = [generator.get_state() for generator in generators]
            self.drew_random_numbers = not all(map(torch.equal, seeded, now))
        finally:
            for generator, state in zip(generators, users, strict=True):
                generator.set_state(state)

    def _argument(self, program: Program, node: Node, example: Any) -> Any:
        if node not in program.slots:
            return example.node.hint if isinstance(example, torch.types.py_sym_types) else example
        slot = program.slots[node]
        original = program.held[node] if node in program.held else self._tensors[slot]
        tensor = self._copy(slot, original)
        if tensor.is_complex() and not example.is_complex():
            # Lowering takes it as pairs of real numbers. Only the last step adds the conversion.
            readers = (step.target for step in program.steps if node in writes.nodes_in(step.args))
            if torch.ops.aten.view_as_real.default not in readers:
                return torch.view_as_real(tensor)
        return tensor

    def _copy(self, slot: Slot, tensor: Any) -> Any:
        if id(tensor) not in self._memo:
            self._copies.append((slot, tensor, copy.deepcopy(tensor, self._memo)))
        return self._memo[id(tensor)]

    def _call(self, program: Program, *inputs: Any) -> Any:
        if program in self._engines:
            return program.engine(*inputs)
        values = dict(zip(program.examples, inputs, strict=True))
        last_reads = {n: s.node for s in program.steps for n in writes.nodes_in((s.args, s.kwargs))}
        needed = {*program.write_backs, *program.write_backs.values()}
        for index, step in enumerate(program.steps[:-1]):
            try:
                if step.op != "placeholder":
                    values[step.node] = self._value(program, step, values)
            except BaseException:
                self._leave_blocks(program.steps[index + 1 : -1], values)
                raise
            for node in set(writes.nodes_in((step.args, step.kwargs))) - needed:
                if last_reads[node] is step.node:
                    del values[node]
        new_values = {target: values[new].clone() for target, new in program.write_backs.items()}
        for target, value in new_values.items():
            values[target].copy_(value)
        return torch.fx.node.map_arg(program.steps[-1].args[0], values.__getitem__)

    def _leave_blocks(self, rest: Sequence[Step], values: dict[Node, Any]) -> None:
        """Dynamo's graph enters and leaves a `with` block by nodes, which take no tensor."""
        for step in rest:
            with guards.ignoring(Exception):
                args, kwargs = torch.fx.node.map_arg((step.args, step.kwargs), values.__getitem__)
                if step.op == "call_function" and not tensors_in((args, kwargs)):
                    values[step.node] = step.target(*args, **kwargs)

    def _value(self, program: Program, step: Step, values: dict[Node, Any]) -> Any:
        args, kwargs = torch.fx.node.map_arg((step.args, step.kwargs), values.__getitem__)
        held = program.held.get(step.node)
        if step.op == "call_module":
            assert isinstance(held, Program)
            return self._call(held, *args)
        if step.op != "get_attr":
            return self.evaluate(step, args, kwargs)
        if isinstance(held, Program):
            # The others ask their subgraph for more than a call, and no pass changes theirs.
            users = (getattr(user.target, "__name__", "") for user in step.node.users)
            return partial(self._call, held) if _ONLY_CALL.issuperset(users) else held.module
        return self._copy(program.slot_of(step.node), held) if torch.is_tensor(held) else held


def tensors_in(value: Any) -> list[Any]:
    leaves = tree_leaves(value)
    return [each for each in leaves if torch.is_tensor(each) and each.layout == torch.strided]


def _is_same(old: Any, new: Any) -> bool:
    if old.layout != torch.strided or old.shape != new.shape:
        return False
    return bool(torch.equal(old, new) or ((old == new) | (old != old) & (new != new)).all())
