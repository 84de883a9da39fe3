"""Pieces of GitHub's Markdown in which users' text stays text."""

import re
from collections.abc import Iterable, Sequence

from trt_otel.report import units

_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&$!]")
# A mention, a reference, an emoji or an address: GitHub acts on these even when they are escaped.
_ACTIVE = re.compile(r"[@#]|:[^ ]|www\.|GH-[0-9]", re.IGNORECASE)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], alignment: str) -> str:
    """`alignment` has "l" or "r" for each column, and columns past its end are "r"."""
    rule = ["---" if side == "l" else "--:" for side in alignment.ljust(len(headers), "r")]
    # A bar ends a cell even inside a code span.
    cells = ([cell.replace("|", "\\|") for cell in row] for row in (headers, rule, *rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def code(text: str) -> str:
    """Any text as one code span."""
    text = units.printable(text).strip()
    padding = " " if "`" in text else ""
    return f"{fence(text)}{padding}{text}{padding}{fence(text)}" if text else ""


def fence(text: str) -> str:
    """More backticks than any run of them in the text."""
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))


def prose(text: str) -> str:
    """Keeps `code` as code, and makes all else plain."""
    words = re.findall(r"(?:`[^`]+`|[^ ])+", units.printable(text))
    return " ".join(map(_word, words))


def _word(word: str) -> str:
    if span := re.fullmatch(r"(\(?)`([^`]+)`([).,;:]*)", word):
        return span[1] + code(span[2]) + span[3]
    return code(word) if _SPECIAL.search(word) or _ACTIVE.search(word) else word
