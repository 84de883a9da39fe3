"""Says what kind of failure an exception is, where it is, and what to do about it."""

import linecache
from collections.abc import Sequence

from trt_otel.advice import lookup
from trt_otel.advice.entries import Evidence
from trt_otel.analysis.failures import kernels, nodes, outside, places, redaction, unknown
from trt_otel.analysis.failures.wreck import Diagnosis, LeftRunning, Wreck
from trt_otel.analysis.graph import CALLS, operator_name
from trt_otel.analysis.source import Place
from trt_otel.records import Failure, Fallback, reasons
from trt_otel.records.fallbacks import FallbackError
from trt_otel.runtime.text import without_driver_noise

_LONGEST_MESSAGE = 2000
_BY_PHASE = {
    **dict.fromkeys(("export", "dynamo", "decompose", "unlift"), "tracing"),
    **dict.fromkeys(("lift_buffers", "lower"), "lowering"),
    **dict.fromkeys(("support", "partition"), "partitioning"),
    **dict.fromkeys(("prepare", "engine", "convert"), "conversion"),
    "build": "build",
    "save": "saving",
}


def outline(wreck: Wreck, *, swallowed: bool, no_gpu: bool) -> Failure:
    """What can be said without looking into the tracebacks."""
    error, phase = wreck.errors[0], wreck.site.phase
    message = redaction.without_data(wreck)
    operators = (wreck.site.operator,) if wreck.site.operator else ()
    message = (without_driver_noise(message) if no_gpu else message)[:_LONGEST_MESSAGE]
    return Failure(
        error_type=type(error).__name__,
        category=_BY_PHASE.get(phase, "other"),
        phase=phase,
        cause=unknown.cause(wreck, message, operators),
        message=message,
        operators=operators,
        tensorrt_message="\n".join(dict.fromkeys(wreck.tensorrt_errors))[:_LONGEST_MESSAGE],
        remedy=unknown.remedy(phase, operators, has_graph=True),
        swallowed=swallowed,
        file=wreck.graph.location[0],
        line=wreck.graph.location[1],
        approximate=True,
    )


def examine(wreck: Wreck, outlined: Failure, *, called: bool) -> tuple[Diagnosis, Place]:
    """`called` says that the graph's location is the compile call, and not a compiled frame."""
    enclosing = Place(*wreck.graph.location, True, "")
    if refused := _refused(wreck):
        fallbacks = _at_fault(getattr(wreck.errors[0], "fallbacks", wreck.fallbacks))
        lines = (Place(f.file, f.line, f.approximate, f.module_path) for f in fallbacks if f.file)
        return refused, next(lines, enclosing)
    if not isinstance(wreck.errors[0], Exception):
        return _interruption(outlined), enclosing

    if isinstance(wreck.errors[0], TypeError) and (mistyped := _mistyped_setting(wreck)):
        return mistyped, enclosing._replace(approximate=not called)

    suspects = list(nodes.suspects(wreck))
    operators = _operator_of(suspects) or outlined.operators
    place = places.find(wreck, suspects)
    known = lookup.recognize("failures", _evidence(wreck, place))
    if known and known.sign.operators and (place is None or place.approximate):
        place = places.of_operators(wreck, known.sign.operators) or place
    if special := _out_of_memory(wreck, operators) or _missing_kernel(wreck):
        return special, place or enclosing
    # Before the first phase there is nothing to fail on but the arguments.
    arguments = outlined.phase == "save" or (outlined.phase == "unattributed" and not wreck.ops)
    if called and ((known and known.remedy.at_the_call) or (arguments and not place)):
        place = enclosing._replace(approximate=False)
    if known:
        cause, remedy = known.cause, known.remedy.advice
        if known.remedy.edits_forward:
            remedy = f"{outside.advice(wreck, suspects)} {remedy}".strip()
        if known.remedy.excludable and operators:
            remedy += f" {unknown.exclusion(operators)}"
        remedy = f"{remedy} {known.remedy.pointer}".strip()
    else:
        cause = unknown.cause(wreck, outlined.message, operators)
        remedy = unknown.remedy(outlined.phase, operators, has_graph=not arguments)
        remedy = f"{remedy} {outside.advice(wreck, suspects)}".strip()
    place = place or enclosing._replace(module_path=places.module_of(wreck, suspects))
    return Diagnosis(outlined.category, cause, remedy, operators), place


