"""Watches torch.fx's `_SplitterBase`, and with it the legacy `TRTSplitter`.

It asks about each node when it is constructed, and splits when it is called.
"""

from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

from torch.fx.passes.tools_common import get_node_target

from trt_otel.analysis.graph import Op, Refusal, dtypes_of, snapshot
from trt_otel.hooks.draft import active
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.hooks.lifecycle import joined_or_root
from trt_otel.hooks.torch_tensorrt.partitioners import partitioning

# By node name, so that a splitter's entry does not keep its graph alive.
Verdicts = dict[str, Refusal | None]

_verdicts: WeakKeyDictionary[Any, Verdicts] = WeakKeyDictionary()
_constructing: ContextVar[Verdicts | None] = ContextVar("trt_otel_splitter", default=None)


class _WatchedSupport:
    """Passes each question on to the splitter's own support object, and notes the answer."""

    def __init__(self, support: Any, verdicts: Verdicts) -> None:
        self._support = support
        self._verdicts = verdicts

    def __getattr__(self, name: str) -> Any:
        return getattr(self._support, name)

    def is_node_supported(self, submodules: Any, node: Any) -> Any:
        supported = self._support.is_node_supported(submodules, node)
        if supported:
            self._verdicts[node.name] = None
        elif self._verdicts.get(node.name) is None:
            self._verdicts[node.name] = Refusal("converter_rejected", "the splitter's own checks")
        return supported


def _construct(call: Call) -> Steps:
    verdicts: Verdicts = {}
    token = _constructing.set(verdicts)
    yield
    _constructing.reset(token)
    if call.error is None:
        _verdicts[call["self"]] = verdicts


def _find_supported(call: Call) -> Steps:
    finder, verdicts = call["self"], _constructing.get()
    assert verdicts is not None
    support = finder.operator_support
    finder.operator_support = _WatchedSupport(support, verdicts)
    yield
    finder.operator_support = support


def _table_check(call: Call) -> Steps:
    yield
    verdicts, node = _constructing.get(), call["node"]
    if verdicts is not None and call.error is None and not call.result:
        listed = get_node_target(call["submodules"], node) in call["self"]._support_dict
        refusal = (
            Refusal("converter_rejected", "input dtype") if listed else Refusal("no_converter")
        )
        verdicts[node.name] = refusal


def _split(call: Call) -> Steps:
    yield from joined_or_root(call, "fx", call["self"].module, _splitting(call))


def _splitting(call: Call) -> Steps:
    splitter, graph = call["self"], active().graph
    submodules = dict(splitter.module.named_modules())
    graph.ops = [
        op._replace(name=get_node_target(submodules, op.node)) for op in snapshot(splitter.module)
    ]
    graph.verdicts = {op.node: _verdict(splitter, op.node) for op in graph.ops}
    refused = {
        node for node, v in graph.verdicts.items() if v and v.reason != "non_tensor_boundary"
    }
    yield from partitioning(
        call,
        "fx",
        splitter.module,
        supported_operators=_signatures([op for op in graph.ops if op.node not in refused]),
        unsupported_operators=_signatures([op for op in graph.ops if op.node in refused]),
    )


def _verdict(splitter: Any, node: Any) -> Refusal | None:
    if node in splitter.acc_nodes:
        return None
    if node.name in getattr(splitter.settings, "exclude_support_node_name", ()):
        return Refusal("excluded_op", "exclude_support_node_name", "Remove it from that setting.")
    verdict = _verdicts.get(splitter, {}).get(node.name, Refusal("unknown"))
    return verdict or Refusal("non_tensor_boundary")


def _signatures(ops: list[Op]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(f"{op.name}({', '.join(dtypes_of(op.inputs))})" for op in ops))


_MODULE = "torch.fx.passes.splitter_base"

HOOKS = [
    Hook("fx_construct", (f"{_MODULE}:_SplitterBase.__init__",), _construct),
    Hook("fx_split", (f"{_MODULE}:_SplitterBase.__call__",), _split),
    Hook(
        "fx_support",
        (f"{_MODULE}:FxNetAccNodesFinder.__call__",),
        _find_supported,
        only_in=_constructing,
    ),
    Hook(
        "fx_table",
        ("torch.fx.passes.operator_support:OperatorSupport.is_node_supported",),
        _table_check,
        ("submodules", "node"),
        _constructing,
    ),
]
