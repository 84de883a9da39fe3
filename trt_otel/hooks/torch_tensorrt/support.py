"""Watches each support check, to learn why a node is refused. No validator is called again."""

import operator
from contextvars import ContextVar
from typing import Any

import torch
from torch_tensorrt.dynamo.conversion._ConverterRegistry import DYNAMO_CONVERTERS

from trt_otel.analysis import validators
from trt_otel.analysis.graph import CALLS, Refusal, operator_name, qualified_name, unwrapped
from trt_otel.hooks import releases
from trt_otel.hooks.draft import Draft, active, current
from trt_otel.hooks.hook import Call, Hook, Steps
from trt_otel.hooks.torch_tensorrt.exit_watch import ExitWatch
from trt_otel.records import reasons

_FEW = 16  # Supported nodes, past which no first check is watched.


class Probe:
    """What happened while a support check looked at one node."""

    node: Any
    error: str | None = None  # The registry's KeyError.
    dynamic = False
    upstream_text = ""
    refused_inside = ""  # The operator in a `cond` branch that was refused.
    exit: validators.FalseReturn | None = None


_probe: ContextVar[Probe | None] = ContextVar("trt_otel_probe", default=None)


def _check(call: Call) -> Steps:
    draft, node = current.get(), call["node"]
    if draft is None or node.op not in CALLS:
        return
    graph = draft.graph
    probe = Probe()
    probe.node = node
    # Most nodes are accepted, and this runs twice for each.
    plain = graph.verdicts[node] is None if node in graph.verdicts else graph.accepted >= _FEW
    watch = None if plain else _exit_watch(draft, node)
    token = _probe.set(probe)
    if watch:
        watch.start()
    yield
    if watch:
        watch.stop()
        probe.exit = watch.exit
    _probe.reset(token)
    if call.error is not None:
        draft.note_error(call.error, operator_name(node.target, node.args))
    elif call.result:
        graph.accepted += 1
        graph.verdicts[node] = None
    else:
        refusal, earlier = _refusal(probe, call["self"]), graph.verdicts.get(node)
        if probe.exit or not earlier or earlier.reason != refusal.reason:
            graph.verdicts[node] = refusal
        if probe.exit:
            graph.traced_targets.add(node.target)


def _exit_watch(draft: Draft, node: Any) -> ExitWatch | None:
    """Watching is slow, so it is kept for one refused node of each operator.

    Those are known at their second check. A graph that is skipped as too small gets no second
    one, so the first is watched as long as that may still happen.
    """
    graph = draft.graph
    if node in graph.verdicts:
        verdict = graph.verdicts[node]
        wanted = verdict is not None and verdict.reason == "converter_rejected"
    else:
        wanted = graph.accepted < graph.min_block_size
    if not wanted or node.target in graph.traced_targets:
        return None
    candidates = list(filter(validators.has_validator, _candidates(node.target)))
    return ExitWatch(candidates) if candidates else None


def _failed_look_up(call: Call) -> Steps:
    yield
    probe, node = _probe.get(), call["node"]
    assert probe is not None
    if node is probe.node:
        probe.error = str(call.error)
    elif node.graph is not probe.node.graph and not probe.refused_inside:  # In a branch.
        probe.refused_inside = operator_name(node.target, node.args)


def _dynamic_shapes_found(call: Call) -> Steps:
    """The registry asks about these only after a validator has said yes."""
    yield
    if (probe := _probe.get()) and call["node"] is probe.node:
        probe.dynamic = True


def _upstream_record(call: Call) -> Steps:
    if (probe := _probe.get()) and call["node"] is probe.node:
        probe.upstream_text = str(call["reason"])
    yield


def _refusal(probe: Probe, support: Any) -> Refusal:
    node, text = probe.node, probe.upstream_text
    if text in releases.UPSTREAM_TEXTS:
        return Refusal(releases.UPSTREAM_TEXTS[text])
    if text and text != releases.GENERAL_TEXT:
        return Refusal(reasons.slug(text), text)
    if probe.error is None and _is_complex(node):
        return Refusal("complex_dtype")
    settings = DYNAMO_CONVERTERS.compilation_settings
    if _is_excluded(node, support) or "but it was explicitly disallowed" in (probe.error or ""):
        return Refusal("excluded_op")
    if probe.error is not None:
        return _registry_refusal(probe, settings)
    if _set_and_applies(settings, "fallback_data_dependent_ops", node, "requires_output_allocator"):
        return Refusal("data_dependent_shape")
    return Refusal("unknown")


def _set_and_applies(settings: Any, setting: str, node: Any, flag: str) -> bool:
    flagged = (getattr(candidate, flag, False) for candidate in _candidates(node.target))
    return getattr(settings, setting, False) and any(flagged)


