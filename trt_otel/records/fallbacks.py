"""What keeps work out of TensorRT: a fallback, an untraced site, or a failure."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, ClassVar

from trt_otel.records import reasons
from trt_otel.records.declaring import (
    Approximate,
    Attribute,
    CallId,
    DetailText,
    DryRun,
    ErrorType,
    FilePath,
    FunctionName,
    InputShapes,
    LineNumber,
    Located,
    Locations,
    ModelName,
    ModelVersion,
    NoGpu,
    OperatorName,
    ReasonName,
    RemedyText,
)

_BLOCK_SIZE = re.compile(r"`min_block_size=(\d{1,9})` would put it in an engine")


@dataclass(frozen=True, kw_only=True, slots=True)
class Fallback(Located):
    """The nodes of one operator that stay in PyTorch for one reason.

    The inputs, module path, file and line are those of the first such node.
    """

    operator: OperatorName
    reason: ReasonName
    count: Annotated[
        int, Attribute("torchtrt.fallback.count", "The nodes of this operator and reason")
    ]
    detail: DetailText = ""
    input_dtypes: Annotated[
        tuple[str, ...], Attribute("torchtrt.input.dtypes", "The inputs' dtypes")
    ] = ()
    input_shapes: InputShapes = ()
    module_path: Annotated[
        str, Attribute("torchtrt.module.path", "The submodule that holds the node")
    ] = ""
    file: FilePath = ""
    line: LineNumber = 0
    approximate: Approximate = False
    call: Annotated[
        str, Attribute("torchtrt.operator.call", "The call that you wrote, such as `torch.stft`")
    ] = ""
    locations: Locations = ()
    # Collateral nodes have no cost of their own: it is charged to their cause.
    boundaries: Annotated[
        int,
        Attribute(
            "torchtrt.cost.boundaries", "Estimate: hand-overs that fixing it alone would remove"
        ),
    ] = 0
    shared_boundaries: Annotated[
        int,
        Attribute(
            "torchtrt.cost.shared_boundaries", "Estimate: hand-overs that other fallbacks cause too"
        ),
    ] = 0
    boundary_bytes: Annotated[
        int, Attribute("torchtrt.cost.bytes", "Estimate: bytes that cross to and from engines")
    ] = 0
    stranded_nodes: Annotated[
        int, Attribute("torchtrt.cost.stranded_nodes", "Estimate: collateral nodes charged to it")
    ] = 0
    caused_by: Annotated[
        tuple[str, ...],
        Attribute(
            "torchtrt.fallback.caused_by", "For collateral, the `<reason>.<operator>` of each cause"
        ),
    ] = ()
    root: Annotated[
        str,
        Attribute(
            "torchtrt.fallback.root", "The `<reason>.<operator>` that this refusal follows from"
        ),
    ] = ""
    explanation: Annotated[
        str, Attribute("torchtrt.fallback.explanation", "Why, with this node's own values")
    ] = ""
    condition: Annotated[
        str, Attribute("torchtrt.fallback.condition", "The condition in the validator's source")
    ] = ""
    remedy: RemedyText = ""
    cpu_artifact: Annotated[
        bool,
        Attribute(
            "torchtrt.fallback.cpu_artifact",
            "It comes from tracing on the CPU, and a GPU has none",
            quiet=True,
        ),
    ] = False

    @property
    def kind(self) -> str:
        """`refused`, `requested`, `collateral` or `failed`."""
        return reasons.kind_of(self.reason)

    @property
    def key(self) -> str:
        """`<reason>.<operator>`."""
        return f"{self.reason}.{self.operator}"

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


def block_size_remedy(size: int) -> str:
    return f"`min_block_size={size}` would put it in an engine. A small engine may not be faster."


def remedy_for_all(first: Fallback, group: Iterable[Fallback]) -> str:
    """The first one's remedy. If that names a block size, it is the smallest that any needs."""
    if not _BLOCK_SIZE.match(first.remedy):
        return first.remedy
    sizes = (_BLOCK_SIZE.match(each.remedy) for each in group)
    return block_size_remedy(min(int(size[1]) for size in sizes if size))


