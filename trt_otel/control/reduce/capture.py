"""Inside the command that `trt-otel reduce` runs: writes down the first graph that fails."""

import enum
import math
import operator
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import torch_tensorrt
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from trt_otel.analysis import source
from trt_otel.analysis.graph import GraphFacts, Op, snapshot
from trt_otel.control.reduce.case import VARIABLE, Case, Size, Value
from trt_otel.nogpu import mode
from trt_otel.records import Failure
from trt_otel.settings import variables

_NOT_THE_GRAPHS_FAULT = ("interrupted", "fallback_forbidden")
_UNKNOWN_SIZE = 2  # For a size that depends on values.


class _NoSourceError(Exception):
    """A script cannot make this object."""


def if_asked(
    failure: Failure, frontend: str, facts: GraphFacts, program: Any, keywords: Mapping[str, Any]
) -> None:
    """Ends the process once the case is written: it may be a server that would run for ever.

    `program` is the exported one. Under `torch.compile` there is none, and `facts` has the graph.
    """
    target = os.environ.get(VARIABLE)
    if not target or failure.category in _NOT_THE_GRAPHS_FAULT:
        return
    # As it was before Torch-TensorRT rewrote it, which is how a script must give it.
    ops = facts.traced_ops if program is None else snapshot(program.module())
    if not ops:
        return
    partial = Path(f"{target}.{os.getpid()}")
    _case(failure, frontend, facts, ops, keywords).write(partial)
    with suppress(FileExistsError):  # Another process of the command failed first.
        os.link(partial, target)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(1)


def _case(
    failure: Failure, frontend: str, facts: GraphFacts, ops: list[Op], keywords: Mapping[str, Any]
) -> Case:
    graph = ops[0].node.graph
    writer = _Writer(graph.owning_module)
    values = writer.values(ops, facts)
    output, no_gpu = graph.output_node(), mode.current
    return Case(
        frontend=frontend,
        values=values,
        returned=tuple(node.name for node in output.all_input_nodes),
        returns_none=not all(isinstance(each, Node) for each in tree_leaves(output.args)),
        settings=_settings(keywords),
        contexts=_contexts(),
        imports=tuple(sorted(writer.imports)),
        failure=failure,
        python=sys.executable,
        environment={variables.NO_GPU: "0"}
        if no_gpu is None
        else {
            variables.NO_GPU: "1",
            variables.NO_GPU_BUILD: str(int(no_gpu.build)),
            variables.TARGET_GPU: "{}.{}".format(*no_gpu.capability),
        },
    )


class _Writer:
    """Turns the nodes of one graph into source text."""

    def __init__(self, module: Any) -> None:
        self._module = module
        self.imports: set[str] = set()

    def values(self, ops: Sequence[Op], facts: GraphFacts) -> tuple[Value, ...]:
        made = {op.node for op in ops}
        given = dict.fromkeys(node for op in ops for node in op.inputs if node not in made)
        values = {node: self._given(node) for node in given}
        for op in ops:
            constant = bool(op.inputs) and all(values[node].constant for node in op.inputs)
            values[op.node] = Value(
                name=op.node.name,
                call=self._call_or_nothing(op),
                operator=op.operator,
                reads=tuple(node.name for node in op.inputs),
                location="".join(source.as_text(source.locations_of(facts, [op.node]))),
                constant=constant,
                has_no_result=_example(op.node) is None,
                **_stand_in(_example(op.node)),
            )
        return tuple(values.values())

    def _given(self, node: Node) -> Value:
        example = _example(node)
        if node.op == "get_attr":
            example = operator.attrgetter(str(node.target))(self._module)
        if isinstance(example, GraphModule):
            with suppress(_NoSourceError):
                definition = self._function(node.name, example)
                return Value(name=node.name, literal=node.name, definition=definition)
        constant = node.op == "get_attr" or isinstance(example, torch.nn.Parameter)
        return Value(name=node.name, constant=constant, **_stand_in(example))

    def _function(self, name: str, module: GraphModule) -> str:
        parameters = [node.name for node in module.graph.find_nodes(op="placeholder")]
        names = {node.name: node.name for node in module.graph.nodes}
        lines = []
        for node in module.graph.find_nodes(op="get_attr"):
            inner = operator.attrgetter(node.target)(module)
            if not isinstance(inner, GraphModule):
                raise _NoSourceError
            lines += self._function(node.name, inner).splitlines()
        lines += [f"{op.node.name} = {self._call(op).format(**names)}" for op in snapshot(module)]
        lines.append(f"return {_source(module.graph.output_node().args[0]).format(**names)}")
        return "\n    ".join([f"def {name}({', '.join(parameters)}):", *lines])

    def _call_or_nothing(self, op: Op) -> str:
        try:
            return self._call(op)
        except _NoSourceError:
            return ""

    def _call(self, op: Op) -> str:
        arguments = [*map(_source, op.args), *(f"{k}={_source(v)}" for k, v in op.kwargs.items())]
        if op.node.op == "call_method":
            return f"{arguments[0]}.{op.target}({', '.join(arguments[1:])})"
        if op.node.op != "call_function":
            raise _NoSourceError
        if op.is_getitem:
            return "{}[{}]".format(*arguments)
        name = _name_of(op.target)
        package = name.removeprefix("torch.ops.").partition(".")[0]
        if package in ("operator", "math", "torchvision", "torchaudio"):
            self.imports.add(package)
        elif package not in ("torch", "aten", "prims", "higher_order", "builtins"):
            raise _NoSourceError  # The user's own, which a script that stands alone does not have.
        return f"{name.removeprefix('builtins.')}({', '.join(arguments)})"


