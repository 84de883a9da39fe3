"""Reads JSON files, gzipped or not, within limits. A small file can unpack to any size."""

import gzip
import io
from collections.abc import Iterator

# A value takes some tens of bytes once it is parsed, however short its text. Real files have
# 10 bytes or more for each comma.
FREE_VALUES = 1_000_000
LEAST_BYTES_A_VALUE = 6


class TooLargeError(ValueError):
    """The message says how much there is, as in "more than 2 MB, which is the limit"."""


def stream(file: io.BufferedReader) -> gzip.GzipFile | io.BufferedReader:
    """The file's content, from where it stands."""
    return gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file


def chunks(file: io.BufferedReader, most_bytes: int) -> Iterator[bytes]:
    """The same in pieces. Raises `TooLargeError` as soon as it is past a limit."""
    source, size, values = stream(file), 0, 0
    while chunk := source.read(1 << 20):
        size, values = size + len(chunk), values + chunk.count(b",")
        if size > most_bytes:
            raise TooLargeError(f"more than {most_bytes // 1000**2:,} MB, which is the limit")
        if values > max(FREE_VALUES, size // LEAST_BYTES_A_VALUE):
            raise TooLargeError(
                f"more than {FREE_VALUES:,} values of under {LEAST_BYTES_A_VALUE} bytes on "
                "average, which is the limit"
            )
        yield chunk
