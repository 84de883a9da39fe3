"""What runs in an engine's place: its graph, in PyTorch, on the shapes that the engine takes.

A tracer sees one operator for each engine, as it does on a GPU. That operator's arguments hold the
graph's code and its weights, so every format that can save an operator can save it.
"""

import functools
import json
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from types import MethodType
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.graph_module import _format_import_block, _forward_from_src
from torch.package import sys_importer
from torch.utils import _pytree

_aten = torch.ops.aten
_library = torch.library.Library("trt_otel", "FRAGMENT")  # Its operator lasts as long as it does.
_library.define("execute_engine(Tensor[] inputs, Tensor[] weights, str program) -> Tensor[]")
ENGINE = torch.ops.trt_otel.execute_engine.default


@dataclass(frozen=True)
class Program:
    text: str
    weights: list[Any]
    # Which inputs and outputs are integers. The operator carries one as an empty tensor's length.
    integer_inputs: list[bool]
    integer_outputs: list[bool]

    @classmethod
    def of(cls, module: Any, inputs: Sequence[Any], name: str, settings: str) -> "Program":
        """`inputs` are the `torch_tensorrt.Input`s that the engine is built for."""
        weights: list[Any] = []
        graph = module.graph
        given = list(map(_is_integer, graph.find_nodes(op="placeholder")))
        returned = list(map(_is_integer, _pytree.tree_leaves(graph.output_node().args)))
        described = _described(module, weights) | {"name": name, "settings": settings}
        described |= {"integers": given, "ranges": list(map(_range, inputs))}
        return cls(json.dumps(described), weights, given, returned)

    def run(self, inputs: Sequence[Any]) -> Any:
        _check_shapes(self.text, inputs)
        return _one_or_all(_run(self.text, self.weights, inputs))

    def trace(self, inputs: Sequence[Any]) -> Any:
        return _one_or_all(self.call(inputs, self.weights, lambda target, *args: target(*args)))

    def call(self, inputs: Sequence[Any], weights: list[Any], apply: Callable[..., Any]) -> Any:
        """The operator's outputs. `apply` makes each call, or else adds a node for it."""
        tensors = [
            apply(_aten.empty.memory_format, [each, 0]) if is_integer else each
            for each, is_integer in zip(inputs, self.integer_inputs, strict=True)
        ]
        result = apply(ENGINE, tensors, weights, self.text)
        outputs = [apply(operator.getitem, result, i) for i in range(len(self.integer_outputs))]
        return [
            apply(_aten.sym_size.int, each, 0) if is_integer else each
            for each, is_integer in zip(outputs, self.integer_outputs, strict=True)
        ]


def settings_in(graph: Any) -> Iterator[str]:
    """Those of each engine in a graph that was traced or loaded."""
    for node in graph.find_nodes(op="call_function", target=ENGINE):
        yield _read(node.args[2])["settings"]


def _is_integer(node: Any) -> bool:
    return isinstance(getattr(node, "meta", {}).get("val", node), int | torch.SymInt)


def _range(given: Any) -> list[list[int]]:
    shape = given.shape
    ends = (shape["min_shape"], shape["max_shape"]) if isinstance(shape, dict) else (shape, shape)
    return [list(end) for end in ends]


def _described(module: Any, weights: list[Any]) -> dict[str, Any]:
    """Each attribute is the index of a weight, which is added to the list, or else a subgraph."""
    attributes: dict[str, Any] = {}
    for path in dict.fromkeys(node.target for node in module.graph.find_nodes(op="get_attr")):
        value = operator.attrgetter(path)(module)
        if isinstance(value, torch.fx.GraphModule):
            attributes[path] = _described(value, weights)
        else:
            attributes[path] = len(weights)
            with unset_fake_temporarily():  # `torch.compile` converts in fake mode.
                weights.append(value.detach())
    code = module.graph.python_code("self")
    imports = _format_import_block(code.globals, sys_importer)
    return {"code": imports + code.src, "attributes": attributes}


_read = functools.lru_cache(maxsize=256)(json.loads)


@functools.lru_cache(maxsize=256)
def _function(code: str) -> Any:
    return _forward_from_src(code, {})


class _Attributes:
    """The `self` of a graph's code."""


def _bound(described: dict[str, Any], weights: Sequence[Any]) -> Callable[..., Any]:
    root = _Attributes()
    for path, value in described["attributes"].items():
        *parents, name = path.split(".")
        owner = root
        for parent in parents:
            owner = vars(owner).setdefault(parent, _Attributes())
        setattr(owner, name, weights[value] if isinstance(value, int) else _bound(value, weights))
    return MethodType(_function(described["code"]), root)


def _run(text: str, weights: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
    """An engine computes in its own dtypes, and knows nothing of gradients."""
    with torch.no_grad(), torch._C._DisableAutocast():
        outputs = _pytree.tree_leaves(_bound(_read(text), weights)(*inputs))
    return [each.detach() if getattr(each, "requires_grad", False) else each for each in outputs]


def _one_or_all(outputs: list[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def _check_shapes(text: str, inputs: Sequence[Any]) -> None:
    described = _read(text)
    for index, (given, (least, most)) in enumerate(zip(inputs, described["ranges"], strict=False)):
        if not isinstance(given, torch.Tensor) or given.is_complex():
            continue
        shape = list(given.shape)
        fits = (low <= size <= high for low, size, high in zip(least, shape, most, strict=True))
        if len(shape) != len(least) or not all(fits):
            taken = f"only the shape {least}" if least == most else f"shapes from {least} to {most}"
            raise RuntimeError(
                f"Input {index} of the engine {described['name']} has the shape {shape}, but the "
                f"engine was built for {taken}. This call would fail on a GPU too."
            )


def _operator(is_real: bool, tensors: list[Any], weights: list[Any], text: str) -> list[Any]:
    integers = zip(tensors, _read(text)["integers"], strict=True)
    inputs = [each.shape[0] if is_integer else each for each, is_integer in integers]
    if is_real:
        _check_shapes(text, inputs)
    # A real engine only says what shapes it returns, and puts no condition on those it is given.
    shapes = getattr(torch._guards.detect_fake_mode(tensors), "shape_env", None)
    with shapes.suppress_guards() if shapes else nullcontext():
        outputs = _run(text, weights, inputs)
        return [
            each.detach().clone() if torch.is_tensor(each) else torch.empty(each, 0)
            for each in outputs
        ]


_library.impl(ENGINE, functools.partial(_operator, True), "CompositeExplicitAutograd")
_library.impl(ENGINE, torch.library.fallthrough_kernel, "Autograd")
torch.library.register_fake(ENGINE, functools.partial(_operator, False), lib=_library)
