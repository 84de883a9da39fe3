"""Where the time of one call of a compiled model goes."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, slots=True)
class OperatorTime:
    """What one operator costs a call by running in PyTorch, for one cause.

    `gpu_ms` and `host_ms` are always the operator's own, so rows can be added up.
    """

    operator: str  # The compile's name for it where a record has it, or else the profiler's.
    count: float | None = None  # How often it runs in a call.
    gpu_ms: float | None = None  # Measured: its kernels. None with no GPU.
    host_ms: float | None = None  # Under the profiler, which slows the host. With its hand-overs.
    gain_ms: float | None = None  # An estimate of what removing it would save.
    work_share: float | None = None  # Its share of the whole model's multiply-adds.
    reason: str = ""
    file: str = ""
    line: int = 0
    approximate: bool = False  # The line is that of an enclosing frame.
    remedy: str = ""
    # For collateral, the "<reason>.<operator>" of its cause, whose row holds its gain as well.
    charged_to: str = ""
    function: str = ""  # For work outside every graph, the function that it was left in.

    @property
    def key(self) -> str:
        """`<reason>.<operator>`, as in `Fallback.key`."""
        return f"{self.reason}.{self.operator}"

    @property
    def location(self) -> str:
        """`<file>:<line>`, or nothing if the file is not known."""
        return f"{self.file}:{self.line}" if self.file else ""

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
        """Its share of the whole model's multiply-adds."""
        return _total(row.work_share for row in self.rows)


@dataclass(frozen=True, kw_only=True, slots=True)
class Profile:
    """A measurement of a compiled model. Times and counts are for one call; None is not known."""

    model_name: str = ""
    model_version: str | None = None
    start_ns: int = 0
    end_ns: int = 0
    calls: int = 1  # How many were profiled.
    gpu_ms: float | None = None  # The GPU's busy time.
    gpu_share: float | None = None  # Of that, 0 to 1, spent in engines.
    engine_calls: float | None = None
    work_share: float | None = None  # Of the multiply-adds, 0 to 1, done in engines.
    pytorch: tuple[OperatorTime, ...] = ()  # The largest gain first.
    bound_by: str = ""  # "gpu" or "host".
    traced_ms: float | None = None  # How long a call took under the profiler.
    latency_ms: float | None = None  # The median, without the profiler.
    latency_spread_ms: float | None = None  # The range of the middle half of the calls.
    eager_ms: float | None = None
    max_output_difference: float | None = None
    cuda_graph: bool = False  # The call replays a CUDA graph.
    gpu: str = ""
    notes: tuple[str, ...] = ()  # What could not be known, and why.
    no_gpu: bool = False
    trace_id: str = ""  # Only in a record read back from spans.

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

    @property
    def causes(self) -> tuple[CauseTime, ...]:
        """The rows of `pytorch`, grouped by what would remove them, the largest gain first."""
        groups: dict[tuple[str, ...], list[OperatorTime]] = {}
        for row in sorted(self.pytorch, key=lambda row: bool(row.charged_to)):
            groups.setdefault(row.cause_id, []).append(row)
        causes = (CauseTime(tuple(rows)) for rows in groups.values())
        return tuple(sorted(causes, key=lambda c: (-(c.gain_ms or 0), -(c.work_share or 0))))

    def cost_of(self, key: str) -> CauseTime | None:
        """What was measured for the fallback with this `Fallback.key`, with its collateral."""
        return next((c for c in self.causes if c.rows[0].cause_id == (key,)), None)


def _total(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None