def _evidence(wreck: Wreck, place: Place | None) -> Evidence:
    texts = [f"{type(error).__name__}: {error}" for error in wreck.errors]
    files = [frame.f_code.co_filename for stack in wreck.stacks for frame, _ in stack]
    return Evidence(
        phase=wreck.site.phase,
        message="\n".join([*texts, *wreck.tensorrt_errors]),
        files="\n".join(files).replace("\\", "/"),
        operators="\n".join(dict.fromkeys(op.operator for op in wreck.ops)),
        line=linecache.getline(place.file, place.line) if place else "",
    )


def _operator_of(suspects: Sequence[nodes.Suspect]) -> tuple[str, ...]:
    calls = [each.node for each in suspects[:1] if each.certain and each.node.op in CALLS]
    return tuple(operator_name(node.target, node.args) for node in calls)


def _refused(wreck: Wreck) -> Diagnosis | None:
    """Nothing broke: the user asked for an error in place of a fallback."""
    error = wreck.errors[0]
    if isinstance(error, FallbackError):
        category, setting, fallbacks = (
            "fallback_forbidden",
            "fallback is forbidden",
            error.fallbacks,
        )
        way_out = "allow fallback"
    elif isinstance(error, AssertionError) and "require_full_compilation" in str(error):
        category, setting = "full_compilation_required", "`require_full_compilation` is set"
        fallbacks, way_out = tuple(wreck.fallbacks), "leave `require_full_compilation` out"
    else:
        return None
    at_fault = _at_fault(fallbacks)
    operators = tuple(dict.fromkeys(fallback.operator for fallback in at_fault))
    names = ", ".join(f"`{name.removeprefix('torch.ops.')}`" for name in operators[:3])
    advice = [each.remedy or reasons.describe(each.reason).remedy for each in at_fault[:1]]
    return Diagnosis(
        category,
        f"{names or 'A part of the model'} would stay in PyTorch, and {setting}.",
        " ".join([*advice, f"To compile the model as it is, {way_out}."]),
        operators,
    )


def _at_fault(fallbacks: Sequence[Fallback]) -> Sequence[Fallback]:
    return [f for f in fallbacks if f.kind != reasons.COLLATERAL] or fallbacks


def _interruption(outlined: Failure) -> Diagnosis:
    if outlined.error_type == LeftRunning.__name__:
        cause = "The process exited while a daemon thread was compiling."
        return Diagnosis("interrupted", cause, "Join that thread before the program ends.")
    return Diagnosis(
        "interrupted",
        f"The compile was ended from outside, by {outlined.error_type}.",
        "Run it again. If a time limit ended it, the time of each phase shows where the time went.",
    )


def _out_of_memory(wreck: Wreck, operators: tuple[str, ...]) -> Diagnosis | None:
    raised = any(
        isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
        for error in wreck.errors
    )
    if not raised and not any("OutOfMemory" in logged for logged in wreck.tensorrt_errors):
        return None
    return Diagnosis(
        "out_of_memory",
        "The host or the GPU ran out of memory.",
        "Compile with smaller `max_shape`s, or one part of the model at a time. For the GPU's "
        "memory, `offload_module_to_cpu=True` moves the model off it during the build.",
        operators,
    )


def _mistyped_setting(wreck: Wreck) -> Diagnosis | None:
    """A number that came from a variable or a file as text, which the compiler does not check."""
    settings = wreck.graph.settings
    for name, field in getattr(settings, "__dataclass_fields__", {}).items():
        if type(field.default) is int and isinstance(getattr(settings, name), str):
            cause = f"The setting `{name}` is a string, and must be a number."
            return Diagnosis("other", cause, f"Pass `{name}=int(...)`.", ())
    return None


def _missing_kernel(wreck: Wreck) -> Diagnosis | None:
    return next(filter(None, map(kernels.missing_kernel, wreck.errors)), None)
