"""Says in the user's terms why a node stays in PyTorch, and what to write instead."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from torch_tensorrt.dynamo.conversion._ConverterRegistry import DYNAMO_CONVERTERS

from trt_otel.analysis import libraries, source
from trt_otel.analysis.calls import WrittenCall, written_call
from trt_otel.analysis.conditions import dtypes, layers, shapes
from trt_otel.analysis.conditions.arguments import Arguments, dtype, is_static, shape
from trt_otel.analysis.graph import Op, Refusal
from trt_otel.records import reasons
from trt_otel.records.remedies import attention, catalogue
from trt_otel.records.remedies.entry import Remedy
from trt_otel.runtime.guards import guard

# In the order in which they are tried.
CONDITIONS = {
    condition.__name__: condition
    for condition in (*dtypes.CONDITIONS, *layers.CONDITIONS, *shapes.CONDITIONS)
}

_GENERAL = {r.name: r for r in catalogue.REMEDIES if r not in attention.IN_TRANSFORMERS}
_TRANSFORMERS = re.compile(r"[/\\]transformers[/\\](models|integrations|generation|\w+_utils\.py)")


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
    found = None
    if refusal.reason == "converter_rejected":
        found = _rejection(op, refusal)
    elif refusal.reason in ("no_converter", "complex_dtype"):
        found = _unsupported(op, refusal, call)
    elif refusal.reason == "dynamic_shape":
        found = _GENERAL["assume_dynamic_shape_support"], _dynamic_shapes(op)
    package = libraries.package_of(libraries.frames_of(origin))
    outside = [libraries.from_outside(package, source.module_path(origin))] if package else []
    if found is None:
        reason = reasons.describe(refusal.reason)
        if outside and reason.kind == reasons.REFUSED:
            return Advice(call.text, remedy=" ".join([refusal.remedy or reason.remedy, *outside]))
        return Advice(call.text, remedy=refusal.remedy)
    remedy, explanation = found
    sentences = [remedy.advice, *outside]
    if refusal.reason == "converter_rejected" and ": " in refusal.detail:
        sentences.insert(0, refusal.remedy)  # It names the operator that is refused in a branch.
    in_transformers = _TRANSFORMERS.search(_innermost_file(origin) or file)
    if in_transformers and (option := _option_of_transformers(op, refusal, call)):
        remedy, sentences = option, [option.advice]
    if remedy.pairs:
        sentences.append(f"`trt-otel explain {remedy.name}` shows an example.")
    return Advice(call.text, explanation, " ".join(sentences))


def _validators(refusal: Refusal) -> set[str]:
    return set(refusal.detail.partition(": ")[0].split(", "))


def _rejection(op: Op, refusal: Refusal) -> tuple[Remedy, str] | None:
    names = _validators(refusal)
    node = Arguments(op, DYNAMO_CONVERTERS.compilation_settings)
    for name, condition in CONDITIONS.items():
        if names.isdisjoint(_GENERAL[name].validators):
            continue
        try:
            explanation = condition(node)
        except (AttributeError, IndexError, TypeError):
            continue  # A pass left the node with no example values. The source will have to do.
        if explanation:
            return _GENERAL[name], explanation
    return None


def _unsupported(op: Op, refusal: Refusal, call: WrittenCall) -> tuple[Remedy, str] | None:
    remedy = _for_call(_GENERAL.values(), op, call)
    if refusal.reason == "complex_dtype":
        remedy = (
            remedy if remedy and remedy.name in ("stft", "fft") else _GENERAL["complex_numbers"]
        )
    if remedy is None:
        return None
    lowered = source.base_name(op.operator)
    if call.text and call.function not in lowered and lowered not in call.function:
        return remedy, f"`{call.text}` is lowered to `{_packet(op)}`. {remedy.problem}"
    return remedy, remedy.problem


def _for_call(remedies: Iterable[Remedy], op: Op, call: WrittenCall) -> Remedy | None:
    """The entry for what the user wrote, or else the one for what it was lowered to."""
    operator = _packet(op)
    found = [r for r in remedies if call.function in r.calls or operator in r.operators]
    return min(found, key=lambda remedy: call.function not in remedy.calls, default=None)


def _packet(op: Op) -> str:
    """The operator without its overload, as in "aten.median"."""
    return ".".join(op.operator.removeprefix("torch.ops.").split(".")[:2])


def _option_of_transformers(op: Op, refusal: Refusal, call: WrittenCall) -> Remedy | None:
    names = _validators(refusal)
    rejected = (r for r in attention.IN_TRANSFORMERS if not names.isdisjoint(r.validators))
    return next(rejected, None) or _for_call(attention.IN_TRANSFORMERS, op, call)


def _innermost_file(node: Any) -> str:
    """A fallback's own line is the user's where there is one, even if the call is a library's."""
    files = [file for file, _ in libraries.frames_of(node)]
    return next((file for file in reversed(files) if not source.is_framework(file)), "")


def _dynamic_shapes(op: Op) -> str:
    node = Arguments(op, None)
    for tensor in (*node.tensors, node.output):
        if not is_static(*getattr(tensor, "shape", ())):
            return (
                f"The converter of `{node.name}` is declared for static shapes only, and it has a "
                f"{dtype(tensor)} tensor of the dynamic shape {shape(tensor)} here."
            )
    return ""
