"""`trt-otel report`."""

import argparse
import gc
import io
import sys
from importlib import import_module
from pathlib import Path

from trt_otel import environment
from trt_otel.cli.errors import FINE, UsageError
from trt_otel.report import overview, units
from trt_otel.storage import lines, reading

# Each is a module of `trt_otel.report` with `write(recording, file)`.
FORMATS = {"text": "terminal", "json": "document", "markdown": "markdown", "html": "page"}
_SUFFIXES = {".json": "json", ".md": "markdown", ".html": "html", ".htm": "html"}
_SKIPPED_SHOWN = 20
_HINT = "`trt-otel run -- COMMAND` and `trt-otel demo` make a recording."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="OTLP JSON Lines files or folders (default: TRT_OTEL_DIR, or ./trt-otel-data)",
    )
    parser.add_argument(
        "--format",
        choices=FORMATS,
        type=str.lower,
        help="default: as the name of the output ends, or else text",
    )
    parser.add_argument("--output", type=Path, metavar="FILE", help="default: standard output")


def main(arguments: argparse.Namespace) -> int:
    paths = arguments.paths or [environment.data_folder()]
    output: Path | None = arguments.output
    name = arguments.format or _SUFFIXES.get(output.suffix.lower() if output else "", "text")
    write = import_module(f"trt_otel.report.{FORMATS[name]}").write
    recording = load(paths, overview.MOST_DETAILED)
    if output is None:
        if name == "markdown" and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        write(recording, sys.stdout)
        return FINE
    try:
        _refuse_to_overwrite_a_recording(output)
        output.parent.mkdir(parents=True, exist_ok=True)
        with output.open("w", encoding="utf-8") as file:
            write(recording, file)
    except OSError as error:
        raise UsageError(f"cannot write {output}: {error.strerror}") from None
    return FINE


def load(paths: list[str], detailed: int = 0) -> reading.Recording:
    """Says on standard error what was skipped. A recording with no compilation is an error."""
    if "" in paths:
        raise UsageError("a path is empty")
    gc.disable()  # Records have no cycles, and looking for some is slow.
    try:
        recording = reading.read(paths, detailed=detailed)
    except reading.InputError as error:
        raise UsageError(f"{units.printable(str(error))}. {_HINT}") from None
    finally:
        gc.freeze()
        gc.enable()
    for skipped in recording.skipped[:_SKIPPED_SHOWN]:
        print(units.printable(f"skipped {skipped}"), file=sys.stderr)
    if (rest := len(recording.skipped) - _SKIPPED_SHOWN) > 0:
        print(f"skipped {rest:,} more", file=sys.stderr)
    if not recording.compilations:
        raise UsageError(
            f"no compilation is recorded in {units.printable(', '.join(paths))}. {_HINT}"
        )
    return recording


def _refuse_to_overwrite_a_recording(output: Path) -> None:
    if output.is_file() and next(lines.requests(output, [], lines.parse_request), None):
        raise UsageError(f"{output} holds recorded telemetry: choose another --output")
