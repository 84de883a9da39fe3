"""`trt-otel explain`."""

import argparse
import difflib
import sys

from trt_otel.cli.errors import FINE, UsageError
from trt_otel.records import reasons
from trt_otel.report.console import Printer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "reason", nargs="?", metavar="REASON", help="such as no_converter (default: list them all)"
    )


def main(arguments: argparse.Namespace) -> int:
    printer = Printer(sys.stdout)
    if arguments.reason is None:
        _list(printer)
        return FINE
    name = reasons.slug(arguments.reason)
    if name not in reasons.CATALOGUE:
        close = difflib.get_close_matches(name, reasons.CATALOGUE, n=1)
        guess = f" Did you mean {close[0]}?" if close else ""
        raise UsageError(
            f"{arguments.reason!r} is not a known reason.{guess} `trt-otel explain` lists them."
        )
    reason = reasons.CATALOGUE[name]
    printer.line((reason.name, "bold yellow"), f"  {reason.kind}")
    printer.facts({"why": reason.meaning, "fix": reason.remedy}, 2, 5)
    return FINE


def _list(printer: Printer) -> None:
    width = max(map(len, reasons.CATALOGUE)) + 2
    for kind in dict.fromkeys(reason.kind for reason in reasons.CATALOGUE.values()):
        printer.line((kind, "bold"))
        for reason in reasons.CATALOGUE.values():
            if reason.kind == kind:
                printer.line(reason.meaning, indent=2, label=(reason.name.ljust(width), "yellow"))
        printer.line()
    printer.line("`trt-otel explain REASON` gives the remedy.")
