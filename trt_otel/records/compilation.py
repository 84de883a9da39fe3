"""The records of one compilation. Fields are keyword-only, so that more can be added."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, ClassVar

from trt_otel.records import reasons
from trt_otel.records.declaring import (
    Attribute,
    CacheResult,
    CallId,
    DryRun,
    ErrorType,
    FilePath,
    GpuName,
    Inline,
    InputShapes,
    LineNumber,
    Locations,
    ModelName,
    ModelVersion,
    NodeCount,
    NoGpu,
    SpanEvents,
    Timed,
)
from trt_otel.records.fallbacks import Failure, Fallback
from trt_otel.records.hazards import Hazard, Verification
from trt_otel.records.slow import CacheKey, SlowCause


@dataclass(frozen=True, kw_only=True, slots=True)
class Engine:
    """A TensorRT engine, or one that a dry run or `TRT_OTEL_FORCE_FALLBACK` left unbuilt."""

    id: Annotated[
        int | None,
        Attribute(
            "torchtrt.engine.id", "The id that `TRT_OTEL_FORCE_FALLBACK` takes. A refit has none"
        ),
    ] = None
    name: Annotated[str, Attribute("torchtrt.engine.name", "The submodule's name")] = ""
    node_count: Annotated[int, Attribute("torchtrt.engine.node.count", "The engine's nodes")] = 0
    size_bytes: Annotated[
        int | None, Attribute("torchtrt.engine.size", "Its bytes, if it was built")
    ] = None
    input_shapes: InputShapes = ()
    input_ranges: Annotated[
        tuple[str, ...],
        Attribute(
            "torchtrt.engine.input.ranges",
            "If a size is dynamic, each input's shapes from minimum to maximum, as `[1..8, 16]`",
        ),
    ] = ()
    dtypes: Annotated[
        tuple[str, ...],
        Attribute("torchtrt.engine.dtypes", "The dtypes that it computes in, the commonest first"),
    ] = ()
    cache_result: CacheResult = "off"
    cache_key: Annotated[CacheKey | None, Inline()] = None
    forced: Annotated[
        bool,
        Attribute(
            "torchtrt.engine.forced", "It was kept in PyTorch, and is not counted", quiet=True
        ),
    ] = False
    operators: Annotated[
        tuple[str, ...], Attribute("torchtrt.engine.operators", "Its first few distinct operators")
    ] = ()
    locations: Locations = ()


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

    partitioner: Annotated[
        str,
        Attribute(
            "torchtrt.partitioner",
            "`fast`, `global`, `resource`, `hierarchical` or `fx`",
            if_missing="",
        ),
    ]
    node_count: NodeCount = None
    engine_count: Annotated[int | None, Attribute("torchtrt.engine.count", "The engines")] = None
    fallbacks: tuple[Fallback, ...] = ()
    supported_operators: Annotated[
        tuple[str, ...],
        Attribute(
            "torchtrt.operators.supported", "What the FX splitter accepted, as `name(input dtypes)`"
        ),
    ] = ()
    unsupported_operators: Annotated[
        tuple[str, ...], Attribute("torchtrt.operators.unsupported", "What the FX splitter refused")
    ] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class Phase(Timed):
    """A timed part of a compilation or a job; one span."""

    name: str  # "lower", "engine", "build", ...
    step: Annotated[
        str,
        Attribute(
            "torchtrt.step.name", "The lowering pass or builder phase, as upstream spells it"
        ),
    ] = ""
    subject: Annotated[
        str,
        Attribute("torchtrt.step.subject", "In a job, the package imported or the model exported"),
    ] = ""
    pid: Annotated[int | None, Attribute("process.pid", "In a job, the process that did it")] = None
    start_ns: int
    end_ns: int
    children: "tuple[Phase, ...]" = ()
    error_type: ErrorType = ""
    engine: Annotated[Engine | None, Inline()] = None
    partition: Annotated[Partition | None, Inline()] = None
    cache_result: CacheResult = ""
    slowest_converters: Annotated[
        tuple[tuple[str, float], ...],
        Attribute(
            "torchtrt.convert.slowest.operators", "The operators that took longest to convert"
        ),
        Attribute("torchtrt.convert.slowest.durations", "Their seconds, in that order"),
    ] = ()
    omitted_steps: Annotated[
        int, Attribute("torchtrt.steps.omitted", "Builder phases left off by the cap", quiet=True)
    ] = 0

    def walk(self) -> Iterator["Phase"]:
        """This phase, and then every one inside it."""
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True, kw_only=True, slots=True)
class Dynamo:
    """The frame that `torch.compile` compiled."""

    compile_id: Annotated[
        str, Attribute("torchtrt.dynamo.compile_id", "Dynamo's id, as in its logs", if_missing="")
    ]
    recompilation: Annotated[
        bool, Attribute("torchtrt.dynamo.recompilation", "The frame was compiled before")
    ] = False
    recompile_reason: Annotated[
        str,
        Attribute("torchtrt.dynamo.recompile_reason", "The guard that failed, without its values"),
    ] = ""
    call_id: CallId = ""
    sites_watched: Annotated[
        bool, Attribute("torchtrt.dynamo.sites_watched", "Graph breaks were looked for")
    ] = False
    unfit_hooks: Annotated[
        tuple[str, ...],
        Attribute("torchtrt.dynamo.unfit_hooks", "The hooks for Dynamo that did not fit torch"),
    ] = ()
    reused_from: Annotated[
        str,
        Attribute(
            "torchtrt.dynamo.reused_from",
            "The model for which Dynamo had compiled this graph already",
        ),
    ] = ""
    ends_in_a_break: Annotated[
        bool,
        Attribute(
            "torchtrt.dynamo.ends_in_a_break", "The graph ends at an untraced site", quiet=True
        ),
    ] = False


@dataclass(frozen=True, kw_only=True, slots=True)
class UnmatchedExclusion:
    """An entry of `torch_executed_ops` that matched no node."""

    entry: str
    suggestions: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class Compilation(Timed):
    """One graph's way through the compiler. Under `torch.compile` a model can have many.

    A cap on attributes cuts from the end, so the fields that matter less come later.
    """

    SPAN: ClassVar[str] = "torchtrt.compile"

    model_name: ModelName
    model_version: ModelVersion = None
    frontend: Annotated[
        str,
        Attribute(
            "torchtrt.frontend",
            "`export`, `torch_compile`, `serialized_engine`, `cross_compile`, `mutable`, `refit`, "
            "`fx`, `torchscript`, `save` for a failed save, or `partitioner` for a direct call",
            if_missing="",
        ),
    ]
    outcome: Annotated[
        str, Attribute("torchtrt.outcome", "See [below](#outcomes)", if_missing="unknown")
    ]
    start_ns: int
    end_ns: int
    node_count: NodeCount = None  # None if the compile ended before there was a graph.
    hazards: Annotated[tuple[Hazard, ...], SpanEvents("torchtrt.hazard")] = ()
    hazards_watched: Annotated[
        bool | None,
        Attribute(
            "torchtrt.hazards_watched",
            "True if hazards were looked for, false if that failed, and absent if it was not tried",
        ),
    ] = None
    verification: Annotated[Verification | None, Inline()] = None
    # The costliest first.
    fallbacks: Annotated[tuple[Fallback, ...], SpanEvents("torchtrt.fallback")] = ()
    slow_causes: Annotated[tuple[SlowCause, ...], SpanEvents("torchtrt.slow_cause")] = ()
    engines: tuple[Engine, ...] = ()
    forced_engines: tuple[Engine, ...] = ()
    flops_coverage: Annotated[
        float | None,
        Attribute("torchtrt.coverage.flops", "Estimate: the share of FLOPs in engines, 0 to 1"),
    ] = None
    engine_flops: Annotated[
        int | None,
        Attribute("torchtrt.engine.flops", "Estimate: FLOPs in engines, for the example inputs"),
    ] = None
    half_precision_flops: Annotated[
        int | None,
        Attribute(
            "torchtrt.engine.half_precision_flops",
            "Those of them that are done in 16 bits or fewer",
        ),
    ] = None
    uncounted_operators: Annotated[
        tuple[str, ...],
        Attribute(
            "torchtrt.coverage.uncounted", "Operators in PyTorch whose FLOPs cannot be estimated"
        ),
    ] = ()
    phases: tuple[Phase, ...] = ()
    failure: Annotated[Failure | None, Inline()] = None
    dynamo: Annotated[Dynamo | None, Inline()] = None
    ignored_settings: Annotated[
        tuple[str, ...], Attribute("torchtrt.ignored_settings", "Keywords that had no effect")
    ] = ()
    ignored_settings_remedies: Annotated[
        tuple[str, ...],
        Attribute(
            "torchtrt.ignored_settings.remedies", "What works instead of each, in the same order"
        ),
    ] = ()
    caveats: Annotated[
        tuple[str, ...],
        Attribute("torchtrt.no_gpu.caveats", "Where no-GPU mode had to guess what a GPU would do"),
    ] = ()
    dry_run: DryRun = False
    no_gpu: NoGpu = False
    peak_memory_bytes: Annotated[
        int | None,
        Attribute("torchtrt.host.memory.peak", "The process's peak resident bytes so far"),
    ] = None
    # The line that asked for the compile, or under `torch.compile` the compiled frame.
    file: FilePath = ""
    line: LineNumber = 0
    gpu: GpuName = ""
    sections: Annotated[
        tuple[Section, ...],
        Attribute(
            "torchtrt.sections",
            "The graph in running order: `tensorrt:<nodes>:<engine id>` or "
            "`pytorch:<nodes>:<operator>`",
        ),
    ] = ()
    unmatched_exclusions: Annotated[
        tuple[UnmatchedExclusion, ...],
        Attribute(
            "torchtrt.executed_ops.unmatched",
            "Entries of `torch_executed_ops` that matched nothing, as `<entry> -> <suggestions>`",
        ),
    ] = ()
    versions: Annotated[
        dict[str, str],
        Attribute(
            "torchtrt.{}.version",
            "That package's version",
            keys=("torch", "torch_tensorrt", "tensorrt"),
        ),
    ] = field(default_factory=dict)
    settings: Annotated[
        dict[str, str],
        Attribute("torchtrt.settings.", "`<name>`: a setting that is not the default"),
    ] = field(default_factory=dict)
    # Only in a record read back from spans: what the cap on attributes left off.
    omitted_fallbacks: Annotated[
        int,
        Attribute(
            "torchtrt.fallback.omitted", "Operator and reason pairs left off by the cap", quiet=True
        ),
    ] = 0
    omitted_nodes: int = 0
    trace_id: str = field(default="", compare=False)  # Only in a record read back from spans.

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
        return self.failure.swallowed if self.failure else self.outcome != reasons.RUNNING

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
