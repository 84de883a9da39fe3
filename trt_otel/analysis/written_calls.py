"""Names the call that the user wrote, from which a lowered node came."""

import re
from typing import Any, NamedTuple

import torch

_SYNTAX = {
    "getitem": "x[index]",
    "setitem": "x[index] = value",
    "and": "x & y",
    "or": "x | y",
    "xor": "x ^ y",
    "invert": "~x",
    "lshift": "x << y",
    "rshift": "x >> y",
}
_LAYER = re.compile(r"(torch\.nn|torchvision\.ops)\.(?!modules\.container\.)[\w.]+\.(\w+)")


class WrittenCall(NamedTuple):
    """A call in the user's code. Both fields are empty where the node does not say."""

    text: str = ""  # Such as "torch.stft", "Tensor.max" or "torch.nn.AdaptiveMaxPool2d".
    function: str = ""  # Such as "stft", "max" or "adaptive_max_pool2d".


def written_call(node: Any) -> WrittenCall:
    """It takes a lowered node that has kept its origin, or a node of Dynamo's own graph."""
    kind, name = _function(node)
    if not name:
        return WrittenCall()
    name = name.removesuffix("_with_indices")  # torch adds it for `return_indices=True`.
    return WrittenCall(_layer(node) or _spelling(kind, name, node), name.strip("_"))


def _function(node: Any) -> tuple[str, str]:
    """The name of the called object's type, and its own."""
    if origin := node.meta.get("torch_fn"):
        kind, _, name = origin[1].partition(".")
        return kind, name.partition(".")[0]
    if "example_value" in node.meta or isinstance(node.target, torch._ops.HigherOrderOperator):
        target = node.target  # Not lowered, so it is what was written.
    elif stack := node.meta.get("source_fn_stack"):  # From 2.15, under `torch.compile`.
        target = stack[-1][1]
    else:
        return "", ""
    if isinstance(target, str):
        return "method_descriptor", target
    kind = (
        "function" if isinstance(target, torch._ops.HigherOrderOperator) else type(target).__name__
    )
    return kind, getattr(target, "__name__", "").partition(".")[0]


def _layer(node: Any) -> str:
    """The class of a stock layer, whose own `forward` is not the user's."""
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    kind: Any = stack[-1][1] if stack else ""
    match = _LAYER.fullmatch(
        kind if isinstance(kind, str) else f"{kind.__module__}.{kind.__name__}"
    )
    return f"{match[1]}.{match[2]}" if match else ""


def _spelling(kind: str, name: str, node: Any) -> str:
    bare = name.strip("_")
    # `__rand__` and `__iand__` are `&` too, but `rand` is not.
    forms = (bare, bare[1:]) if name.startswith(("__r", "__i")) else (bare,)
    if symbol := next(filter(None, map(_SYNTAX.get, forms)), None):
        return symbol
    if kind.startswith("OpOverload"):
        namespace = getattr(node.target, "namespace", None) or str(node.target).partition(".")[0]
        prefix = "torchvision.ops" if namespace == "torchvision" else f"torch.ops.{namespace}"
        return f"{prefix}.{name}"
    if "descriptor" not in kind:
        package, _, rest = name.partition("_")
        if package in ("fft", "linalg", "special") and hasattr(getattr(torch, package), rest):
            return f"torch.{package}.{rest}"
        for owner in (torch.nn.functional, torch):
            if type(getattr(owner, name, None)).__name__ == kind:
                return f"{owner.__name__}.{name}"
    return f"Tensor.{name}" if hasattr(torch.Tensor, name) else ""