def _name_of(function: Any) -> str:
    if isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return f"torch.ops.{function}"
    if isinstance(function, torch._ops.HigherOrderOperator):
        return f"torch.ops.higher_order.{function.name()}"
    try:
        name = torch.fx.node._get_qualified_name(function)
    except (AttributeError, RuntimeError) as error:
        raise _NoSourceError from error
    return name.removeprefix("_") if "." in name else f"builtins.{name}"


def _source(value: Any) -> str:
    """Text for `str.format`, in which each node is a field."""
    if isinstance(value, Node):
        return f"{{{value.name}}}"
    if isinstance(value, list | tuple):
        items = ", ".join(map(_source, value))
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, set | frozenset):
        return "{{" + ", ".join(sorted(map(_source, value))) + "}}" if value else "set()"
    if isinstance(value, dict):
        return "{{" + ", ".join(f"{_source(k)}: {_source(v)}" for k, v in value.items()) + "}}"
    if isinstance(value, slice):
        return f"slice{_source((value.start, value.stop, value.step))}"
    return _scalar(value).replace("{", "{{").replace("}", "}}")


def _scalar(value: Any) -> str:
    if isinstance(value, torch.device):
        return '"cpu"' if _is_off_the_gpu(value) else "device"
    if isinstance(value, enum.Enum) and hasattr(torch_tensorrt, type(value).__name__):
        return f"torch_tensorrt.{type(value).__name__}.{value.name}"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return _name_of(value)
    plain = (bool, int, float, complex, str, type(None), type(...))
    if type(value) in (*plain, torch.dtype, torch.layout, torch.memory_format):
        return repr(value)
    raise _NoSourceError


def _is_off_the_gpu(device: torch.device) -> bool:
    return device.type == "cpu" and mode.current is None


def _example(node: Node) -> Any:
    return node.meta.get("val", node.meta.get("example_value"))


def _stand_in(example: Any) -> dict[str, Any]:
    """The fields of `Value` that describe it. A tuple has none, so it is kept with its readers."""
    if isinstance(example, torch.Tensor):
        shape = tuple(size if isinstance(size, int) else _size(size) for size in example.shape)
        on_cpu = _is_off_the_gpu(example.device)
        return {"dtype": str(example.dtype), "shape": shape, "on_cpu": on_cpu}
    if isinstance(example, torch.SymInt | torch.SymFloat | torch.SymBool):
        hint = example.node.hint
        literal = example.node.pytype(_UNKNOWN_SIZE if hint is None else hint)
        return {"literal": repr(literal), "symbol": str(example.node.expr)}
    if example is not None and not any(isinstance(v, torch.Tensor) for v in tree_leaves(example)):
        with suppress(_NoSourceError):
            return {"literal": _source(example).format()}
    return {}


def _size(size: torch.SymInt) -> int | Size:
    node = size.node
    if node.hint is None or node.expr.is_Integer:
        return _UNKNOWN_SIZE if node.hint is None else int(node.hint)
    bounds = node.shape_env.bound_sympy(node.expr)
    return Size(
        symbol=str(node.expr),
        example=int(node.hint),
        least=max(int(bounds.lower), 0) if bounds.lower.is_Integer else 0,
        most=int(bounds.upper) if bounds.upper.is_Integer else None,
    )


def _settings(keywords: Mapping[str, Any]) -> dict[str, str]:
    """Without those that would have a script write to the user's files."""
    settings = {}
    for name, value in keywords.items():
        if "cache" not in name and name != "debug":
            with suppress(_NoSourceError):
                settings[name] = _source(bool(value) if name == "dryrun" else value).format()
    return settings


def _contexts() -> tuple[str, ...]:
    contexts = [
        f"torch.autocast(device, dtype={torch.get_autocast_dtype(device)})"
        for device in ("cuda", "cpu")
        if torch.is_autocast_enabled(device) and not _is_off_the_gpu(torch.device(device))
    ]
    if torch.is_inference_mode_enabled():
        return ("torch.inference_mode()", *contexts[:1])
    return (*(() if torch.is_grad_enabled() else ("torch.no_grad()",)), *contexts[:1])
