"""Keeps a graph's stages while it is compiled, and compares the last with the first."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.fx import GraphModule

from trt_otel.analysis.graph import GraphFacts, bytes_of
from trt_otel.analysis.hazards import changes, writes
from trt_otel.analysis.hazards.changes import Change
from trt_otel.analysis.hazards.watch import DECOMPOSITION, Subject, names_of
from trt_otel.analysis.hazards.writes import Slot
from trt_otel.control.verify import tolerance
from trt_otel.control.verify.examples import Shape
from trt_otel.control.verify.inquiry import Inquiry, Stage
from trt_otel.control.verify.program import NotComparedError, Program
from trt_otel.control.verify.running import Run
from trt_otel.control.verify.tolerance import Judge
from trt_otel.records import Verification, hazards
from trt_otel.settings import variables


class Verifier:
    """`inputs` has a tensor or a `Shape` for each input. Its methods raise `NotComparedError`."""

    def __init__(self, subject: Subject, inputs: Sequence[Any], facts: GraphFacts) -> None:
        self._facts, self._names = facts, names_of(subject)
        self._stages: list[Stage] = []
        self._engines: dict[str, Program] = {}
        self._write_backs: Mapping[int, Slot] = {}
        live = Program(subject, lambda tensor: tensor)
        live.require_no_effects()
        weights = [v for each in live.walk() for v in each.held.values() if torch.is_tensor(v)]
        real = [each for each in (*weights, *inputs) if torch.is_tensor(each)]
        _require_copyable(real, live)
        memo: dict[Any, Any] = {}  # A pass or a callback may change the user's own.
        self._kept = {_identity(t): (t, copy.deepcopy(t.detach(), memo)) for t in real}
        self._reference = Program(subject, self._keep)
        self._inputs = [self._keep(each) if torch.is_tensor(each) else each for each in inputs]

    def after_aot_autograd(self, module: GraphModule, write_backs: Mapping[int, Slot]) -> None:
        """From here on, `write_backs` has the outputs that torch itself copies into inputs."""
        if len(writes.slots(module)) != len(self._inputs):
            raise NotComparedError("Some inputs share memory, and torch has merged them.")
        self._write_backs = write_backs
        self.after(DECOMPOSITION, module)

    def after(self, step: str, subject: Subject) -> None:
        program = Program(subject, self._keep)
        if not program.is_like(self._stages[-1].program if self._stages else self._reference):
            self._stages.append(Stage(step, program))

    def engine(self, name: str, source: GraphModule) -> None:
        """Conversion is about to take this subgraph apart."""
        self._engines[name] = program = Program(source, self._keep)
        program.write_backs = writes.cache_writes(source, self._facts.settings)

    def conclude(self, result: Any, known: list[Change]) -> Verification:
        """Confirms those of the `known` changes that show, and adds what they do not explain."""
        gave_up = result is self._reference.module  # The backend then returns its own input.
        stages = [s for s in self._stages if not gave_up or s.program.module is result]
        stages += self._last_stages(result)
        for stage in stages if self._write_backs else ():
            stage.program.write_back(self._write_backs)
        last = stages[-1]
        ran_engines = bool(last.engines) and not self._facts.no_gpu
        judge = self._judge(last.program, ran_engines)
        run = Run(judge.tensors, engines=last.engines)
        actual = run.outcome(last.program, "The compiled module, unlike the original graph,")
        inquiry = Inquiry(judge, self._names, self._facts)
        if wrong := judge.verdict(actual):
            known += list(inquiry.changes(stages, wrong, actual, known))
        unsure: dict[str, list[str]] = {}
        for key, why in judge.unsure.items():
            unsure.setdefault(why, []).append(inquiry.name(key))
        return Verification(
            result=hazards.DIFFERS if wrong else hazards.NOT_COMPARED if unsure else hazards.SAME,
            detail=" ".join(f"The value of {changes.listed(v)} {k}." for k, v in unsure.items()),
            ran_engines=ran_engines,
        )

    def _keep(self, tensor: Any) -> Any:
        return self._kept.setdefault(_identity(tensor), (tensor, tensor.detach()))[1]

    def _last_stages(self, result: Any) -> Iterator[Stage]:
        """The partitioned graph, and then the same with one more real engine each time."""
        settings = self._facts.settings
        if isinstance(result, GraphModule):
            built = dict(result.named_children())
            for name, child in built.items():
                if "_run_on_acc" in name and isinstance(child, GraphModule):  # A dry run's.
                    self.engine(name, child)
            whole = Program(result, self._keep, self._engines)
        else:  # The whole graph is one engine, or its bytes.
            ((name, whole),) = self._engines.items()
            built = {name: result}
        yield Stage("compile_module", whole)
        unusable = ("dryrun", "strip_engine_weights", "enable_cross_compile_for_windows")
        running: list[Program] = []
        for name, program in self._engines.items():
            if callable(built.get(name)) and not any(getattr(settings, s, False) for s in unusable):
                program.engine = built[name]
                running = [*running, program]
                yield Stage(name, whole, running)

    def _judge(self, last: Program, ran_engines: bool) -> Judge:
        reference = self._reference
        state = {reference.slot_of(n): v for n, v in reference.held.items() if torch.is_tensor(v)}
        devices = {each.device.type for each in (*self._inputs, *state.values())}
        on_a_gpu = ran_engines or not devices <= {"cpu"}
        imposed = tolerance.imposed_type(reference, last, self._facts.settings, on_a_gpu=on_a_gpu)

        def judge(cautious: bool) -> Judge:
            generator = torch.Generator().manual_seed(0)
            inputs: dict[Slot, Any] = {
                index: each.filled(generator, cautious=cautious) if type(each) is Shape else each
                for index, each in enumerate(self._inputs)
            }
            return Judge(reference, {**state, **inputs}, imposed)

        if any(type(each) is Shape for each in self._inputs):
            with suppress(NotComparedError):
                if not (bold := judge(cautious=False)).has_nans():
                    return bold
        return judge(cautious=True)


def _identity(tensor: Any) -> object:
    """The same for as long as the values are."""
    if tensor.layout != torch.strided or type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return id(tensor)
    version = 0 if tensor.is_inference() else tensor._version
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype, tensor.is_conj(), version


def _require_copyable(tensors: Sequence[Any], program: Program) -> None:
    for tensor in tensors:
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.is_meta:
            kind = "meta tensor" if tensor.is_meta else f"`{type(tensor).__name__}`"
            raise NotComparedError(f"One of its tensors is a {kind}, which cannot be copied.")
    dense = (each.untyped_storage() for each in tensors if each.layout == torch.strided)
    held = sum({storage._cdata: storage.nbytes() for storage in dense}.values())
    size = held + max(bytes_of(step.node, {}) for step in program.steps if step.op != "output")
    if size > (limit := variables.most_verified_bytes()):
        raise NotComparedError(
            f"Its weights, inputs and largest value take {-(-size >> 20):,} MB, and "
            f"{variables.MAX_VERIFY_MB} allows {limit >> 20:,}."
        )
