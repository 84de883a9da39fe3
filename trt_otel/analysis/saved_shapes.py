"""Finds the dimensions that were dynamic in a compiled module, and are fixed in its save."""

from collections.abc import Iterator
from typing import Any

import torch


def narrowing(module: Any, program: Any) -> str:
    """A sentence about them, or nothing. `program` is what the save traced the module into."""
    compiled = _inputs(module.graph.find_nodes(op="placeholder"))
    users = program.graph_signature.user_inputs
    saved = _inputs([n for n in program.graph.find_nodes(op="placeholder") if n.name in users])
    if compiled.keys() != saved.keys():  # Export names the parts of a container in its own way.
        saved = dict(zip(compiled, saved.values(), strict=False))
    fixed = [each for name in saved for each in _fixed(name, compiled[name], saved[name])]
    return f"The saved module takes only {', and only '.join(fixed)}." if fixed else ""


def _inputs(placeholders: list[Any]) -> dict[str, Any]:
    values = {node.name: node.meta.get("val") for node in placeholders}
    return {name: value.shape for name, value in values.items() if torch.is_tensor(value)}


def _fixed(name: str, compiled: Any, saved: Any) -> Iterator[str]:
    for dimension, (before, after) in enumerate(zip(compiled, saved, strict=False)):
        if _is_dynamic(before) and not _is_dynamic(after):
            most = before.node.shape_env.bound_sympy(before.node.expr).upper
            sizes = f"sizes up to {most}" if most.is_Integer else "any size"
            yield f"the size {after} in dimension {dimension} of `{name}` (compiled for {sizes})"


def _is_dynamic(size: Any) -> bool:
    return isinstance(size, torch.SymInt) and bool(size.node.expr.free_symbols)
