"""A failing graph as plain data: source text and shapes, with no weights."""

import dataclasses
import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from trt_otel.records import Failure

# Names the file in which the command's first failing compile leaves its case. Not for users to set.
VARIABLE = "_TRT_OTEL_REDUCE"

# What differs between two graphs that fail alike: node numbers, symbols, addresses and layer names.
_INCIDENTAL = re.compile(r"(?<=[a-z])_\d+\b|\b[su]\d+\b|0x[0-9a-f]+|\[\w+\]-\[[\w.]+\]-\[\S*\]")


@dataclass(frozen=True, kw_only=True)
class Size:
    """A dimension that varies."""

    symbol: str
    example: int
    least: int
    most: int | None


@dataclass(frozen=True, kw_only=True)
class Value:
    """One node: an input, a weight, or the result of an operator."""

    name: str
    # The operator's call, with `{name}` for each value that it reads. Empty where there is none,
    # or none that a script could make.
    call: str = ""
    operator: str = ""
    reads: tuple[str, ...] = ()
    location: str = ""
    # What can stand in for it: a random tensor, or else a literal.
    dtype: str = ""
    shape: tuple[int | Size, ...] = ()
    on_cpu: bool = False  # While the rest of the graph is on a GPU.
    literal: str = ""
    symbol: str = ""  # For a number that is a dynamic size.
    constant: bool = False  # It depends on no input.
    definition: str = ""  # For a branch of `torch.cond` and the like, a function's source.
    has_no_result: bool = False  # As for an assertion.


@dataclass(frozen=True, kw_only=True)
class Case:
    """Everything that it takes to make the compile fail again."""

    frontend: str
    values: tuple[Value, ...]
    returned: tuple[str, ...]
    returns_none: bool  # Whether some output is None or a Python value, which can be the fault.
    settings: dict[str, str]  # Each keyword, and the source of its value.
    contexts: tuple[str, ...]  # The source of each context manager that the compile ran in.
    imports: tuple[str, ...]  # Packages that the calls need, besides torch.
    failure: Failure
    python: str
    environment: dict[str, str]  # The variables that give the same no-GPU mode.

    @cached_property
    def irreplaceable(self) -> frozenset[str]:
        """The values for which nothing can stand in, such as tuples."""
        return frozenset(value.name for value in self.values if not (value.dtype or value.literal))

    def write(self, path: Path) -> None:
        """Writes it as JSON."""
        path.write_text(json.dumps(dataclasses.asdict(self)), encoding="utf-8")


def read(path: Path) -> Case:
    """The case that `Case.write` wrote."""
    fields = json.loads(path.read_text(encoding="utf-8"))
    for value in fields["values"]:
        value["shape"] = tuple(s if isinstance(s, int) else Size(**s) for s in value["shape"])
    fields["values"] = tuple(Value(**value) for value in fields["values"])
    return Case(**fields | {"failure": Failure(**fields["failure"])})


def symptom(failure: Failure) -> tuple[str, ...]:
    """Two failures are the same one if this is equal."""
    texts = (failure.message, failure.tensorrt_message)
    first_lines = (_INCIDENTAL.sub("", text.partition("\n")[0]) for text in texts)
    return (failure.error_type, failure.phase, *failure.operators[:1], *first_lines)
