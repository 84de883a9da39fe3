"""Finds each step after which the answer is another, and the line or the engine at fault."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch

from trt_otel.analysis.graph import GraphFacts, operator_name
from trt_otel.analysis.hazards.changes import Change, listed, place_of
from trt_otel.analysis.hazards.watch import DECOMPOSITION
from trt_otel.analysis.hazards.writes import Slot
from trt_otel.control.verify import blame
from trt_otel.control.verify.program import NotComparedError, Program
from trt_otel.control.verify.running import Key, Outcome, Output, Run
from trt_otel.control.verify.tolerance import Gap, Judge
from trt_otel.records import hazards


@dataclass
class Stage:
    step: str  # The one that made it.
    program: Program
    engines: Sequence[Program] = ()  # Those that run. The rest run as the graphs that they were.


@dataclass
class Inquiry:
    judge: Judge
    names: Mapping[Slot, str]
    facts: GraphFacts

    def changes(
        self,
        stages: Sequence[Stage],
        wrong: Mapping[Key, Gap],
        actual: Outcome,
        known: Sequence[Change],
    ) -> Iterator[Change]:
        """Each stage is compared with the one before, so that a known cause hides no other."""
        judge = self.judge
        before, earlier, is_explained = judge.reference, judge.expected, False
        for stage in stages:
            try:
                run = Run(judge.tensors, engines=stage.engines)
                outcome = actual if stage is stages[-1] else run.outcome(stage.program)
            except NotComparedError:  # A later pass completes this one's work.
                continue
            if gaps := judge.differences(earlier, outcome, wrong):
                is_explained = True
                if gaps := _confirm([c for c in known if c.step == stage.step], gaps):
                    yield self._unknown_change(before, stage, gaps)
            before, earlier = stage.program, outcome
        if not is_explained:
            detail = f"{self._difference(wrong)}, though no single step shows that."
            yield Change(hazards.OUTPUTS_DIFFER, "", None, detail=detail, confirmed=True)

    def name(self, key: Key) -> str:
        if isinstance(key, Output):
            return f"output {key.position}"
        return f"`{self.names.get(key, key)}`"

    def _unknown_change(self, before: Program, stage: Stage, gaps: dict[Key, Gap]) -> Change:
        change = Change(hazards.OUTPUTS_DIFFER, stage.step, None, stage.step, confirmed=True)
        culprit, judge = f"`{stage.step}`", self.judge
        if stage.engines:
            engine = self.facts.layout.engines.get(stage.step) if self.facts.layout else None
            culprit = f"engine {engine.id} ({culprit})" if engine else f"the engine {culprit}"
            first = next(s.node for s in stage.engines[-1].steps if s.op.startswith("call_"))
            change.subject = hazards.ENGINE
            change.place = place_of(self.facts, first) | {"approximate": True}
        elif lost := blame.first_lost(
            before, stage.program, gaps, judge.tensors, judge.loosest_tolerance
        ):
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
        size = "in shape, or by a NaN or an infinity" if largest == torch.inf else ""
        names = listed(list(map(self.name, gaps))) + (" are" if len(gaps) > 1 else " is")
        return f"On the example inputs, {names} wrong {size or f'by up to {largest:.3g}'}"


def _confirm(known: Sequence[Change], gaps: dict[Key, Gap]) -> dict[Key, Gap]:
    """Returns what these changes leave unexplained. A dropped update explains only its tensor."""
    known = [change for change in known if change.shows_at_once]
    for change in known:
        change.confirmed = change.slot is None or change.slot in gaps
    if any(change.slot is None for change in known):
        return {}
    return {key: gap for key, gap in gaps.items() if all(key != change.slot for change in known)}
