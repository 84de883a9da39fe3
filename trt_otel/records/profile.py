"""Where the time of one call of a compiled model goes."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, slots=True)
class OperatorTime:
    """What one operator, or one untraced site or function, costs a call by running in PyTorch."""

    operator: str
    gpu_ms: float | None = None  # Measured: its kernels. None with no GPU.
    host_ms: float | None = None  # Under the profiler, which slows the host. With its hand-overs.
    gain_ms: float | None = None  # An estimate of what removing it would save.
    reason: str = ""
    file: str = ""
    line: int = 0
    approximate: bool = False  # The line is that of an enclosing frame.
    remedy: str = ""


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
    latency_ms: float | None = None  # The median, without the profiler.
    latency_spread_ms: float | None = None
    eager_ms: float | None = None
    max_output_difference: float | None = None
    notes: tuple[str, ...] = ()  # What could not be known, and why.
    no_gpu: bool = False
    trace_id: str = ""  # Only in a record read back from spans.

    @property
    def speedup(self) -> float | None:
        """The eager model's latency over the compiled one's. Under 1, compiling made it slower."""
        return self.eager_ms / self.latency_ms if self.eager_ms and self.latency_ms else None
