"""The records of one compilation. Fields are keyword-only, so that more can be added."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from trt_otel.records import reasons


@dataclass(frozen=True, kw_only=True, slots=True)
class Fallback:
    """The nodes of one operator that stay in PyTorch for one reason.

    The inputs, module path, file and line are those of the first such node.
    """

    operator: str
    reason: str
    count: int
    detail: str = ""
    input_dtypes: tuple[str, ...] = ()
    input_shapes: tuple[str, ...] = ()
    module_path: str = ""
    file: str = ""
    line: int = 0
    approximate: bool = False  # The line is that of an enclosing frame.
    call: str = ""  # What the user wrote, such as "torch.stft", where that is known.
    # The first few distinct "file:line" of all the nodes.
    locations: tuple[str, ...] = ()
    # Estimates. Collateral nodes have no cost of their own: it is charged to their cause.
    boundaries: int = 0  # Hand-overs with an engine that fixing this alone would remove.
    shared_boundaries: int = 0  # Those that go only if other fallbacks are fixed as well.
    boundary_bytes: int = 0
    stranded_nodes: int = 0
    # For a collateral fallback, the "<reason>.<operator>" of each cause.
    caused_by: tuple[str, ...] = ()
    # The "<reason>.<operator>" of the fallback that this refusal follows from, if there is one.
    root: str = ""
    explanation: str = ""  # Why, in the user's terms and with this node's values.
    condition: str = ""  # The validator's condition in its source, and where that stands.
    # A remedy specific to this case. Where it is empty, the catalogue's applies.
    remedy: str = ""
    # It exists only because tracing ran on CPU tensors, and would not on a GPU.
    cpu_artifact: bool = False

    @property
    def kind(self) -> str:
        """`refused`, `requested`, `collateral` or `failed`."""
        return reasons.describe(self.reason).kind

    @property
    def key(self) -> str:
        """`<reason>.<operator>`."""
        return f"{self.reason}.{self.operator}"

    @property
    def location(self) -> str:
        """`<file>:<line>`, or nothing if the file is not known."""
        return f"{self.file}:{self.line}" if self.file else ""

    @property
    def rank(self) -> tuple[object, ...]:
        """Sorts causes before collateral, and the costliest first."""
        return (
            self.cpu_artifact,
            self.kind == reasons.COLLATERAL,
            -self.boundaries,
            -self.shared_boundaries,
            -self.stranded_nodes,
            -self.boundary_bytes,
            -self.count,
            self.key,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class Engine:
    """A TensorRT engine, or one that a dry run or `TRT_OTEL_FORCE_FALLBACK` left unbuilt."""

    id: int | None = None  # None for a refit, which makes no engine.
    name: str = ""
    node_count: int = 0
    size_bytes: int | None = None  # None unless it was built.
    input_shapes: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()  # Those that it computes in, the commonest first.
    cache_result: str = "off"
    forced: bool = False
    # The first few distinct ones, in the graph's order.
    operators: tuple[str, ...] = ()
    locations: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class Section:
    """One stretch of the compiled graph, in running order."""

    placement: str  # "tensorrt" or "pytorch"
    node_count: int
    engine_id: int | None = None
    operator: str = ""  # For a PyTorch section, the operator that made the cut.


@dataclass(frozen=True, kw_only=True, slots=True)
class Partition:
    """One partitioner's own result."""

    partitioner: str
    node_count: int | None = None
    engine_count: int | None = None
    fallbacks: tuple[Fallback, ...] = ()
    # The legacy FX splitter only: "operator(input dtypes)", under the splitter's own names.
    supported_operators: tuple[str, ...] = ()
    unsupported_operators: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class Phase:
    """A timed part of a compilation; one span."""

    name: str  # "lower", "engine", "build", ...
    step: str = ""  # The lowering pass or builder phase, for a child of "lower" or "build".
    start_ns: int
    end_ns: int
    children: "tuple[Phase, ...]" = ()
    error_type: str = ""
    engine: Engine | None = None
    partition: Partition | None = None
    cache_result: str = ""
    slowest_converters: tuple[tuple[str, float], ...] = ()  # Operator and seconds.
    omitted_steps: int = 0

    @property
    def seconds(self) -> float:
        """How long it took."""
        return (self.end_ns - self.start_ns) / 1e9

    def walk(self) -> Iterator["Phase"]:
        """This phase, and then every one inside it."""
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True, kw_only=True, slots=True)
class Failure:
    """Why a compilation failed, where, and what to change."""

    error_type: str
    category: str  # One of `reasons.FAILURE_CATEGORIES`.
    phase: str = ""
    cause: str = ""  # What went wrong, in the user's terms.
    message: str = ""  # The exception's own.
    operators: tuple[str, ...] = ()  # Those at fault, where known.
    tensorrt_message: str = ""
    remedy: str = ""
    swallowed: bool = False  # `torch.compile` caught it and kept the graph in PyTorch.
    file: str = ""
    line: int = 0
    approximate: bool = False  # The line is that of an enclosing frame.
    module_path: str = ""

    @property
    def location(self) -> str:
        """`<file>:<line>`, or nothing if the file is not known."""
        return f"{self.file}:{self.line}" if self.file else ""


