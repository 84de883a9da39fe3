"""Everything that the hooks learn during one compilation. It dies with the compilation."""

from collections import Counter
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from trt_otel import naming
from trt_otel.hooks.failures import ErrorSite, causes
from trt_otel.hooks.graph import Block, Layout, Op, Refusal
from trt_otel.hooks.hook import Call, Steps
from trt_otel.hooks.timeline import OpenPhase, Timeline
from trt_otel.records import Dynamo, Progress, UnmatchedExclusion

current: ContextVar["Recording | None"] = ContextVar("trt_otel_recording", default=None)


@dataclass
class Graph:
    """The lowered graph, and what the compiler has decided about it so far."""

    ops: list[Op] | None = None
    # Each node that a support check was asked about, with None if it was accepted.
    verdicts: dict[Any, Refusal | None] = field(default_factory=dict)
    accepted: int = 0
    traced_targets: set[Any] = field(default_factory=set)
    # For a supported node, the size of its block as `min_block_size` counts it.
    block_sizes: dict[Any, int] = field(default_factory=dict)
    blocks: list[Block] | None = None  # Set inside a partitioner call.
    partitioned: bool = False
    optimum: dict[Any, int] = field(default_factory=dict)  # Each symbol of the dynamic shapes.
    counterparts: dict[Any, Op] = field(default_factory=dict)  # In Dynamo's graph.
    constants: dict[str, Any] = field(default_factory=dict)  # Those that forced nodes read.
    layout: Layout | None = None
    unmatched_exclusions: tuple[UnmatchedExclusion, ...] = ()

    @property
    def all_accepted(self) -> bool:
        return bool(self.verdicts) and not any(self.verdicts.values())


class Recording:
    def __init__(self, frontend: str, location: tuple[str, int], class_name: str = "") -> None:
        self.frontend = frontend
        self.location = location
        self.chosen_name, self.model_version = naming.chosen_model()
        self.class_name = class_name
        self.timeline = Timeline()
        self.graph = Graph()
        self.settings: Any = None
        self.builds_engines = True
        self.in_compile_module = False
        self.compile_module_returned = False
        self.dynamo: Dynamo | None = None
        self.traced_ops: list[Op] = []  # Dynamo's graph, before decomposition.
        self.swallowed_error: BaseException | None = None
        self.error_site: ErrorSite | None = None
        self.tensorrt_errors: list[str] = []
        self.converter_ns: Counter[Any] = Counter()
        self.build_monitor: Any = None  # TensorRT keeps no reference to it.
        self.blind = False
        self.finished = False

    @property
    def model_name(self) -> str:
        return self.chosen_name or self.class_name or "unknown"

    @property
    def dry_run(self) -> bool:
        return not self.builds_engines or bool(getattr(self.settings, "dryrun", False))

    def progress(self) -> Progress:
        phase, step = self.timeline.position()
        elapsed = (self.timeline.now() - self.timeline.start_ns) / 1e9
        return Progress(model_name=self.model_name, phase=phase, step=step, elapsed_seconds=elapsed)

    def release(self) -> None:
        """Lets go of the graph. An exception's traceback may keep the recording itself."""
        self.graph = Graph()
        self.traced_ops = []
        self.settings = self.swallowed_error = self.error_site = None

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
        if isinstance(error, UnboundLocalError) and "interpreter_result" in str(error):
            return site  # 2.11 only logs a failed serialization, and then trips over its result.
        return site if site and any(cause is site.error for cause in causes(error)) else None


def active() -> Recording:
    """The current recording, for hooks that run only inside one."""
    recording = current.get()
    assert recording is not None
    return recording


def timed(call: Call, name: str) -> Steps:
    """Records the call as a phase."""
    recording = active()
    phase = recording.timeline.open(name)
    yield
    recording.close(phase, call.error)
