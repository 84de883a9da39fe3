"""A comparison's result as text, and as annotations for GitHub Actions."""

import os
from collections.abc import Iterable

from trt_otel.compare.comparison import Difference, Verdict
from trt_otel.records import Failure, Fallback
from trt_otel.report import facts, units
from trt_otel.report.console import Printer
from trt_otel.settings import environment

_CONSEQUENCES_SHOWN = 5


def show(printer: Printer, verdict: Verdict) -> None:
    """The faults come first."""
    show_faults(printer, [*verdict.failures, *verdict.regressions])
    for difference in verdict.improvements:
        _show(printer, ("better  ", "green"), difference)
    for difference in verdict.notes:
        _show(printer, ("note  ", "dim"), difference)


def show_faults(printer: Printer, faults: Iterable[Difference]) -> None:
    """Each with its lines and its remedy."""
    for difference in faults:
        _show(printer, ("FAIL  ", "bold red"), difference)


def annotations(fault: Difference) -> list[str]:
    """GitHub Actions workflow commands, one for each line at fault."""
    remedy = (
        facts.remedy(fault.records[0]) if fault.records and fault.is_explained else fault.advice
    )
    message = f"{fault.model}: {fault.message}\n{remedy}".strip()
    title = "title=Torch-TensorRT fallback"
    commands = []
    for location, approximate in _places(fault):
        file, _, line = (_escape(part, ":,") for part in location.rpartition(":"))
        text = message + "\nThis line is approximate." * approximate
        commands.append(f"::error file={file},line={line},{title}::{_escape(text)}")
    return commands or [f"::error {title}::{_escape(message)}"]


def _show(printer: Printer, label: tuple[str, str], difference: Difference) -> None:
    printer.line(f"{difference.model}: {difference.message}", label=label)
    if not difference.records:
        printer.facts({"fix": difference.advice}, 6)
        return
    first = difference.records[0]
    lines = (units.path(at) + units.APPROXIMATE * rough for at, rough in _places(difference))
    consequences = list(difference.consequences)
    if (rest := len(consequences) - _CONSEQUENCES_SHOWN) > 0:
        consequences[_CONSEQUENCES_SHOWN:] = [f"and {rest:,} more"]
    shown = {
        "at": "\n".join(lines),
        "call": first.call if isinstance(first, Fallback) else "",
        "why": "" if facts.why(first) in difference.message else facts.why(first),
        "with it": "\n".join(consequences),
        "fix": facts.remedy(first),
    }
    if isinstance(first, Failure):
        raw = (first.tensorrt_message or first.message).strip().partition("\n")[0]
        shown["message"] = "" if raw in difference.message else f"{first.error_type}: {raw}"
    brief = {"at": shown["at"], "fix": difference.advice}
    printer.facts(shown if difference.is_explained else brief, 6)


def _places(difference: Difference) -> list[tuple[str, bool]]:
    root = os.path.join(environment.text("GITHUB_WORKSPACE") or os.getcwd(), "")
    found = (place for record in difference.records for place in facts.places(record))
    return list(dict.fromkeys((location.removeprefix(root), rough) for location, rough in found))


def _escape(text: str, also: str = "") -> str:
    """Line breaks and other control characters too, so that the text stays in its one command."""
    return "".join(
        "".join(f"%{byte:02X}" for byte in character.encode(errors="replace"))
        if character in "%" + also or not character.isprintable()
        else character
        for character in text
    )
