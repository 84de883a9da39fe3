"""`trt-otel report`."""

import argparse

from trt_otel.cli import output, recordings
from trt_otel.cli.errors import FINE
from trt_otel.report import selection
from trt_otel.settings import variables


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="recordings, or Jaeger or Tempo traces (default: TRT_OTEL_DIR, or ./trt-otel-data)",
    )
    output.add_arguments(parser)
    parser.add_argument(
        "--verbose",
        action="store_true",
        help="add validators' raw conditions; in text and Markdown also source lines, timelines "
        "and the findings of earlier runs",
    )


def main(arguments: argparse.Namespace) -> int:
    paths = arguments.paths or [variables.data_folder()]
    output.write(recordings.load(paths, selection.MOST_TIMELINES), arguments, arguments.verbose)
    return FINE
