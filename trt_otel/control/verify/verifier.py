"""Keeps a graph's stages while it is compiled, compares the ends, and finds the step at fault."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule

from trt_otel.analysis.graph import GraphFacts, bytes_of, operator_name
from trt_otel.analysis.hazards import changes, writes
from trt_otel.analysis.hazards.changes import Change
from trt_otel.analysis.hazards.watch import DECOMPOSITION, Subject, names_of
from trt_otel.analysis.hazards.writes import Slot
from trt_otel.control.verify import blame, tolerance
from trt_otel.control.verify.examples import Shape
from trt_otel.control.verify.program import NotComparedError, Program
from trt_otel.control.verify.running import Key, Outcome, Output, Run
from trt_otel.control.verify.tolerance import Gap, Judge
from trt_otel.records import Verification, hazards
from trt_otel.settings import variables


@dataclass
class _Stage:
    step: str  # The one that made it.
    program: Program
    engines: Sequence[Program] = ()  # Those that run. The rest run as the graphs that they were.


class Verifier:
    """`inputs` has a tensor or a `Shape` for each input. Its methods raise `NotComparedError`."""

    def __init__(self, subject: Subject, inputs: Sequence[Any], facts: GraphFacts) -> None:
        self._facts, self._names = facts, names_of(subject)
        self._stages: list[_Stage] = []
        self._engines: dict[str, Program] = {}
        # The lowered graphs' outputs that torch itself copies into inputs, after each call.
        self.write_backs: Mapping[int, Slot] = {}
        live = Program(subject, lambda tensor: tensor)
        live.require_no_effects()
        weights = [v for each in live.walk() for v in each.held.values() if torch.is_tensor(v)]
        real = [each for each in (*weights, *inputs) if torch.is_tensor(each)]
        _require_copyable(real, live)
        memo: dict[Any, Any] = {}  # A pass or a callback may change the user's own.
        self._kept = {_identity(t): (t, copy.deepcopy(t.detach(), memo)) for t in real}
        self._reference = Program(subject, self._keep)
        self._inputs = [self._keep(each) if torch.is_tensor(each) else each for each in inputs]

    def after(self, step: str, subject: Subject) -> None:
        program = Program(subject, self._keep)
        if not program.is_like(self._stages[-1].program if self._stages else self._reference):
            self._stages.append(_Stage(step, program))

    def engine(self, name: str, source: GraphModule) -> None:
        """Conversion is about to take this subgraph apart."""
        self._engines[name] = program = Program(source, self._keep)
        program.write_backs = writes.cache_writes(source, self._facts.settings)

    def conclude(self, result: Any, known: list[Change], *, gave_up: bool) -> Verification:
        """Confirms those of the `known` changes that show, and adds what they do not explain."""
        stages = [s for s in self._stages if not gave_up or s.program.graph is result.graph]
        stages += self._last_stages(result)
        for stage in stages if self.write_backs else ():
            stage.program.write_back(self.write_backs)
        last = stages[-1]
        ran_engines = bool(last.engines) and not self._facts.no_gpu
        judge = self._judge(last.program, ran_engines)
        run = Run(judge.tensors, engines=last.engines)
        actual = run.outcome(last.program, "The compiled module, unlike the original graph,")
        if wrong := judge.verdict(actual):
            known += list(self._explain(stages, judge, list(wrong), actual, known))
        unsure: dict[str, list[str]] = {}
        for key, why in judge.unsure.items():
            unsure.setdefault(why, []).append(self._name(key))
        return Verification(
            result=hazards.DIFFERS if wrong else hazards.NOT_COMPARED if unsure else hazards.SAME,
            detail=" ".join(f"The value of {changes.listed(v)} {k}." for k, v in unsure.items()),
            ran_engines=ran_engines,
        )

    def _keep(self, tensor: Any) -> Any:
        return self._kept.setdefault(_identity(tensor), (tensor, tensor.detach()))[1]

    def _last_stages(self, result: Any) -> Iterator[_Stage]:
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
        yield _Stage("compile_module", whole)
        unusable = ("dryrun", "strip_engine_weights", "enable_cross_compile_for_windows")
        running: list[Program] = []
        for name, program in self._engines.items():
            if callable(built.get(name)) and not any(getattr(settings, s, False) for s in unusable):
                program.engine = built[name]
                running = [*running, program]
                yield _Stage(name, whole, running)

    def _judge(self, last: Program, ran_engines: bool) -> Judge:
        reference = self._reference
        state = {reference.slot_of(n): v for n, v in reference.held.items() if torch.is_tensor(v)}
        devices = {each.device.type for each in (*self._inputs, *state.values())}
        on_a_gpu = ran_engines or not devices <= {"cpu"}
        settings = self._facts.settings
        precision = tolerance.precision_of((reference, last), settings, on_a_gpu=on_a_gpu)

        def judge(cautious: bool) -> Judge:
            generator = torch.Generator().manual_seed(0)
            inputs: dict[Slot, Any] = {
                index: each.filled(generator, cautious=cautious) if type(each) is Shape else each
                for index, each in enumerate(self._inputs)
            }
            return Judge(reference, {**state, **inputs}, precision)

        if any(type(each) is Shape for each in self._inputs):
            with suppress(NotComparedError):
                if not (bold := judge(cautious=False)).has_nans():
                    return bold
        return judge(cautious=True)

    def _explain(
        self,
        stages: Sequence[_Stage],
        judge: Judge,
        wrong: list[Key],
        actual: Outcome,
        known: Sequence[Change],
    ) -> Iterator[Change]:
        """Each stage is compared with the one before, so that a known cause hides no other."""
        before, earlier, is_explained = self._reference, judge.expected, False
        for stage in stages:
            try:
                run = Run(judge.tensors, engines=stage.engines)
                outcome = actual if stage is stages[-1] else run.outcome(stage.program)
            except NotComparedError:  # A later pass completes this one's work.
                continue
            if gaps := judge.differences(earlier, outcome, wrong):
                is_explained = True
                if gaps := _confirm([c for c in known if c.step == stage.step], gaps):
                    yield self._unknown_change(before, stage, gaps, judge)
            before, earlier = stage.program, outcome
        if not is_explained:
            detail = f"{self._difference(judge.verdict(actual))}, though no single step shows it."
            yield Change(hazards.OUTPUTS_DIFFER, "", None, detail=detail, confirmed=True)

    def _unknown_change(
        self, before: Program, stage: _Stage, gaps: dict[Key, Gap], judge: Judge
    ) -> Change:
        change = Change(hazards.OUTPUTS_DIFFER, stage.step, None, stage.step, confirmed=True)
        culprit = f"`{stage.step}`"
        if stage.engines:
            engine = self._facts.layout.engines.get(stage.step) if self._facts.layout else None
            culprit = f"engine {engine.id} ({culprit})" if engine else f"the engine {culprit}"
            first = next(s.node for s in stage.engines[-1].steps if s.op.startswith("call_"))
            change.subject = hazards.ENGINE
            change.place = changes.place_of(self._facts, first) | {"approximate": True}
        elif lost := blame.first_lost(before, stage.program, gaps, judge.tensors, judge.tolerance):
            change.node = lost.node
            operator = operator_name(lost.target, lost.args).removeprefix("torch.ops.")
            if stage.step == DECOMPOSITION:
                culprit, change.subject = f"the decomposition of `{operator}`", operator
            else:
                culprit += f", which changes the result of `{operator}`"
        change.detail = f"{self._difference(gaps)}. The difference appears with {culprit}."
        return change

    def _difference(self, gaps: Mapping[Key, Gap]) -> str:
        largest = max(gap.absolute for gap in gaps.values())
        size = "in its shape, or by a NaN or an infinity" if largest == torch.inf else ""
        names = changes.listed(list(map(self._name, gaps)))
        return f"On the example inputs, {names} is wrong {size or f'by up to {largest:.3g}'}"

    def _name(self, key: Key) -> str:
        if isinstance(key, Output):
            return f"output {key.position}"
        return f"`{self._names.get(key, key)}`"


def _confirm(known: Sequence[Change], gaps: dict[Key, Gap]) -> dict[Key, Gap]:
    """Returns what these changes leave unexplained. A dropped update explains only its tensor."""
    for change in known:
        change.confirmed = change.slot is None or change.slot in gaps
    if any(change.slot is None for change in known):
        return {}
    return {key: gap for key, gap in gaps.items() if all(key != change.slot for change in known)}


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
