"""Says in the user's terms why a node stays in PyTorch, and what to write instead."""

from typing import Any, NamedTuple

from torch_tensorrt.dynamo.conversion._ConverterRegistry import DYNAMO_CONVERTERS

from trt_otel.advice import lookup
from trt_otel.advice.entries import Remedy
from trt_otel.analysis import libraries, source
from trt_otel.analysis.conditions import dtypes, layers, shapes
from trt_otel.analysis.conditions.arguments import Arguments, dtype, is_static, shape
from trt_otel.analysis.graph import Op, Refusal
from trt_otel.analysis.written_calls import WrittenCall, written_call
from trt_otel.records import reasons
from trt_otel.runtime import stack
from trt_otel.runtime.guards import guard

# In the order in which they are tried.
CONDITIONS = {
    condition.__name__: condition
    for condition in (*dtypes.CONDITIONS, *layers.CONDITIONS, *shapes.CONDITIONS)
}


class Advice(NamedTuple):
    """The fields of a `Fallback` that speak to the user. Each is empty where it is not known."""

    call: str = ""
    explanation: str = ""
    remedy: str = ""


def advise(op: Op, refusal: Refusal, file: str, written: Op) -> Advice:
    """`op` is the first node of its operator and reason, and `file` holds its line.

    `written` is the node of Dynamo's graph that it came from, or else `op` itself.
    """
    with guard("advice"):  # A fault in the wording must not cost the record its fallbacks.
        return _advise(op, refusal, file, written.node)
    return Advice(remedy=refusal.remedy)


def _advise(op: Op, refusal: Refusal, file: str, origin: Any) -> Advice:
    call = written_call(origin)
    validators = frozenset(refusal.detail.partition(": ")[0].split(", "))
    if refusal.reason == "converter_rejected":
        found = _rejection(op, validators)
    else:
        found = _unsupported(op, refusal, call)
    package = libraries.package_of(libraries.frames_of(origin))
    outside = [libraries.from_outside(package, source.module_path(origin))] if package else []
    # A library's option helps only with what the general remedy explains, or has no converter.
    if found or refusal.reason == "no_converter":
        file = _innermost_file(origin) or file
        if option := lookup.in_library(file, validators, _packet(op), call.function):
            explanation = found[1] if found else option.problem
            return Advice(call.text, explanation, option.advice_and_pointer)
    if found is None:
        reason = reasons.describe(refusal.reason)
        if outside and reasons.kind_of(reason.name) == reasons.REFUSED:
            return Advice(call.text, remedy=" ".join([refusal.remedy or reason.remedy, *outside]))
        return Advice(call.text, remedy=refusal.remedy)
    remedy, explanation = found
    sentences = [remedy.advice, *outside]
    if refusal.reason == "converter_rejected" and ": " in refusal.detail:
        sentences.insert(0, refusal.remedy)  # It names the operator that is refused in a branch.
    return Advice(call.text, explanation, " ".join([*sentences, remedy.pointer]).strip())


def _rejection(op: Op, validators: frozenset[str]) -> tuple[Remedy, str] | None:
    """The remedy whose condition holds for this node, or else one that has no condition."""
    remedies = {remedy.name: remedy for remedy in lookup.for_validators(validators)}
    node = Arguments(op, DYNAMO_CONVERTERS.compilation_settings)
    for name in filter(remedies.__contains__, CONDITIONS):
        try:
            explanation = CONDITIONS[name](node)
        except (AttributeError, IndexError, TypeError):
            continue  # A pass left the node with no example values. The source will have to do.
        if explanation:
            return remedies[name], explanation
    return next(((r, r.problem) for name, r in remedies.items() if name not in CONDITIONS), None)


def _unsupported(op: Op, refusal: Refusal, call: WrittenCall) -> tuple[Remedy, str] | None:
    remedy = lookup.for_operator(refusal.reason, _packet(op), call.function)
    if remedy is None:
        return None
    if refusal.reason == "dynamic_shape":
        return remedy, _dynamic_shapes(op)
    lowered = source.base_name(op.operator)
    if call.text and call.function not in lowered and lowered not in call.function:
        return remedy, f"`{call.text}` is lowered to `{_packet(op)}`. {remedy.problem}"
    return remedy, remedy.problem


def _packet(op: Op) -> str:
    """The operator without its overload, as in "aten.median"."""
    return ".".join(op.operator.removeprefix("torch.ops.").split(".")[:2])


def _innermost_file(node: Any) -> str:
    """A fallback's own line is the user's where there is one, even if the call is a library's."""
    files = [file for file, _ in libraries.frames_of(node)]
    return next((file for file in reversed(files) if not stack.is_framework(file)), "")


def _dynamic_shapes(op: Op) -> str:
    node = Arguments(op, None)
    for tensor in (*node.tensors, node.output):
        if not is_static(*getattr(tensor, "shape", ())):
            return (
                f"The converter of `{node.name}` is declared for static shapes only, and it has a "
                f"{dtype(tensor)} tensor of the dynamic shape {shape(tensor)} here."
            )
    return ""