@dataclass(frozen=True, kw_only=True, slots=True)
class Dynamo:
    """The frame that `torch.compile` compiled."""

    compile_id: str
    recompilation: bool = False
    recompile_reason: str = ""
    call_id: str = ""  # Shared with the graphs and sites that the same call of the model set off.
    # False if graph breaks were not looked for: by an older release, or for `unfit_hooks`.
    sites_watched: bool = False
    unfit_hooks: tuple[str, ...] = ()  # Those for Dynamo that did not fit the installed torch.
    reused_from: str = ""  # The model for which Dynamo had compiled this graph, if it is another.
    ends_in_a_break: bool = False  # Its site is a record of its own, made once in a process.


@dataclass(frozen=True, kw_only=True, slots=True)
class UnmatchedExclusion:
    """An entry of `torch_executed_ops` that matched no node."""

    entry: str
    suggestions: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class Compilation:
    """One graph's way through the compiler. Under `torch.compile` a model can have many."""

    model_name: str
    model_version: str | None = None
    frontend: str
    outcome: str  # One of `reasons.OUTCOMES`.
    start_ns: int
    end_ns: int
    node_count: int | None = None  # None if the compile ended before there was a graph.
    fallbacks: tuple[Fallback, ...] = ()  # Costliest first.
    engines: tuple[Engine, ...] = ()
    forced_engines: tuple[Engine, ...] = ()
    sections: tuple[Section, ...] = ()
    flops_coverage: float | None = None  # An estimate.
    engine_flops: int | None = None  # An estimate of the work in engines, for the example inputs.
    half_precision_flops: int | None = None  # The part of it that is done in 16 bits or fewer.
    # Operators in PyTorch whose FLOPs no formula gives. With any, that estimate says little.
    uncounted_operators: tuple[str, ...] = ()
    phases: tuple[Phase, ...] = ()
    failure: Failure | None = None
    dynamo: Dynamo | None = None
    unmatched_exclusions: tuple[UnmatchedExclusion, ...] = ()
    ignored_settings: tuple[str, ...] = ()  # Keywords that had no effect.
    ignored_settings_remedies: tuple[str, ...] = ()  # What works instead, in the same order.
    caveats: tuple[str, ...] = ()  # Where no-GPU mode had to guess what a GPU would do.
    dry_run: bool = False
    no_gpu: bool = False
    peak_memory_bytes: int | None = None
    # The line that asked for the compile, or under `torch.compile` the compiled frame.
    file: str = ""
    line: int = 0
    gpu: str = ""
    versions: dict[str, str] = field(default_factory=dict)  # torch, torch_tensorrt, tensorrt
    settings: dict[str, str] = field(default_factory=dict)  # Those that are not the default.
    # Only in a record read back from spans: what the cap on attributes left off.
    omitted_fallbacks: int = 0
    omitted_nodes: int = 0
    trace_id: str = field(default="", compare=False)  # Only in a record read back from spans.

    @property
    def seconds(self) -> float:
        """How long it took."""
        return (self.end_ns - self.start_ns) / 1e9

    @property
    def fallback_count(self) -> int:
        """The nodes that stay in PyTorch."""
        return sum(fallback.count for fallback in self.fallbacks) + self.omitted_nodes

    @property
    def coverage(self) -> float | None:
        """The share of nodes in engines, if there is a module with nodes to run."""
        if not self.node_count or not self.produced_module:
            return None
        return 1 - self.fallback_count / self.node_count

    @property
    def produced_module(self) -> bool:
        """Whether the caller got something to run."""
        return self.failure is None or self.failure.swallowed

    @property
    def unattributed_seconds(self) -> float:
        """The time outside every phase."""
        return max(0.0, self.seconds - sum(phase.seconds for phase in self.phases))

    def phase_seconds(self) -> dict[str, float]:
        """Time by phase, adding up to the whole. "engine" is what its own phases leave over."""
        nanoseconds: Counter[str] = Counter()
        for phase in self.phases:
            nanoseconds[phase.name] += phase.end_ns - phase.start_ns
            for child in phase.children if phase.name == "engine" else ():
                nanoseconds[child.name] += child.end_ns - child.start_ns
                nanoseconds["engine"] -= child.end_ns - child.start_ns
        seconds = {name: total / 1e9 for name, total in nanoseconds.items() if total > 0}
        return seconds | {"unattributed": self.unattributed_seconds}


@dataclass(frozen=True, kw_only=True, slots=True)
class Progress:
    """How far a compilation that is still running has got."""

    model_name: str
    phase: str
    step: str = ""
    elapsed_seconds: float
    dry_run: bool = False
    no_gpu: bool = False
