"""Shows each step of a compile to the search for hazards, and to the comparison if there is one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from trt_otel.analysis.graph import GraphFacts
from trt_otel.analysis.hazards import changes, masks, writes
from trt_otel.analysis.hazards.watch import Subject, Watch
from trt_otel.control.verify import examples
from trt_otel.control.verify.program import NotComparedError
from trt_otel.control.verify.running import real_tensors
from trt_otel.control.verify.verifier import Verifier
from trt_otel.hooks import aot_autograd
from trt_otel.hooks.hook import fit
from trt_otel.records import Hazard, Verification, hazards
from trt_otel.runtime import guards
from trt_otel.runtime.phase_timeline import PhaseTimeline
from trt_otel.settings import variables
from trt_otel.settings.environment import SettingError

# Without any of these, a pass could change a graph unseen.
_HOOKS = frozenset({"dynamo_compile", "pre_lowering", "post_lowering", "passes"})


class Answers:
    """The three public fields go into the record."""

    def __init__(self, facts: GraphFacts, timeline: PhaseTimeline) -> None:
        self.hazards: tuple[Hazard, ...] = ()
        self.watched: bool | None = None
        self.verification: Verification | None = None
        self._facts, self._timeline = facts, timeline
        self._watch: Watch | None = None
        self._verifier: Verifier | None = None
        self._subject: Any = None  # The whole graph, as the last step left it.
        self._masks: dict[Any, masks.Mask] = {}
        self._has_missed_a_step = False

    def begin_program(self, program: Any, args: Any, kwargs: Any, *, is_users: bool) -> None:
        """For an exported program, with the inputs that the compile call was given."""
        self._begin(program, slice(None))
        self._verify(
            program, lambda: examples.of_a_program(program, args, kwargs, is_users=is_users)
        )

    def begin_graph(self, module: Any, inputs: Any) -> None:
        """For the graph that the backend of `torch.compile` was given."""
        self.watched = False
        with self._watching():
            aot = aot_autograd.behind(module, self._facts.settings)
            self._begin(module, aot.users_outputs if aot else slice(None))
            self.note_masks(module)
            original, given = (aot.graph, aot.inputs) if aot else (module, inputs)
            self._verify(original, lambda: examples.of_a_call(given))
            if aot and self._verifier:
                with self._comparing():
                    self._verifier.after_aot_autograd(module, aot.write_backs)

    def note_masks(self, module: Any) -> None:
        """Comes before the first of a row of steps, since tracing makes new nodes."""
        with self._watching():
            found = masks.of(module) if self._watch else {}
            self._masks = found if any(mask.node for mask in found.values()) else {}

    def after(self, step: str, given: Any, made: Any) -> None:
        """`given` is what the step was called with, which may be a branch of the whole graph."""
        if not self._watch or not (self._masks or self._verifier or self._watch.has_questions):
            return
        with self._watching():
            if self._masks:
                self._masks = self._watch.masks_after(step, self._masks, given, made)
            if given is writes.module_of(self._subject):
                self._note(step, self._subject if made is given else made)

    def after_unnamed_passes(self) -> None:
        """For whatever the backend has done to Dynamo's graph in place, with no hook on it."""
        self.after("_pretraced_backend", self._subject, self._subject)

    def after_tracing(self, step: str, made: Subject) -> None:
        """For a step that gives the whole graph back, perhaps with none of its old nodes."""
        if self._watch:
            with self._watching():
                self._note(step, made)

    def before_engine(self, name: str, source: Any) -> None:
        if self._verifier:
            with self._comparing():
                self._verifier.engine(name, source)

    def after_engine(self, name: str, source: Any, converted: Any) -> None:
        if self._watch:
            with self._watching():
                self._watch.engine(name, source, converted)

    def end(self, result: Any, frontend: str) -> None:
        """`result` is what the caller gets."""
        is_whole = _HOOKS.isdisjoint(fit.unfit) and not self._has_missed_a_step
        if not self._watch:
            self.watched = self.watched if is_whole else False
            return
        with self._watching():
            found = self._watch.found_in(result)
            if self._verifier:
                with self._comparing(phase=True):
                    self.verification = self._verifier.conclude(result, found)
            self.hazards = changes.as_hazards(found, self._facts, frontend)
            self.watched = is_whole
        self._watch = self._verifier = self._subject = None

    def abandon(self, *, runs_eagerly: bool) -> None:
        """The compile has raised, so none of its changes reaches the caller."""
        self.hazards, self.verification = (), None
        self.watched = True if runs_eagerly else None

    def miss(self, hook: str) -> None:
        """That hook has had a fault."""
        self._has_missed_a_step |= hook in _HOOKS

    def _note(self, step: str, subject: Subject) -> None:
        assert self._watch is not None
        self._subject = subject
        self._watch.after(step, subject)
        if self._verifier:
            with self._comparing():
                self._verifier.after(step, subject)

    def _begin(self, subject: Subject, users_outputs: slice) -> None:
        self.watched, self._subject = False, subject  # Until the end has been seen.
        with self._watching():
            self._watch = Watch(subject, self._facts, users_outputs)

    def _is_asked_to_verify(self) -> bool:
        try:
            return variables.verify()
        except SettingError as error:
            self.verification = Verification(result=hazards.NOT_COMPARED, detail=f"{error}.")
            return False

    def _verify(self, subject: Subject, inputs: Callable[[], list[Any]]) -> None:
        if self._is_asked_to_verify():
            with self._comparing(phase=True):
                self._verifier = Verifier(subject, inputs(), self._facts)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._has_missed_a_step = True
            guards.report_fault("hazards", error)

    @contextmanager
    def _comparing(self, *, phase: bool = False) -> Iterator[None]:
        opened = self._timeline.open("verify") if phase else None
        try:
            with real_tensors():
                yield
        except Exception as error:
            why = str(error)
            if not isinstance(error, NotComparedError | SettingError):
                guards.report_fault("verify", error)
                why = "The comparison had a fault, which was logged."
            self._verifier = None
            self.verification = Verification(result=hazards.NOT_COMPARED, detail=why)
        finally:
            if opened:
                self._timeline.close(opened)
