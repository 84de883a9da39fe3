"""How a record's field says where it stands in telemetry, and the fields that records share.

    size_bytes: Annotated[int | None, Attribute("torchtrt.save.size", "The bytes written")] = None

Spans are written and read back by these declarations, and the telemetry reference and the
round-trip test are made from them. The names are a promise: add, and never rename.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

TEXT_LENGTH = 2048
LABEL_LENGTH = 128
LIST_LENGTH = 512


@dataclass(frozen=True, repr=False)
class Attribute:
    """The span attribute that holds a field. What is None or empty is never written.

    A list of tuples has an attribute for each column. A dictionary has one for each key, which
    follows a name that ends in a dot, or else takes the place of `{}`.
    """

    name: str
    description: str
    _: KW_ONLY
    limit: int = TEXT_LENGTH  # Characters. Text that is cut at a lower one ends in a checksum.
    quiet: bool = False  # Zero and false are not written either.
    if_missing: str | None = None  # What a required field reads as if a cap has cut it off.
    keys: tuple[str, ...] = ()  # Those that `{}` stands for.

    def __repr__(self) -> str:
        return self.name  # `help()` prints it for every field.

    @property
    def names(self) -> list[str]:
        return [self.name.format(key) for key in self.keys] or [self.name]


@dataclass(frozen=True)
class SpanEvents:
    """Each record in the field is an event of this name."""

    name: str


@dataclass(frozen=True)
class Inline:
    """The record in the field has its attributes on the same span."""


ModelName = Annotated[
    str,
    Attribute(
        "torchtrt.model.name",
        "From `model()`, `TRT_OTEL_MODEL` or the module's class",
        limit=LABEL_LENGTH,
        if_missing="",
    ),
]
ModelVersion = Annotated[
    str | None,
    Attribute(
        "torchtrt.model.version", "From `model()` or `TRT_OTEL_MODEL_VERSION`", limit=LABEL_LENGTH
    ),
]
DryRun = Annotated[bool, Attribute("torchtrt.dry_run", "No engine was built")]
NoGpu = Annotated[bool, Attribute("torchtrt.no_gpu", "No-GPU mode was on")]
GpuName = Annotated[str, Attribute("torchtrt.gpu.name", "The GPU, or in no-GPU mode the target")]
CallId = Annotated[
    str, Attribute("torchtrt.dynamo.call_id", "The call of the compiled model that set it off")
]
ErrorType = Annotated[str, Attribute("error.type", "The exception's class", if_missing="")]
CacheResult = Annotated[str, Attribute("torchtrt.cache.result", "`hit`, `miss` or `off`")]
NodeCount = Annotated[int | None, Attribute("torchtrt.node.count", "The graph's nodes")]

OperatorName = Annotated[
    str,
    Attribute("torchtrt.operator.name", "The name that `torch_executed_ops` takes", if_missing=""),
]
ReasonName = Annotated[str, Attribute("torchtrt.fallback.reason", "See [reasons](reasons.md)")]
DetailText = Annotated[
    str,
    Attribute("torchtrt.fallback.detail", "The validator, the parent, or Dynamo's explanation"),
]
RemedyText = Annotated[
    str, Attribute("torchtrt.fallback.remedy", "A remedy more specific than the reason's own")
]
InputShapes = Annotated[tuple[str, ...], Attribute("torchtrt.input.shapes", "The inputs' shapes")]

FilePath = Annotated[str, Attribute("code.file.path", "Your file")]
LineNumber = Annotated[int, Attribute("code.line.number", "The line in that file", quiet=True)]
Approximate = Annotated[
    bool,
    Attribute("torchtrt.location.approximate", "That line is an enclosing frame's", quiet=True),
]
FunctionName = Annotated[str, Attribute("code.function.name", "The function that holds the line")]
Locations = Annotated[
    tuple[str, ...], Attribute("torchtrt.locations", "The first few distinct `file:line`")
]


class Located:
    """For a record with a `file` and a `line`."""

    __slots__ = ()

    @property
    def location(self: Any) -> str:
        """`<file>:<line>`, or nothing if the file is not known."""
        return f"{self.file}:{self.line}" if self.file else ""


class Timed:
    """For a record with a `start_ns` and an `end_ns`."""

    __slots__ = ()

    @property
    def seconds(self: Any) -> float:
        """How long it took."""
        return float(self.end_ns - self.start_ns) / 1e9
