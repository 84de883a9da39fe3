"""`trt-otel report`."""

import argparse
from importlib import import_module

from trt_otel.cli import output, recordings
from trt_otel.cli.errors import FINE
from trt_otel.report import overview
from trt_otel.settings import environment

# Each is a module of `trt_otel.report` with `write(recording, file)`.
FORMATS = {"text": "terminal", "json": "document", "markdown": "markdown", "html": "page"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="recordings, or Jaeger or Tempo traces (default: TRT_OTEL_DIR, or ./trt-otel-data)",
    )
    output.add_arguments(parser)


def main(arguments: argparse.Namespace) -> int:
    write = import_module(f"trt_otel.report.{FORMATS[output.chosen_format(arguments)]}").write
    paths = arguments.paths or [environment.data_folder()]
    recording = recordings.load(paths, overview.MOST_DETAILED)
    with output.opened(arguments) as file:
        write(recording, file)
    return FINE
