"""Everything that the hooks learn during one compilation. It dies with the compilation."""

import sys
from collections import Counter
from contextvars import ContextVar
from typing import Any

from trt_otel.analysis.failures.wreck import ErrorSite, Stack, causes
from trt_otel.analysis.graph import GraphFacts
from trt_otel.control import forbidding
from trt_otel.hooks import releases
from trt_otel.hooks.answers import Answers
from trt_otel.hooks.hook import Call, Steps
from trt_otel.hooks.slowness import Slowness
from trt_otel.nogpu import mode
from trt_otel.records import Compilation, Dynamo, Progress, reasons
from trt_otel.runtime import naming
from trt_otel.runtime.phase_timeline import OpenPhase, PhaseTimeline

current: ContextVar["Draft | None"] = ContextVar("trt_otel_draft", default=None)


class Draft:
    """A compilation that is still running. `result` makes its record."""

    def __init__(self, frontend: str, location: tuple[str, int], class_name: str = "") -> None:
        self.frontend = frontend
        self.location = location
        self.chosen_name, self.model_version = naming.chosen_model()
        self.class_name = class_name
        self.timeline = PhaseTimeline()
        self.graph = GraphFacts(location)
        self.answers = Answers(self.graph, self.timeline)
        self.slowness = Slowness()
        self.builds_engines = True
        self.compile_module_returned = False
        self.call_id = ""
        self.dynamo: Dynamo | None = None
        self.keywords: dict[str, Any] = {}  # The settings, as the caller wrote them.
        self.inputs: tuple[Any, Any] | None = None  # The caller's own, by position and by name.
        self.program: Any = None  # The exported program, once there is one.
        self.earlier_error = sys.exc_info()[1]  # One that the caller is handling.
        self.guard_stacks: list[tuple[Any, Stack]] = []
        self.swallowed_error: BaseException | None = None
        self.error_site: ErrorSite | None = None
        self.tensorrt_errors: list[str] = []
        self.module_stacks: dict[str, Any] = {}
        self.converter_ns: Counter[Any] = Counter()
        self.build_monitor: Any = None  # TensorRT keeps no reference to it.
        self.blind = False
        self.finished = False

    @property
    def model_name(self) -> str:
        return self.chosen_name or self.class_name or "unknown"

    @property
    def dry_run(self) -> bool:
        return not self.builds_engines or bool(getattr(self.graph.settings, "dryrun", False))

    def progress(self) -> Progress:
        phase, step = self.timeline.position()
        elapsed = (self.timeline.now() - self.timeline.start_ns) / 1e9
        return Progress(
            model_name=self.model_name,
            phase=phase,
            step=step,
            elapsed_seconds=elapsed,
            dry_run=self.dry_run,
            no_gpu=mode.current is not None,
        )

    def outline(self) -> Compilation:
        return Compilation(
            model_name=self.model_name,
            model_version=self.model_version,
            frontend=self.frontend,
            outcome=reasons.RUNNING,
            start_ns=self.timeline.start_ns,
            end_ns=self.timeline.now(),
            dry_run=self.dry_run,
            no_gpu=mode.current is not None,
            file=self.location[0],
            line=self.location[1],
        )

    def objection(self) -> Exception | None:
        """What `control` wants raised, now that every node has its place."""
        if self.frontend == "refit":
            return None
        return forbidding.of_graph(self.model_name, self.graph, blind=self.blind)

    def keep_module_stacks(self, module: Any) -> None:
        """Each time that upstream names a node, it takes the innermost module off the node."""
        self.module_stacks = {
            node.name: {**(node.meta["nn_module_stack"] or {})}
            for node in module.graph.nodes
            if "nn_module_stack" in node.meta
        }

    def release(self) -> None:
        """Lets go of the graph. An exception's traceback may keep the draft itself."""
        if self.build_monitor:  # The hook at the end of the build had a fault.
            self.build_monitor.held_exceptions.release()
        self.graph = GraphFacts(self.location)
        self.answers, self.inputs = Answers(self.graph, self.timeline), None
        self.timeline.on_open = None
        self.swallowed_error = self.error_site = self.earlier_error = self.program = None
        self.keywords, self.guard_stacks, self.module_stacks = {}, [], {}

    def close(self, phase: OpenPhase, error: BaseException | None) -> None:
        if error is not None:
            self.note_error(error)
        self.timeline.close(phase, "" if error is None else type(error).__name__)

    def note_error(self, error: BaseException, operator: str = "") -> None:
        """Keeps the innermost place that an error passed through, even once it is wrapped."""
        if self.site_of(error) is None:
            self.error_site = ErrorSite(error, self.timeline.position()[0], operator)

    def site_of(self, error: BaseException) -> ErrorSite | None:
        site = self.error_site
        if releases.hides_the_earlier_error(error):
            return site
        return site if site and any(cause is site.error for cause in causes(error)) else None


def active() -> Draft:
    """The current draft, for hooks that run only inside one."""
    draft = current.get()
    assert draft is not None
    return draft


def timed(call: Call, name: str) -> Steps:
    """Records the call as a phase."""
    draft = active()
    phase = draft.timeline.open(name)
    yield
    draft.close(phase, call.error)
