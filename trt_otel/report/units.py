"""Numbers and users' text, made fit to read."""

import os
import re
from contextlib import suppress
from datetime import datetime, timezone

from trt_otel.runtime.text import printable as printable
from trt_otel.runtime.text import some as some

_INSTALLED = re.compile(r".*[/\\](site|dist)-packages[/\\]")

APPROXIMATE = " (approximate)"


def path(file: str) -> str:
    """From the package for an installed file, and from the working directory for one under it."""
    if installed := _INSTALLED.match(file):
        return file[installed.end() :]
    with suppress(OSError):  # The working directory has been deleted.
        return file.removeprefix(os.getcwd() + os.sep)
    return file


def place(file: str, line: int, approximate: bool = False) -> str:
    """`file:line`, marked if it is only an enclosing frame. Nothing if the file is not known."""
    return f"{path(file)}:{line}{APPROXIMATE if approximate else ''}" if file else ""


def short_operator(name: str) -> str:
    """Without what most operators' names have in common."""
    return name.removeprefix("torch.ops.").removesuffix(".default")


def count(number: int, noun: str, plural: str = "") -> str:
    """The number with its noun, such as "2 nodes"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float | None) -> str:
    """Never rounds to 0% or 100% what is not."""
    if share is None:
        return "-"
    if 0 < share < 1:
        return f"{min(max(share, 0.001), 0.999):.1%}"
    return f"{share:.0%}"


def duration(seconds: float) -> str:
    """In the unit that suits it, from milliseconds to hours."""
    if seconds < 0.00995:
        return f"{seconds * 1000:.1f} ms"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def ms(milliseconds: float | None) -> str:
    """Three figures, down to a microsecond."""
    if milliseconds is None:
        return "-"
    if 0 < milliseconds < 0.0005:
        return "under 0.001 ms"
    decimals = 3 if milliseconds < 0.1 else 2 if milliseconds < 10 else 1
    return f"{milliseconds:,.{decimals if milliseconds else 0}f} ms"


def times(count: float | None) -> str:
    """A count for one call, which is an average and need not be whole."""
    return "-" if count is None else f"{count:,.2f}".rstrip("0").rstrip(".")


def size(byte_count: float) -> str:
    """In decimal units."""
    for unit in ("B", "kB", "MB", "GB"):
        if byte_count < 999.95:
            return f"{byte_count:.{0 if unit == 'B' else 1}f} {unit}"
        byte_count /= 1000
    return f"{byte_count:,.1f} TB"


def moment(nanoseconds: int) -> str:
    """The date and time, to the second."""
    return f"{datetime.fromtimestamp(nanoseconds // 10**9, timezone.utc):%Y-%m-%d %H:%M:%S} UTC"


def timestamp(nanoseconds: int) -> str:
    """In ISO 8601."""
    return datetime.fromtimestamp(nanoseconds / 1e9, timezone.utc).isoformat(
        timespec="milliseconds"
    )
