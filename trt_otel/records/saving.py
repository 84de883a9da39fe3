"""A compiled module that was written to a file."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True, slots=True)
class SavedModule:
    """A call of `torch_tensorrt.save` that returned. One that raises is a failed `Compilation`."""

    model_name: str
    model_version: str | None = None
    start_ns: int
    end_ns: int
    size_bytes: int | None = None  # None if it was not written to a file of its own.
    file: str = ""  # The line that called `save`.
    line: int = 0
    trace_id: str = field(default="", compare=False)  # Only in a record read back from spans.

    @property
    def seconds(self) -> float:
        """How long saving took."""
        return (self.end_ns - self.start_ns) / 1e9
