"""`trt-otel explain`."""

import argparse
import sys
import textwrap

from trt_otel.advice import catalogue, lookup
from trt_otel.advice.entries import Pair, Remedy
from trt_otel.cli.errors import FINE, UsageError
from trt_otel.records import hazards, reasons, slow
from trt_otel.report.console import Printer

_LABEL_WIDTH = 9
_GAP = "...  # The before or the after goes here."
_MEANINGS = {
    "a category of failure": reasons.FAILURE_CATEGORIES,
    "a hazard": hazards.CAUSES,
    "a slow cause": slow.CAUSES,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's one argument."""
    parser.add_argument(
        "name",
        nargs="*",
        metavar="NAME",
        help="an operator or call (median, torch.stft, aten.max.dim), a reason, a validator, the "
        "cause of a graph break or of a hazard, `slow`, a phase, or a remedy's name (default: "
        "list them all)",
    )


def main(arguments: argparse.Namespace) -> int:
    """Prints what is known under the name, or lists the names."""
    printer = Printer(sys.stdout)
    query = " ".join(arguments.name)
    if not query.strip():
        _list(printer)
        return FINE
    remedies = lookup.find(query)
    # A report's "<reason>.<operator>" at least has a reason, if nothing is known of its operator.
    name = (query if remedies else query.partition(".")[0]).strip().lower()
    name = name.replace("-", "_").replace(" ", "_")
    kind, meaning = next(((k, of[name]) for k, of in _MEANINGS.items() if name in of), ("", ""))
    if meaning and lookup.for_phase(name):  # Few who ask about a phase mean its failure.
        kind, meaning = f"a phase, and also {kind}", f"As a failure, it means this: {meaning}"
    if reason := catalogue.reasons().get(name):
        printer.line((reason.name, "bold yellow"), f"  {reasons.kind_of(reason.name)}")
        printer.facts({"why": reason.meaning, "fix": reason.remedy}, 2, _LABEL_WIDTH)
    elif meaning:
        printer.line((name, "bold yellow"), f"  {kind}")
        printer.facts({"why": meaning}, 2, _LABEL_WIDTH)
    elif not remedies:
        raise UsageError(_unknown(query))
    for number, remedy in enumerate(remedies):
        if number or reason or meaning:
            printer.line()
        _remedy(printer, remedy)
    return FINE


def _unknown(query: str) -> str:
    close = lookup.closest(query)
    guess = f" Did you mean {close}?" if close else ""
    return (
        f"no remedy is known for {query!r}.{guess} `trt-otel explain` lists those that are, and "
        "`trt-otel explain no_converter` says what generally works for an operator."
    )


def _remedy(printer: Printer, remedy: Remedy) -> None:
    printer.line((remedy.name, "bold yellow"))
    printer.facts({"why": remedy.problem, "fix": remedy.advice}, 2, _LABEL_WIDTH)
    for pair in remedy.pairs:
        printer.line()
        _pair(printer, pair)


def _pair(printer: Printer, pair: Pair) -> None:
    if pair.applies_to:
        printer.facts(
            {"when": f"This example has the problem in {pair.applies_to}."}, 2, _LABEL_WIDTH
        )
    for label, code, style in (
        ("before", pair.change.before, "red"),
        ("after", pair.change.after, "green"),
        ("program", pair.around(_GAP), "dim"),
    ):
        # Not through the printer's wrapping, which would break the code's lines.
        printer.line((label, style), indent=2)
        print(textwrap.indent(code.rstrip(), "    "), flush=True)


def _list(printer: Printer) -> None:
    width = max(map(len, catalogue.reasons())) + 2
    for kind in dict.fromkeys(
        reasons.kind_of(reason.name) for reason in catalogue.reasons().values()
    ):
        printer.line((kind, "bold"))
        for reason in catalogue.reasons().values():
            if reasons.kind_of(reason.name) == kind:
                printer.line(reason.meaning, indent=2, label=(reason.name.ljust(width), "yellow"))
        printer.line()
    for section, remedies in catalogue.sections().items():
        printer.line((section, "bold"))
        printer.line((", ".join(remedy.name for remedy in remedies), "yellow"), indent=2)
    printer.line()
    printer.line(
        "`trt-otel explain NAME` gives the remedy. NAME may also be an operator or a call."
    )
