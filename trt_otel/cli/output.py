"""The `--format` and `--output` options of the commands that write a report."""

import argparse
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from trt_otel.cli.errors import UsageError
from trt_otel.storage import lines, otlp

_SUFFIXES = {".json": "json", ".md": "markdown", ".html": "html", ".htm": "html"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the two options."""
    parser.add_argument(
        "--format",
        choices=("text", "json", "markdown", "html"),
        type=str.lower,
        help="default: as the name of the output ends, or else text",
    )
    parser.add_argument("--output", type=Path, metavar="FILE", help="default: standard output")


def chosen_format(arguments: argparse.Namespace) -> str:
    """The one that was asked for, or that the output's name implies."""
    suffix = arguments.output.suffix.lower() if arguments.output else ""
    return str(arguments.format or _SUFFIXES.get(suffix, "text"))


@contextmanager
def opened(arguments: argparse.Namespace) -> Iterator[TextIO]:
    """The file to write to. It is never one that holds a recording."""
    output: Path | None = arguments.output
    if output is None:
        if arguments.format == "markdown" and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        return
    try:
        if output.is_file() and next(lines.requests(output, [], otlp.parse_spans), None):
            raise UsageError(f"{output} holds recorded telemetry: choose another --output")
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("w", encoding="utf-8") as file:
            yield file
    except OSError as error:
        raise UsageError(f"cannot write {output}: {error.strerror}") from None