def _registry_refusal(probe: Probe, settings: Any) -> Refusal:
    candidates = _candidates(probe.node.target)
    wrapped = unwrapped(probe.node.target, probe.node.args)  # From 2.15 the wrapper has one.
    if not candidates or not _candidates(wrapped):
        return Refusal("no_converter", _without_converter_inside(probe.node))
    if _set_and_applies(
        settings, "fallback_pytorch_plugin_ops", probe.node, "requires_pytorch_plugin"
    ):
        return Refusal("pytorch_plugin")
    if probe.dynamic:
        return Refusal("dynamic_shape")
    if probe.node.target is operator.getitem and probe.node.args[0].op in CALLS:
        return Refusal("parent_fallback")
    refusing = list(filter(validators.has_validator, candidates))
    if not refusing:
        return Refusal("unknown")
    names = ", ".join(dict.fromkeys(map(validators.name_of, refusing)))
    if inside := probe.refused_inside or _without_converter_inside(probe.node):
        return Refusal("converter_rejected", f"{names}: {inside}", f"Fix {inside} in the branch.")
    remedy = validators.remedy(refusing[0], probe.exit)
    return Refusal("converter_rejected", names, remedy, validators.condition(probe.exit))


def _candidates(target: Any) -> list[Any]:
    found: list[Any] = []
    for registry in DYNAMO_CONVERTERS.registries:
        entry = registry.get(target, ())
        found += entry if isinstance(entry, list | tuple) else [entry]
    return found


def _is_excluded(node: Any, support: Any) -> bool:
    excluded = support.torch_executed_ops or ()
    return node.target in excluded or qualified_name(node.target) in excluded


def _is_complex(node: Any) -> bool:
    """From 2.12 to 2.14, this is the one check that comes before the look-up."""
    values = (each.meta.get("val") for each in (node, *node.all_input_nodes))
    return any(getattr(getattr(value, "dtype", None), "is_complex", False) for value in values)


def _without_converter_inside(node: Any) -> str:
    """The operators in the branches of `cond`, or of another higher-order one, that have none."""
    found: dict[str, None] = {}
    for argument in node.all_input_nodes:
        if argument.op != "get_attr":
            continue
        branch = getattr(node.graph.owning_module, argument.target, None)
        for inner in branch.graph.nodes if isinstance(branch, torch.fx.GraphModule) else ():
            if inner.op != "call_function" or _candidates(inner.target):
                continue
            nested = isinstance(inner.target, torch._ops.HigherOrderOperator)
            name = _without_converter_inside(inner) if nested else qualified_name(inner.target)
            if name and "._assert" not in name:  # Lowering removes those from a graph it converts.
                found[name] = None
    return ", ".join(found)


def _hierarchical_check(call: Call) -> Steps:
    """This partitioner matches names against a table, and asks no validator."""
    yield
    if call.error is not None:
        return
    node, (accepted, backend) = call["node"], call.result
    refusal = None
    if accepted and backend != "tensorrt":
        refusal = Refusal("other_backend", str(backend))
    elif not accepted and _is_excluded(node, call["self"]):
        refusal = Refusal("excluded_op")
    elif not accepted and _candidates(node.target):
        refusal = Refusal("excluded_op", "not in backend_support_map", "Add it to that map.")
    elif not accepted:
        refusal = Refusal("no_converter")
    active().graph.verdicts[node] = refusal


_FAST = ".dynamo.partitioning._adjacency_partitioner:OpSupportTester"
_GLOBAL = ".dynamo.partitioning._global_partitioner:TorchTensorRTOperatorSupport"
_HIERARCHICAL = ".dynamo.partitioning._hierarchical_partitioner:BackendOpSupportTester"
_REGISTRY = ".dynamo.conversion._ConverterRegistry"

HOOKS = [
    *(
        Hook(f"{name}_support", (f"{owner}.is_node_supported",), observe, ("node",), current)
        for name, owner, observe in (
            ("fast", _FAST, _check),
            ("global", _GLOBAL, _check),
            ("hierarchical", _HIERARCHICAL, _hierarchical_check),
        )
    ),
    *(
        Hook(
            f"{name}_reason",
            (f"{owner}._record_fallback",),
            _upstream_record,
            ("node", "reason"),
            _probe,
            since=releases.RECORDS_REFUSALS,
        )
        for name, owner in (("fast", _FAST), ("global", _GLOBAL))
    ),
    Hook(
        "look_up",
        (f"{_REGISTRY}:ConverterRegistry.__getitem__",),
        _failed_look_up,
        ("node",),
        _probe,
        "raises",
    ),
    # Validators hold copies of this function, and their calls of it mean something else.
    Hook(
        "dynamic_shapes",
        (f"{_REGISTRY}:node_has_dynamic_shapes",),
        _dynamic_shapes_found,
        ("node",),
        _probe,
        "true",
        copies=False,
    ),
]
