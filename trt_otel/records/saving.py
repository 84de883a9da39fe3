"""The record of saving a compiled module."""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar

from trt_otel.records.declaring import (
    Attribute,
    FilePath,
    LineNumber,
    ModelName,
    ModelVersion,
    Timed,
)


@dataclass(frozen=True, kw_only=True, slots=True)
class SavedModule(Timed):
    """A call of `torch_tensorrt.save` that returned. One that raises is a failed `Compilation`."""

    SPAN: ClassVar[str] = "torchtrt.save"

    model_name: ModelName
    model_version: ModelVersion = None
    start_ns: int
    end_ns: int
    size_bytes: Annotated[
        int | None,
        Attribute("torchtrt.save.size", "The bytes written, if it went to a file of its own"),
    ] = None
    file: FilePath = ""  # The line that called `save`.
    line: LineNumber = 0
    narrowing: Annotated[
        str,
        Attribute("torchtrt.save.narrowing", "Which dynamic dimensions the save fixed to one size"),
    ] = ""
    remedy: Annotated[str, Attribute("torchtrt.save.remedy", "How to keep them dynamic")] = ""
    trace_id: str = field(default="", compare=False)  # Only in a record read back from spans.
