"""Writes a part of a case as a script that needs nothing but torch and Torch-TensorRT."""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass

from trt_otel.control.reduce.case import Case, Size, Value

_RESERVED = ("self", "device", "torch", "torch_tensorrt", "operator", "math", "slice", "float")
_DYNAMOS_PREFIXES = re.compile(r"^l_self_|(?<=_)(?:modules|parameters|buffers)_")
_ENTRY_POINTS = {"serialized_engine": "convert_exported_program_to_serialized_trt_engine"}


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """What is kept of a case. Each value that is read and not kept becomes a random tensor."""

    operators: tuple[Value, ...]
    settings: dict[str, str]
    dynamic: bool = True
    returns_none: bool = True  # If the case does.


def closed(case: Case, chosen: Iterable[Value]) -> tuple[Value, ...]:
    """The chosen operators in the graph's order, with those that they cannot do without.

    Nothing can stand in for a tuple, so what reads one needs the operator that makes it.
    """
    as_chosen = {value.name: value for value in chosen}
    values, names = [as_chosen.get(value.name, value) for value in case.values], set(as_chosen)
    for value in reversed(values):
        if value.name in names:
            names.update(name for name in value.reads if name in case.irreplaceable)
    kept: dict[str, Value] = {}
    for value in values:
        missing = any(name in case.irreplaceable and name not in kept for name in value.reads)
        if value.name in names and value.call and not missing:
            kept[value.name] = value
    return tuple(kept.values())


def write(case: Case, candidate: Candidate) -> str:
    """The script's text."""
    kept = {value.name for value in candidate.operators}
    read = {name for value in candidate.operators for name in value.reads}
    given = [value for value in case.values if value.name in read - kept]
    tensors = [value for value in given if value.dtype]
    inputs = [value for value in tensors if not value.constant]
    weights = [value for value in tensors if value.constant]
    names = {value.name: _variable(value) for value in (*inputs, *candidate.operators)}
    names |= {value.name: f"self.{_attribute(value)}" for value in weights}
    names |= {value.name: _number(value, inputs, candidate) for value in given if not value.dtype}
    body = [f"{names[value.name]} = {value.call.format(**names)}" for value in candidate.operators]
    returned = [
        names[value.name]
        for value in candidate.operators
        if value.name in case.returned or (value.name not in read and not value.has_no_result)
    ]
    returned += ["None"] * (case.returns_none and candidate.returns_none)
    parameters = ", ".join(["self", *map(_variable, inputs)])
    forward = [f"def forward({parameters}):", *_indented([*body, f"return {', '.join(returned)}"])]
    packages = [name for name in case.imports if f"{name}." in "".join(body)]
    blocks = [
        [*_header(case), *(f"import {name}" for name in (*packages, "torch", "torch_tensorrt"))],
        ['device = "cuda" if torch.cuda.is_available() else "cpu"'],
        *(["", value.definition] for value in given if value.definition),
        ["", "class Model(torch.nn.Module):", *_indented([*_constructor(weights), *forward])],
        ["", "inputs = (", *_indented([f"{_random(value)}," for value in inputs]), ")"],
        _within(case.contexts, _compile(case, candidate, inputs)),
    ]
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def _variable(value: Value) -> str:
    return f"{value.name}_" if value.name in _RESERVED else value.name


def _attribute(value: Value) -> str:
    """A short name that is none of a module's own attributes, such as `training`."""
    name = _DYNAMOS_PREFIXES.sub("", value.name).strip("_")
    return name if "_" in name and name.isidentifier() else f"buffer_{name}"


def _indented(lines: Iterable[str]) -> list[str]:
    return [textwrap.indent(line, "    ") for line in lines]


def _header(case: Case) -> list[str]:
    error = f"{case.failure.error_type}: {case.failure.message}".partition("\n")[0]
    return textwrap.wrap(
        f"Fails with {error}"[:400], 100, initial_indent="# ", subsequent_indent="# "
    )


def _constructor(weights: list[Value]) -> list[str]:
    lines = [f'self.register_buffer("{_attribute(v)}", {_random(v)})' for v in weights]
    return ["def __init__(self):", *_indented(["super().__init__()", *lines]), ""] if lines else []


def _random(value: Value) -> str:
    """Whole numbers are zeros, since any other might be an index that is out of range."""
    shape = [size if isinstance(size, int) else size.example for size in value.shape]
    place = '"cpu"' if value.on_cpu else "device"
    if value.dtype == "torch.bool":
        return f"torch.rand({shape}, device={place}) < 0.5"
    if value.dtype == "torch.float32":
        return f"torch.randn({shape}, device={place})"
    if "float8" in value.dtype:
        return f"torch.randn({shape}, device={place}).to({value.dtype})"
    function = "zeros" if "int" in value.dtype else "randn"
    return f"torch.{function}({shape}, dtype={value.dtype}, device={place})"


def _ranges(value: Value, candidate: Candidate) -> list[tuple[int, Size]]:
    sizes = enumerate(value.shape if candidate.dynamic else ())
    return [(index, size) for index, size in sizes if isinstance(size, Size)]


def _number(value: Value, inputs: list[Value], candidate: Candidate) -> str:
    """A dynamic size stays one if an input has it."""
    for tensor in inputs:
        for index, size in _ranges(tensor, candidate):
            if size.symbol == value.symbol:
                return f"{_variable(tensor)}.size({index})"
    return value.literal


def _bounds(size: Size) -> str:
    return "" if size.most is None else f"min={size.least}, max={size.most}"


def _compile(case: Case, candidate: Candidate, inputs: list[Value]) -> list[str]:
    settings = [f"{name}={value}" for name, value in candidate.settings.items()]
    ranges = [_ranges(value, candidate) for value in inputs]
    if case.frontend == "torch_compile":
        marks = [
            f"torch._dynamo.mark_dynamic(inputs[{position}], {index}, {_bounds(size)})"
            if size.most is not None
            else f"torch._dynamo.maybe_mark_dynamic(inputs[{position}], {index})"
            for position, sizes in enumerate(ranges)
            for index, size in sizes
        ]
        # Without it, `torch.compile` would only log the error.
        options = {**candidate.settings, "pass_through_build_failures": "True"}
        return [
            *marks,
            f"options = dict({', '.join(f'{name}={value}' for name, value in options.items())})",
            'torch.compile(Model(), backend="tensorrt", options=options)(*inputs)',
        ]
    export = ["program = torch.export.export(Model(), inputs)"]
    if any(ranges):
        shapes = [
            ", ".join(f"{index}: torch.export.Dim.AUTO({_bounds(size)})" for index, size in sizes)
            for sizes in ranges
        ]
        export = [
            f"shapes = [{', '.join(f'{{{shape}}}' for shape in shapes)}]",
            "program = torch.export.export(Model(), inputs, dynamic_shapes=shapes)",
        ]
    entry_point = _ENTRY_POINTS.get(case.frontend, "compile")
    return [
        *export,
        f"torch_tensorrt.dynamo.{entry_point}({', '.join(['program', 'inputs', *settings])})",
    ]


def _within(contexts: Iterable[str], lines: list[str]) -> list[str]:
    managers = ", ".join(contexts)
    return [f"with {managers}:", *_indented(lines)] if managers else lines
