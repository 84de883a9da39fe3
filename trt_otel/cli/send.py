"""`trt-otel send`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from trt_otel.cli.errors import BAD_INPUT, FINDING, FINE, UsageError
from trt_otel.runtime import guards

if TYPE_CHECKING:
    from trt_otel.export.messages import Request
    from trt_otel.export.resend import Tally
    from trt_otel.settings.routes import Settings
    from trt_otel.storage.lines import Skipped

_LISTED = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Describes the command line."""
    parser.add_argument(
        "path",
        nargs="?",
        metavar="PATH",
        help="a file or folder of OTLP JSON Lines (default: TRT_OTEL_DIR, or ./trt-otel-data)",
    )


def main(arguments: argparse.Namespace) -> int:
    """Exits with 1 if anything was not taken, and with 2 if nothing could be read."""
    from trt_otel.export import resend
    from trt_otel.export.delivery import spool
    from trt_otel.settings import routes
    from trt_otel.storage import lines

    chosen = routes.load(resending=True)
    guards.warn_once(chosen.problems)
    if chosen.disabled:
        raise UsageError("OTEL_SDK_DISABLED is set, so nothing may be sent")
    if not chosen.has_endpoint:
        raise UsageError("say where to: set OTEL_EXPORTER_OTLP_ENDPOINT or TRT_OTEL_PUSHGATEWAY")
    path = Path(arguments.path or chosen.directory)
    try:
        paths = [path] if arguments.path or path.exists() else []
        files, journals = lines.find_files(paths), lines.journals(paths)
    except lines.InputError as error:
        raise UsageError(str(error)) from None

    folders: dict[Path, list[Path]] = {}
    for file in files:
        folders.setdefault(file.absolute().parent, []).append(file.absolute())
    reader = _Reader()
    with closing(resend.Resender(chosen.routes, reader.read)) as sender:
        for folder, group in folders.items():
            sender.send_folder(folder, group)
    killed = _export_killed(journals, chosen, sender.tally, reader.skipped)

    for folder in {mark.parent for mark in path.absolute().glob(f"**/*{lines.LOST_SUFFIX}")}:
        spool.clear_marks(folder)
    doubtful = set(path.absolute().glob(f"**/*{spool.UNCONFIRMED}"))
    doubtful -= {file for files in sender.tally.problems.values() for file in files}
    if doubtful:
        note = f"they may have been counted; name a {spool.UNCONFIRMED} file to send it again"
        sender.tally.notes[note] += len(doubtful)
    if sender.tally == resend.Tally() and not reader.skipped and not killed:
        print(f"There is nothing to send in {path}.")
    _print_tally(sender.tally)
    _print_list("Skipped", [str(line) for line in reader.skipped])
    if reader.skipped and not reader.found_any:
        return BAD_INPUT
    return FINDING if sender.tally.problems or reader.skipped else FINE


def _export_killed(
    journals: list[Path], chosen: Settings, tally: Tally, skipped: list[Skipped]
) -> int:
    """Returns how many there were. What an endpoint does not take is spooled beside them."""
    from trt_otel.export import recovery
    from trt_otel.report.units import count
    from trt_otel.storage import journal
    from trt_otel.storage.lines import RUNNING_SUFFIX

    to_endpoints = tuple(route for route in chosen.routes if route.endpoint)
    killed = 0
    for path in (path for path in journals if path.suffix == RUNNING_SUFFIX):
        folder = path.absolute().parent
        if (found := journal.read(path, skipped)) and not found.compilation.failure:
            tally.notes["the journal of a compile that is still running"] += 1
        elif found:
            spooled = set(folder.glob("undelivered*/*.jsonl"))
            try:
                killed += recovery.export(
                    path, replace(chosen, routes=to_endpoints, directory=folder)
                )
            except OSError as error:
                problem = f"a killed compile that cannot be marked as sent ({error.strerror})"
                tally.problems.setdefault(problem, []).append(path)
            if left := set(folder.glob("undelivered*/*.jsonl")) - spooled:
                tally.problems.setdefault("of a killed compile", []).extend(sorted(left))
    if killed:
        print(f"Found {count(killed, 'killed compile')}.")
    return killed


class _Reader:
    def __init__(self) -> None:
        self.skipped: list[Skipped] = []
        self.found_any = False

    def read(self, file: Path) -> Iterator[Request]:
        from trt_otel.export import messages
        from trt_otel.storage import lines

        try:
            for place, document in lines.requests(file, self.skipped, lines.parse_request):
                try:
                    request = messages.from_document(document)
                except ValueError as error:
                    self.skipped.append(lines.Skipped(*place, str(error)))
                else:
                    self.found_any = True
                    yield request
        except lines.InputError as error:
            self.skipped.append(lines.Skipped(str(file), 1, str(error)))


def _print_tally(tally: Tally) -> None:
    from trt_otel.report.units import count

    for url, number in tally.delivered.items():
        print(f"Delivered {count(number, 'request')} to {url}.")
    if tally.sent_before:
        print(f"Passed over {count(tally.sent_before, 'request')} that had been sent before.")
    for note, number in tally.notes.items():
        print(f"Left {count(number, 'request')} alone: {note}.")
    if tally.late:
        print(
            f"{count(tally.late, 'metric snapshot')} dated from over 3 hours ago. A Collector "
            "takes those, but the Prometheus behind it may drop them as too old."
        )
    _print_list("Warnings", list(tally.warnings))
    for folder, problem in tally.unrecorded.items():
        print(f"Cannot note what was sent in {folder} ({problem}).", file=sys.stderr)
    for problem, files in tally.problems.items():
        heading = f"Not delivered, and kept: {count(len(files), 'request')}, {problem}"
        _print_list(heading, [str(file) for file in dict.fromkeys(files)])


def _print_list(heading: str, items: list[str]) -> None:
    from trt_otel.report.units import printable

    if len(items) > _LISTED:
        items = [*items[:_LISTED], f"and {len(items) - _LISTED} more"]
    if items:
        print(f"{heading}:", *map(printable, items), sep="\n  ", file=sys.stderr)
