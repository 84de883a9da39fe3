"""A place in the model that `torch.compile` kept from the compiler."""

from dataclasses import dataclass, field

from trt_otel.records import reasons


@dataclass(frozen=True, kw_only=True, slots=True)
class UntracedSite:
    """A line at which Dynamo left work in PyTorch. No graph holds that work, so it has no nodes."""

    model_name: str
    model_version: str | None = None
    reason: str  # graph_break, frame_skipped, recompile_limit or compiler_disabled.
    cause: str = ""  # A slug of Dynamo's own name for it, such as "data_dependent_branching".
    file: str = ""
    line: int = 0
    approximate: bool = False  # The line is that of an enclosing frame.
    function: str = ""  # The function that holds the line.
    # Dynamo's explanation, or at the recompile limit why it last recompiled.
    detail: str = ""
    remedy: str = ""
    time_ns: int = 0
    call_id: str = ""  # Shared with the graphs and sites that the same call of the model set off.
    dry_run: bool = False
    no_gpu: bool = False
    trace_id: str = field(default="", compare=False)  # Only in a record read back from spans.

    @property
    def kind(self) -> str:
        """`untraced`, or `requested` if the user asked for it."""
        return reasons.describe(self.reason).kind

    @property
    def key(self) -> str:
        """`<reason>.<cause>`."""
        return f"{self.reason}.{self.cause}"

    @property
    def location(self) -> str:
        """`<file>:<line>`, or nothing if the file is not known."""
        return f"{self.file}:{self.line}" if self.file else ""

    @property
    def identity(self) -> tuple[object, ...]:
        """Two records with the same identity are the same site."""
        return self.model_name, self.model_version, self.key, self.location
