"""Writes a report in the format and to the file that `--format` and `--output` ask for."""

import argparse
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TextIO

from trt_otel.cli.errors import UsageError
from trt_otel.records import Profile
from trt_otel.report import document, measured, overview, selection
from trt_otel.storage import lines, otlp
from trt_otel.storage.recording import Recording

# For each format but JSON, the module that renders it and the detail that it has room for.
_RENDERERS = {
    "text": ("console", selection.TERMINAL),
    "markdown": ("markdown", selection.PULL_REQUEST),
    "html": ("page", selection.PAGE),
}
FORMATS = (*_RENDERERS, "json")
_SUFFIXES = {".json": "json", ".md": "markdown", ".html": "html", ".htm": "html"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the two options."""
    parser.add_argument(
        "--format",
        choices=FORMATS,
        type=str.lower,
        help="default: as the name of the output ends, or else text",
    )
    parser.add_argument("--output", type=Path, metavar="FILE", help="default: standard output")


def write(
    subject: Recording | Profile, arguments: argparse.Namespace, verbose: bool = False
) -> None:
    """In the format that was asked for, or that the output's name implies."""
    suffix = arguments.output.suffix.lower() if arguments.output else ""
    format = arguments.format or _SUFFIXES.get(suffix, "text")
    with _opened(arguments) as file:
        if format == "json":
            document.write(subject, file)
            return
        renderer, detail = _RENDERERS[format]
        detail = detail.verbose() if verbose else detail
        if isinstance(subject, Profile):
            report = measured.report(subject, detail)
        else:
            report = overview.report(subject, detail)
        import_module(f"trt_otel.report.{renderer}").write(report, file)


def print_summary(recording: Recording, file: TextIO) -> None:
    """What `run` and `demo` end with, set off from their other output."""
    from trt_otel.report import console  # The other formats need not wait for rich.

    file.write("\n" if recording.runs else "")
    console.write(overview.report(recording, selection.SUMMARY), file)


@contextmanager
def _opened(arguments: argparse.Namespace) -> Iterator[TextIO]:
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
