"""Reads OTLP JSON Lines from files and folders, skipping what it cannot use."""

import codecs
import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

MAX_LINE_LENGTH = 64 * 2**20  # Characters: room for a Collector's batch of many compilations.
SIGNALS = ("resourceSpans", "resourceMetrics", "resourceLogs")
NOT_OTLP = "not an OTLP export request"

# Also what log rotation makes of such a name: "traces.jsonl.1", "traces.json.2.gz".
_FILE_NAME = re.compile(r"\.(jsonl?|ndjson)([.-][0-9-]+)?(\.gz)?$", re.IGNORECASE)
# Joined files have byte-order marks in the middle, and a crash can leave a run of zeros.
_PADDING = " \t\n\0\x1a\ufeff"
_UNDECODED = re.compile("[\udc80-\udcff]")

Request = TypeVar("Request")
StrPath = str | os.PathLike[str]


class InputError(ValueError):
    """A path cannot be read. The message names it and the cause."""


class Place(NamedTuple):
    file: str
    line: int


@dataclass(frozen=True, slots=True)
class Skipped:
    file: str
    line: int
    cause: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.cause}"


def find_files(paths: Iterable[StrPath] | StrPath) -> list[Path]:
    """Each file that is named, and the JSON files at any depth in each folder."""
    files: list[Path] = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        try:
            path.stat()
            files += sorted(_files_in(path)) if path.is_dir() else [path]
        except FileNotFoundError:
            raise InputError(f"{path} does not exist") from None
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
    return list(dict.fromkeys(files))


def parse_request(text: str) -> dict[str, Any]:
    request = json.loads(text)
    if not isinstance(request, dict) or not any(signal in request for signal in SIGNALS):
        raise ValueError(NOT_OTLP)
    return request


def requests(
    paths: Iterable[StrPath] | StrPath, skipped: list[Skipped], parse: Callable[[str], Request]
) -> Iterator[tuple[Place, Request]]:
    """Each line that `parse` takes, such as `parse_request`. The rest are added to `skipped`."""
    for file in find_files(paths):
        for place, text in _lines(file, skipped):
            try:
                request = parse(text)
            except RecursionError:
                skipped.append(Skipped(*place, "nested deeper than Python's recursion limit"))
            except ValueError as error:
                skipped.append(Skipped(*place, _cause(text, error)))
            else:
                yield place, request


def _files_in(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for parent, _, names in os.walk(folder, onerror=fail):
        paths = (Path(parent, name) for name in names if _FILE_NAME.search(name))
        # macOS leaves "._name" beside each file that it archives.
        yield from (path for path in paths if path.is_file() and not path.name.startswith("._"))


def _lines(file: Path, skipped: list[Skipped]) -> Iterator[tuple[Place, str]]:
    name, number = str(file), 1
    try:
        with file.open("rb") as raw, _as_text(raw) as stream:
            while line := stream.readline(MAX_LINE_LENGTH + 1):
                if len(line) > MAX_LINE_LENGTH and not line.endswith("\n"):
                    skipped.append(Skipped(name, number, f"over {MAX_LINE_LENGTH:,} characters"))
                    while line and not line.endswith("\n"):
                        line = stream.readline(2**20)
                elif not line.isascii() and _UNDECODED.search(line):
                    skipped.append(Skipped(name, number, "not UTF-8 or UTF-16 text"))
                elif text := line.strip(_PADDING):
                    yield Place(name, number), text
                number += 1
    except (EOFError, zlib.error, gzip.BadGzipFile):
        skipped.append(Skipped(name, number, "the gzip data is cut short or damaged from here on"))
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None


def _as_text(raw: io.BufferedReader) -> io.TextIOWrapper:
    stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
    start = stream.peek(2)[:2]
    if start in (codecs.BOM_UTF16_LE, b"{\0"):
        return io.TextIOWrapper(stream, "utf-16-le", "replace")
    if start in (codecs.BOM_UTF16_BE, b"\0{"):
        return io.TextIOWrapper(stream, "utf-16-be", "replace")
    return io.TextIOWrapper(stream, "utf-8", "surrogateescape")


def _cause(text: str, error: ValueError) -> str:
    if text == "[" or text.startswith("[{"):
        return "a JSON array, not one request a line (`jq -c '.[]'` converts it)"
    if text == "{":
        return "indented JSON, not one request a line (`jq -c` converts it)"
    if not text.startswith("{"):
        return NOT_OTLP
    return NOT_OTLP if str(error) == NOT_OTLP else f"torn or malformed ({str(error)[:200]})"
