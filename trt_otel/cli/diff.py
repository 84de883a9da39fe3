"""`trt-otel diff`."""

import argparse
import sys

from trt_otel.cli.errors import FINDING, FINE
from trt_otel.cli.report import load
from trt_otel.report import comparison


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="BEFORE", help="an OTLP JSON Lines file or folder")
    parser.add_argument("after", metavar="AFTER", help="another one")
    parser.epilog = "Exits with 1 if a fallback is new or has more nodes, or a model newly fails."


def main(arguments: argparse.Namespace) -> int:
    before, after = (
        [c for run in load([p]).latest for c in run.compilations]
        for p in (arguments.before, arguments.after)
    )
    comparisons = comparison.compare(before, after)
    comparison.write(comparisons, sys.stdout)
    return FINDING if any(model.is_worse for model in comparisons) else FINE
