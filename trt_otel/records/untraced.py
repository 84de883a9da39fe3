"""A place in the model that `torch.compile` kept from the compiler."""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar

from trt_otel.records import reasons
from trt_otel.records.declaring import (
    Approximate,
    Attribute,
    CallId,
    DetailText,
    DryRun,
    FilePath,
    FunctionName,
    LineNumber,
    Located,
    ModelName,
    ModelVersion,
    NoGpu,
    ReasonName,
    RemedyText,
)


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
        return reasons.describe(self.reason).kind

    @property
    def key(self) -> str:
        """`<reason>.<cause>`."""
        return f"{self.reason}.{self.cause}"

    @property
    def identity(self) -> tuple[object, ...]:
        """Two records with the same identity are the same site."""
        return self.model_name, self.model_version, self.key, self.location
