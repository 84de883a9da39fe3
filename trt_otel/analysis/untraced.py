"""Turns what Dynamo raised at a graph break into a reason, a cause, a line and a remedy."""

import re
from collections.abc import Sequence
from functools import lru_cache
from traceback import FrameSummary
from typing import NamedTuple

from trt_otel.advice import catalogue, lookup
from trt_otel.advice.entries import Evidence
from trt_otel.analysis import libraries, privacy
from trt_otel.records import reasons
from trt_otel.runtime import stack
from trt_otel.runtime.text import function_name

GRAPH_BREAK, FRAME_SKIPPED, RECOMPILE_LIMIT, COMPILER_DISABLED = reasons.SITE_REASONS

_LONGEST_NAME = 120
_DISABLED = "Skip calling `torch.compiler.disable()`d function"
_RECURRENT = "Attempted to wrap RNN, GRU, or LSTM"
# Dynamo has several names for these, and one of them ("delayed") stands for both.
_SAME_CAUSE = {
    _DISABLED: re.compile(r"compiler\.disable\(\)`d function|wrapped with `torch.compiler.disable"),
    _RECURRENT: re.compile(r"RNN, GRU, or LSTM"),
}
_EXPLANATION = re.compile(r"Explanation: (.*?)\n(?:  Hint: |\n|$)", re.DOTALL)
_HINT = re.compile(r"^  Hint: (.*?)(?=\n  Hint: |\n\n|\Z)", re.DOTALL | re.MULTILINE)


class SiteCause(NamedTuple):
    """The part of a site that does not depend on the model or the call."""

    reason: str
    cause: str
    detail: str
    remedy: str
    full_cause: str = ""


class Break(NamedTuple):
    """What is kept of Dynamo's exception, which refers to all that it was tracing."""

    name: str  # Dynamo's name for it.
    root_name: str  # That of the break that it was handling, or the same again.
    message: str
    stack: Sequence[FrameSummary]  # From the frame being compiled inwards.
    in_a_block: bool = False  # Inside a `try` or a `with` that Dynamo cannot restore.

    @property
    def depth(self) -> int | None:
        """The place in the stack of the innermost line outside torch, if there is one."""
        inwards = range(len(self.stack))
        own = [depth for depth in inwards if not stack.is_framework(self.stack[depth].filename)]
        return own[-1] if own else None


def read(error: BaseException, *, in_a_block: bool = False) -> Break:
    """Keeps what a site needs of Dynamo's exception."""
    root = error
    while getattr(root.__context__, "gb_type", None) and root.__context__ is not None:
        root = root.__context__
    message, root_name = str(getattr(root, "msg", root)), _name_of(root)
    for name, pattern in _SAME_CAUSE.items():
        if pattern.search(f"{root_name} {_explanation(message)}"):
            root_name = name
    name = root_name if root is error else _name_of(error)
    stack = tuple(getattr(error, "real_stack", None) or ())
    in_a_block = in_a_block or "ContextWrappingVariable" in name
    return Break(name, root_name, message, stack, in_a_block)


def causes(found: Break, *, resumed: bool) -> list[SiteCause]:
    """One, or two where a disabled call also cost the rest of its function."""
    detail = privacy.of_prose(_explanation(found.message))
    files = tuple(frame.filename for frame in found.stack)
    common = _common_cause(f"{found.root_name}\n{_explanation(found.message)}", files)
    remedy = _in_words(common) if common else privacy.of_prose(_hints(found.message))
    remedy = remedy or reasons.describe(GRAPH_BREAK if resumed else FRAME_SKIPPED).remedy
    if package := libraries.package_of((f.filename, function_name(f.name)) for f in found.stack):
        remedy = f"{remedy} {libraries.from_outside(package)}"
    disabled = [_named(COMPILER_DISABLED, detail, remedy, _DISABLED)]
    is_disabled = common is not None and common.remedy.name == "disabled_code"
    if resumed:
        ordinary = _named(GRAPH_BREAK, detail, remedy, found.name, found.root_name)
        return disabled if is_disabled else [ordinary]
    if "loop" in found.name.lower():
        remedy = f"{remedy} {_by_name('break_in_a_loop')}"
    elif found.in_a_block:
        remedy = f"{remedy} {_by_name('break_in_a_try')}"
    skipped = _named(FRAME_SKIPPED, detail, remedy.strip(), found.name, found.root_name)
    return [*disabled, skipped] if is_disabled else [skipped]


def at_the_limit(failed_guard: str) -> SiteCause:
    """The cause for a function that Dynamo will not compile again."""
    known = lookup.recognize("untraced", Evidence(failed_guard), RECOMPILE_LIMIT)
    remedy = _in_words(known) if known else reasons.describe(RECOMPILE_LIMIT).remedy
    return SiteCause(RECOMPILE_LIMIT, "dynamo_recompile_limit_exceeded", failed_guard, remedy)


def inherited(cause: SiteCause) -> SiteCause:
    """For one of torch's own modules, which Dynamo compiles through one function that all share."""
    return cause._replace(
        detail=f"Dynamo reused code that it compiled for an earlier model. There: {cause.detail}",
        remedy="Give this model a class and a `forward` of its own, or call "
        "`torch.compiler.reset()` before compiling it.",
    )


def switched_off(setting: str) -> SiteCause:
    """The cause for a model that runs in PyTorch whole, because of this setting."""
    detail = f"`torch.compile` compiles nothing, because {setting} is set."
    remedy = f"Unset {setting} to compile the model."
    return SiteCause(COMPILER_DISABLED, "dynamo_tracing_is_disabled", detail, remedy)


def is_resumed(code_name: str) -> bool:
    """Whether Dynamo made this function, for what follows a break."""
    return function_name(code_name) != code_name


def _named(reason: str, detail: str, remedy: str, *names: str) -> SiteCause:
    """Dynamo has one name for every break in a loop, so the break inside tells them apart."""
    full = ": ".join(dict.fromkeys(reasons.slug(name, _LONGEST_NAME) for name in names))
    return SiteCause(reason, reasons.slug(names[0]), detail, remedy, full)


def _name_of(error: BaseException) -> str:
    kind = getattr(getattr(error, "error_type", None), "name", "")  # Of a `UserError`.
    return getattr(error, "gb_type", None) or kind or type(error).__name__


@lru_cache(64)
def _common_cause(message: str, stack: tuple[str, ...]) -> lookup.Recognized | None:
    """Where the break is says more than Dynamo's words: inside `logging`, any break is printing."""
    files = "\n".join(stack).replace("\\", "/")
    by_place = lookup.recognize("untraced", Evidence(files=files), GRAPH_BREAK)
    return by_place or lookup.recognize("untraced", Evidence(message, files=files), GRAPH_BREAK)


def _explanation(message: str) -> str:
    match = _EXPLANATION.search(message)
    text = " ".join((match[1] if match else message.partition("\n")[0]).split())
    return re.sub(r" at 0x[0-9a-f]+", "", text)


def _hints(message: str) -> str:
    return " ".join(" ".join(_HINT.findall(message)).split())


def _in_words(known: lookup.Recognized) -> str:
    return f"{known.cause} {known.remedy.advice}"


def _by_name(name: str) -> str:
    remedy = catalogue.remedies("untraced")[name]
    return f"{remedy.problem} {remedy.advice}"