@dataclass(frozen=True, kw_only=True, slots=True)
class UntracedSite(Located):
    """A line at which Dynamo left work in PyTorch. No graph holds that work, so it has no nodes."""

    SPAN: ClassVar[str] = "torchtrt.untraced"

    model_name: ModelName
    model_version: ModelVersion = None
    reason: ReasonName  # graph_break, frame_skipped, recompile_limit or compiler_disabled.
    cause: Annotated[
        str,
        Attribute(
            "torchtrt.untraced.cause",
            "Dynamo's own name for it, such as `data_dependent_branching`",
        ),
    ] = ""
    full_cause: Annotated[
        str,
        Attribute(
            "torchtrt.untraced.full_cause",
            "The cause uncut, and after a colon the break that led to it, if there was one",
        ),
    ] = ""
    file: FilePath = ""
    line: LineNumber = 0
    approximate: Approximate = False
    function: FunctionName = ""
    # Dynamo's explanation, or at the recompile limit why it last recompiled.
    detail: DetailText = ""
    remedy: RemedyText = ""
    time_ns: int = 0
    call_id: CallId = ""
    dry_run: DryRun = False
    no_gpu: NoGpu = False
    trace_id: str = field(default="", compare=False)  # Only in a record read back from spans.

    @property
    def start_ns(self) -> int:
        """A site takes no time."""
        return self.time_ns

    @property
    def end_ns(self) -> int:
        """The same as `start_ns`."""
        return self.time_ns

    @property
    def kind(self) -> str:
        """`untraced`, or `requested` if the user asked for it."""
        return reasons.kind_of(self.reason)

    @property
    def key(self) -> str:
        """`<reason>.<cause>`."""
        return f"{self.reason}.{self.cause}"

    @property
    def cause_name(self) -> str:
        """The cause for a reader. `cause` is a label, so it is short and never changes."""
        if self.full_cause or len(self.cause) < reasons.SLUG_LENGTH:
            return self.full_cause or self.cause
        return f"{self.cause.rpartition('_')[0]}_..."  # Its last word may have been cut.

    @property
    def identity(self) -> tuple[object, ...]:
        """Two records with the same identity are the same site."""
        return self.model_name, self.model_version, self.key, self.location


@dataclass(frozen=True, kw_only=True, slots=True)
class Failure(Located):
    """Why a compilation failed, where, and what to change."""

    error_type: ErrorType
    category: Annotated[
        str,
        Attribute(
            "torchtrt.failure.category", "See [below](#failure-categories)", if_missing="other"
        ),
    ]
    phase: Annotated[str, Attribute("torchtrt.failure.phase", "The phase that failed")] = ""
    step: Annotated[
        str,
        Attribute(
            "torchtrt.failure.step", "The pass or builder phase that a killed compile had reached"
        ),
    ] = ""
    cause: Annotated[
        str, Attribute("torchtrt.failure.cause", "What went wrong, in plain words")
    ] = ""
    message: Annotated[
        str, Attribute("torchtrt.failure.message", "The exception's message, without your data")
    ] = ""
    operators: Annotated[
        tuple[str, ...],
        Attribute("torchtrt.failure.operators", "The operators at fault, where known"),
    ] = ()
    tensorrt_message: Annotated[
        str, Attribute("torchtrt.failure.tensorrt_message", "TensorRT's own errors")
    ] = ""
    remedy: Annotated[str, Attribute("torchtrt.failure.remedy", "What to change")] = ""
    swallowed: Annotated[
        bool,
        Attribute(
            "torchtrt.failure.swallowed", "`torch.compile` caught it, and kept the graph in PyTorch"
        ),
    ] = False
    file: Annotated[str, Attribute("torchtrt.failure.file.path", "Your file at fault")] = ""
    line: Annotated[
        int, Attribute("torchtrt.failure.line.number", "The line in that file", quiet=True)
    ] = 0
    approximate: Annotated[
        bool,
        Attribute("torchtrt.failure.approximate", "That line is an enclosing frame's", quiet=True),
    ] = False
    module_path: Annotated[
        str, Attribute("torchtrt.failure.module.path", "The submodule at fault")
    ] = ""


# Not a RuntimeError, AssertionError or TypeError: `torch.compile` swallows those.
class FallbackError(Exception):
    """Fallback is forbidden, and some nodes would have stayed in PyTorch."""

    def __init__(self, message: str, fallbacks: Sequence[Fallback] = ()) -> None:
        super().__init__(message)
        self.fallbacks = tuple(fallbacks)
