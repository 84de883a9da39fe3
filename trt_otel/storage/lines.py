"""Reads JSON documents, as a rule one a line, from files and folders, and lists what it skips."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from trt_otel.runtime import unpacking

MAX_FILE_BYTES = 2 * 1000**3  # Once unpacked: about 65,000 compilations.
MAX_FILE_LINES = 10_000_000
MAX_SKIPPED = 100_000
MAX_LINE_VALUES = 5_000_000  # A real line of the greatest length has about 3 million.
MAX_LINE_LENGTH = 64 * 2**20  # Characters: room for a Collector's batch of many compilations.
SIGNALS = ("resourceSpans", "resourceMetrics", "resourceLogs")
NOT_OTLP = "not an OTLP export request"

# Also what log rotation makes of such a name: "traces.jsonl.1", "traces.json.2.gz".
_FILE_NAME = re.compile(r"\.(jsonl?|ndjson)([.-][0-9-]+)?(\.gz)?$", re.IGNORECASE)
# Joined files have byte-order marks in the middle, and a crash can leave a run of zeros.
_PADDING = " \t\n\0\x1a\ufeff"
_ZEROS = "\0" * 64  # Fewer than any record has characters.
_BAD_GZIP = (EOFError, zlib.error, gzip.BadGzipFile)
_OPENS_INDENTED = re.compile(r"[\[{](.{0,80}[\[{])?")
_OPENS_OTHER_SIGNAL = re.compile(r'\{\s*"resource(Metrics|Logs)"')
# The first key of a trace, or too little of a key to tell.
_MAY_OPEN_SPANS = re.compile(r'\{(\s*"(resourceSpans|batches|data|result|trace)"|(?!\s*"\w+"))')
_PIECE_OF_SPANS = re.compile(r'"spanI[dD]"|"torchtrt\.|\}\]\}\]\}$')
# A process whose records are not all here leaves an empty file, which needs no space.
LOST_SUFFIX = ".lost"
# A compilation's journal has the first until its death has been exported, and then the second.
RUNNING_SUFFIX, KILLED_SUFFIX = ".running", ".killed"
_JOURNAL = re.compile(r"compile-[0-9a-f-]{36}-[0-9]+\.(running|killed)")
_LOST = (
    "some of a process's records are not here, because the disk or the spool was full, or they "
    "were delivered or not sampled; delete this file to accept the recording as it is"
)

Request = TypeVar("Request")
StrPath = str | os.PathLike[str]


class InputError(ValueError):
    """A path cannot be read. The message names it and the cause."""


class FileLine(NamedTuple):
    """Where a document starts."""

    file: str
    line: int


@dataclass(frozen=True, slots=True)
class Skipped:
    """Input that was not used. Unless it is harmless, a record may have been lost with it."""

    file: str
    line: int
    cause: str
    harmless: bool = False

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.cause}"


def find_files(paths: Iterable[StrPath] | StrPath) -> list[Path]:
    """Each file that is named, and the JSON files at any depth in each folder."""
    return [file for file in _found(paths) if file.suffix != LOST_SUFFIX and not _is_journal(file)]


def journals(paths: Iterable[StrPath] | StrPath) -> list[Path]:
    """Those in each folder, and those of the process that wrote each file."""
    return list(filter(_is_journal, _found(paths)))


def losses(paths: Iterable[StrPath] | StrPath) -> list[Skipped]:
    """The signs that a process left there of records which are missing."""
    files = dict.fromkeys(_found(paths))
    return [
        Skipped(str(file), 1, _LOST, harmless=_holds_no_spans(file))
        for file in files
        if file.suffix == LOST_SUFFIX or _was_never_written(file)
        # What a spool lacks is no loss if the process wrote a file of its own as well.
        if not (file.parent.name.startswith("undelivered") and _copy_of(file) in files)
    ]


def parse_request(text: str) -> dict[str, Any]:
    """Any OTLP export request. Raises `ValueError` for anything else."""
    request = msgspec.json.decode(text)
    if not isinstance(request, dict) or not any(signal in request for signal in SIGNALS):
        raise ValueError(NOT_OTLP)
    return request


def requests(
    paths: Iterable[StrPath] | StrPath, skipped: list[Skipped], parse: Callable[[str], Request]
) -> Iterator[tuple[FileLine, Request]]:
    """Each document that `parse` takes, such as `parse_request`. The rest go to `skipped`."""
    for file in find_files(paths):
        found: list[Skipped] = []
        yield from documents(file, found, parse)
        skipped += (replace(s, harmless=True) for s in found) if _holds_no_spans(file) else found


def documents(
    file: Path, skipped: list[Skipped], parse: Callable[[str], Request]
) -> Iterator[tuple[FileLine, Request]]:
    """The same for one file, of any kind."""
    for place, text in _documents(_lines(file, skipped)):
        try:
            _require_within_limits(text)
            document = parse(text)
        except (ValueError, RecursionError) as error:
            skipped.append(_refusal(place, text, error))
        else:
            yield place, document


def _found(paths: Iterable[StrPath] | StrPath) -> list[Path]:
    files: list[Path] = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        try:
            path.stat()
            if path.is_dir():
                files += sorted(_files_in(path))
            else:
                files += [path, *filter(os.path.exists, [path.with_suffix(LOST_SUFFIX)])]
                if owner := re.match(r"traces-([0-9a-f-]{36})", path.name):
                    files += filter(_is_journal, path.parent.glob(f"compile-{owner[1]}-*"))
        except FileNotFoundError:
            raise InputError(f"{path} does not exist") from None
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    return list(dict.fromkeys(files))


def _files_in(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for parent, _, names in os.walk(folder, onerror=fail):
        wanted = [n for n in names if _FILE_NAME.search(n) or n.endswith(LOST_SUFFIX)]
        wanted += filter(_JOURNAL.fullmatch, names)
        # macOS leaves "._name" beside each file that it archives.
        paths = (Path(parent, name) for name in wanted if not name.startswith("._"))
        yield from filter(Path.is_file, paths)


def _is_journal(file: Path) -> bool:
    return bool(_JOURNAL.fullmatch(file.name))


def _copy_of(mark: Path) -> Path:
    return mark.parent.parent / f"{mark.stem}.jsonl"


def _holds_no_spans(file: Path) -> bool:
    return bool(re.match(r"(metrics|logs)-[0-9a-f]{8}-", file.name))


def _was_never_written(file: Path) -> bool:
    """We make a file of spans only to write to it."""
    ours = re.fullmatch(r"traces-[0-9a-f]{8}-.*\.jsonl", file.name)
    return bool(ours) and file.is_file() and not file.stat().st_size


def _documents(lines: Iterable[tuple[FileLine, str]]) -> Iterator[tuple[FileLine, str]]:
    """A document is a line, or else a short one that opens brackets and those indented under it."""
    start: FileLine | None = None
    indented = io.StringIO()
    for place, line in lines:
        text = line.strip(_PADDING)
        if start and (line[0] in " \t" or not text.strip("]} \t")):
            if indented.tell() <= MAX_LINE_LENGTH:  # Past that it is refused, and need not be kept.
                indented.write(text)
            continue
        if start:
            yield start, indented.getvalue()
        start = place if _OPENS_INDENTED.fullmatch(text) else None
        if start:
            indented = io.StringIO()
            indented.write(text)
        else:
            yield place, text
    if start:
        yield start, indented.getvalue()


def _lines(file: Path, skipped: list[Skipped]) -> Iterator[tuple[FileLine, str]]:
    name, number = str(file), 1
    try:
        with file.open("rb") as raw:
            if raw.peek(4).startswith(b"PK\x03\x04"):
                skipped.append(Skipped(name, 1, "a zip archive, such as a saved model", True))
                return
            if raw.seekable():
                _measure(raw)
            stream = _as_text(raw)
            while line := stream.readline(MAX_LINE_LENGTH + 1):
                if len(skipped) > MAX_SKIPPED:
                    raise unpacking.TooLargeError(
                        f"more than {MAX_SKIPPED:,} unusable lines, which is the limit"
                    )
                if len(line) > MAX_LINE_LENGTH and not line.endswith("\n"):
                    skipped.append(Skipped(name, number, f"over {MAX_LINE_LENGTH:,} characters"))
                    while line and not line.endswith("\n"):
                        line = stream.readline(2**20)
                elif line.lstrip(_PADDING):
                    yield FileLine(name, number), line
                if line.startswith(_ZEROS):
                    skipped.append(Skipped(name, number, "zeros, where a crash lost data"))
                number += 1
    except unpacking.TooLargeError as error:
        skipped.insert(0, Skipped(name, number, f"a file of {error}"))
    except _BAD_GZIP:
        skipped.append(Skipped(name, number, "the gzip data is cut short or damaged from here on"))
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None


def _measure(raw: io.BufferedReader) -> None:
    """Takes a small part of the time that parsing would, so that a refusal is quick."""
    lines = 0
    with suppress(*_BAD_GZIP):  # What comes before the damage can still be read.
        for chunk in unpacking.chunks(raw, MAX_FILE_BYTES):
            lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
            if lines > MAX_FILE_LINES:
                raise unpacking.TooLargeError(
                    f"more than {MAX_FILE_LINES:,} lines, which is the limit"
                )
    raw.seek(0)


def _as_text(raw: io.BufferedReader) -> io.TextIOWrapper:
    """A byte that is not UTF-8 is kept as a surrogate, so that only its own line is refused."""
    stream = unpacking.stream(raw)
    if stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return io.TextIOWrapper(stream, "utf-16", "replace")
    return io.TextIOWrapper(stream, "utf-8", "surrogateescape")


def _require_within_limits(text: str) -> None:
    if len(text) > MAX_LINE_LENGTH:
        raise unpacking.TooLargeError(f"over {MAX_LINE_LENGTH:,} characters")
    if len(text) > MAX_LINE_VALUES and sum(map(text.count, "{[,")) > MAX_LINE_VALUES:
        raise unpacking.TooLargeError(f"over {MAX_LINE_VALUES:,} values")


def _refusal(place: FileLine, text: str, error: Exception) -> Skipped:
    """It is harmless only if it can be no part of a trace, since a gate passes over what is."""
    if isinstance(error, unpacking.TooLargeError):
        return Skipped(*place, str(error))
    if isinstance(error, RecursionError):
        return Skipped(*place, "nested deeper than Python's recursion limit")
    if isinstance(error, UnicodeError) or "\0" in text:
        return Skipped(*place, "damaged, or not UTF-8 or UTF-16 with a byte-order mark")
    if str(error).startswith(NOT_OTLP):  # Whole JSON, of another kind.
        array = " (a JSON array: `jq -c '.[]'` converts it)" if text.startswith("[{") else ""
        return Skipped(*place, f"{error}{array}", harmless=True)
    torn = f"torn or malformed ({str(error)[:200]})"
    if _OPENS_OTHER_SIGNAL.match(text):
        return Skipped(*place, torn, harmless='"resourceSpans"' not in text)
    if _MAY_OPEN_SPANS.match(text) or _PIECE_OF_SPANS.search(text):
        return Skipped(*place, torn)
    return Skipped(*place, NOT_OTLP, harmless=True)
