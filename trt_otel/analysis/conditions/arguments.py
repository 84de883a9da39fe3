"""Reads a node's arguments for a message. No size is compared here unless it is a plain integer."""

from typing import Any

import torch

from trt_otel.analysis.graph import Op, values_of


class Arguments:
    """A node's arguments by the names in its operator's schema, with example values for nodes."""

    def __init__(self, op: Op, settings: Any) -> None:
        self.op = op
        self.settings = settings
        schema = getattr(op.target, "_schema", None)
        self.name = schema.name.partition("::")[2] if schema else str(op.target.__name__)
        parameters = schema.arguments if schema else ()
        self._given = {p.name: p.default_value for p in parameters if p.has_default_value()}
        self._given |= dict(zip((p.name for p in parameters), op.args, strict=False)) | op.kwargs

    def __getitem__(self, name: str | int) -> Any:
        """The argument with this name or position, or None if the operator has no such one."""
        if isinstance(name, int):
            return _example(self.op.args[name]) if name < len(self.op.args) else None
        return _example(self._given.get(name))

    @property
    def tensors(self) -> list[Any]:
        """Every tensor that it reads."""
        values = (value for node in self.op.inputs for value in values_of(node))
        return [value for value in values if hasattr(value, "dtype")]

    @property
    def output(self) -> Any:
        """Its first output."""
        return next(values_of(self.op.node), None)

    @property
    def uses_later_outputs(self) -> bool:
        """Whether the model uses any output but the first."""
        return any(user.args[1:2] != (0,) for user in self.op.node.users)

    def setting(self, name: str) -> Any:
        """The compiler's setting, or None if this release has no such one."""
        return getattr(self.settings, name, None)


def _example(argument: Any) -> Any:
    if isinstance(argument, torch.fx.Node):
        return next(values_of(argument), None)
    if isinstance(argument, list | tuple):
        return [_example(each) for each in argument]
    return argument


def is_static(*sizes: Any) -> bool:
    """Whether all are plain integers. Comparing a symbolic size would add a guard to the model."""
    return all(type(size) is int for size in sizes)


def dtype(value: Any) -> str:
    """The name of a dtype, or of a tensor's."""
    return str(getattr(value, "dtype", value)).removeprefix("torch.")


def shape(value: Any) -> str:
    """A tensor's shape, or a list of sizes, as in `[4, s0]`."""
    return f"[{', '.join(map(str, getattr(value, 'shape', value)))}]"
