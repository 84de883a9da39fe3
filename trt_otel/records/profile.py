"""Where the time of one call of a compiled model goes."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, ClassVar

from trt_otel.records.declaring import (
    Approximate,
    Attribute,
    FilePath,
    FunctionName,
    GpuName,
    LineNumber,
    Located,
    ModelName,
    ModelVersion,
    NoGpu,
    OperatorName,
    ReasonName,
    RemedyText,
    SpanEvents,
)


@dataclass(frozen=True, kw_only=True, slots=True)
class OperatorTime(Located):
    """What one operator costs a call by running in PyTorch, for one cause.

    `gpu_ms` and `host_ms` are always the operator's own, so rows can be added up.
    """

    operator: (
        OperatorName  # The compile's name for it where a record has it, or else the profiler's.
    )
    count: Annotated[
        float | None, Attribute("torchtrt.profile.operator.runs", "How often it runs in a call")
    ] = None
    gpu_ms: Annotated[
        float | None, Attribute("torchtrt.profile.gpu_ms", "The time of its kernels")
    ] = None
    host_ms: Annotated[
        float | None,
        Attribute(
            "torchtrt.profile.host_ms", "Its host time under the profiler, hand-overs included"
        ),
    ] = None
    gain_ms: Annotated[
        float | None, Attribute("torchtrt.profile.gain_ms", "Estimate: what removing it would save")
    ] = None
    work_share: Annotated[
        float | None,
        Attribute(
            "torchtrt.profile.work_share",
            "Its share of the model's multiply-adds, unless its work could not be counted",
        ),
    ] = None
    reason: ReasonName = ""
    file: FilePath = ""
    line: LineNumber = 0
    approximate: Approximate = False
    remedy: RemedyText = ""
    charged_to: Annotated[
        str,
        Attribute(
            "torchtrt.profile.charged_to", "For collateral, its cause, whose row holds its gain too"
        ),
    ] = ""
    function: FunctionName = ""  # For work outside every graph, the function that it was left in.

    @property
    def key(self) -> str:
        """`<reason>.<operator>`, as in `Fallback.key`."""
        return f"{self.reason}.{self.operator}"

    @property
    def cause_id(self) -> tuple[str, ...]:
        """The same for all the rows that one fix would remove."""
        if self.function:
            return self.reason, self.function, self.location
        return (self.charged_to or self.key,)


@dataclass(frozen=True, slots=True)
class CauseTime:
    """One thing to fix: a fallback with its collateral, or an untraced site or function."""

    rows: tuple[OperatorTime, ...]  # The first has the reason, the line and the remedy.

    @property
    def name(self) -> str:
        """The operator, or for work outside every graph the function."""
        first = self.rows[0]
        return f"{first.function}()" if first.function else first.operator

    @property
    def gpu_ms(self) -> float | None:
        """The time of all its kernels."""
        return _total(row.gpu_ms for row in self.rows)

    @property
    def host_ms(self) -> float | None:
        """All its host time under the profiler, hand-overs included."""
        return _total(row.host_ms for row in self.rows)

    @property
    def gain_ms(self) -> float | None:
        """An estimate of what fixing it would save."""
        return _total(row.gain_ms for row in self.rows)

    @property
    def work_share(self) -> float | None:
        """Its share of the whole model's multiply-adds. Not counted is not zero."""
        shares = [row.work_share for row in self.rows]
        return _total(shares) if any(shares) or None not in shares else None

    @property
    def gains(self) -> tuple[float, float]:
        """What fixing it would take out of PyTorch: time and multiply-adds, or 0 if not known."""
        return self.gain_ms or 0, self.work_share or 0

    @property
    def rank(self) -> tuple[float, float, bool]:
        """The largest gain or share first. Work that was not counted comes before none."""
        gain, share = self.gains
        return -gain, -share, self.work_share is not None


@dataclass(frozen=True, kw_only=True, slots=True)
class Profile:
    """A measurement of a compiled model. Times and counts are for one call; None is not known."""

    SPAN: ClassVar[str] = "torchtrt.profile"

    model_name: ModelName = ""
    model_version: ModelVersion = None
    start_ns: int = 0
    end_ns: int = 0
    calls: Annotated[int, Attribute("torchtrt.profile.calls", "The calls that were profiled")] = 1
    gpu_ms: Annotated[
        float | None, Attribute("torchtrt.profile.gpu_ms", "The GPU's busy time in one call")
    ] = None
    gpu_share: Annotated[
        float | None,
        Attribute("torchtrt.profile.gpu_share", "The share of that time in engines, 0 to 1"),
    ] = None
    engine_calls: Annotated[
        float | None,
        Attribute("torchtrt.profile.engine_calls", "Engine calls in one call of the model"),
    ] = None
    work_share: Annotated[
        float | None,
        Attribute("torchtrt.profile.work_share", "The share of multiply-adds in engines, 0 to 1"),
    ] = None
    # The largest gain first.
    pytorch: Annotated[tuple[OperatorTime, ...], SpanEvents("torchtrt.profile.operator")] = ()
    bound_by: Annotated[str, Attribute("torchtrt.profile.bound_by", "`gpu` or `host`")] = ""
    traced_ms: Annotated[
        float | None,
        Attribute("torchtrt.profile.traced_ms", "How long a call took under the profiler"),
    ] = None
    latency_ms: Annotated[
        float | None,
        Attribute("torchtrt.profile.latency_ms", "The median latency, without the profiler"),
    ] = None
    latency_spread_ms: Annotated[
        float | None,
        Attribute(
            "torchtrt.profile.latency_spread_ms", "The range of the middle half of the calls"
        ),
    ] = None
    eager_ms: Annotated[
        float | None,
        Attribute("torchtrt.profile.eager_ms", "The median latency of the eager model"),
    ] = None
    max_output_difference: Annotated[
        float | None,
        Attribute(
            "torchtrt.profile.max_output_difference",
            "The largest difference from the eager outputs",
        ),
    ] = None
    cuda_graph: Annotated[
        bool, Attribute("torchtrt.profile.cuda_graph", "The call replays a CUDA graph")
    ] = False
    gpu: GpuName = ""
    notes: Annotated[
        tuple[str, ...], Attribute("torchtrt.profile.notes", "What could not be known, and why")
    ] = ()
    no_gpu: NoGpu = False
    trace_id: str = field(default="", compare=False)  # Only in a record read back from spans.

    @property
    def speedup(self) -> float | None:
        """The eager model's latency over the compiled one's. Under 1, compiling made it slower."""
        return self.eager_ms / self.latency_ms if self.eager_ms and self.latency_ms else None

    @property
    def engine_gpu_ms(self) -> float | None:
        """The GPU's busy time in engines."""
        if self.gpu_ms is None or self.gpu_share is None:
            return None
        return self.gpu_ms * self.gpu_share

    def has_uncounted_work(self, cause: CauseTime | None = None) -> bool:
        """Whether `work_share` leaves out an operator in PyTorch, or one of this cause's."""
        rows = cause.rows if cause else self.pytorch
        return self.work_share is not None and any(row.work_share is None for row in rows)

    @property
    def causes(self) -> tuple[CauseTime, ...]:
        """The rows of `pytorch`, grouped by what would remove them, the largest gain first."""
        groups: dict[tuple[str, ...], list[OperatorTime]] = {}
        for row in sorted(self.pytorch, key=lambda row: bool(row.charged_to)):
            groups.setdefault(row.cause_id, []).append(row)
        causes = (CauseTime(tuple(rows)) for rows in groups.values())
        return tuple(sorted(causes, key=lambda cause: cause.rank))


def _total(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None
