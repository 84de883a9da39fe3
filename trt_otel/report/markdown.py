"""Renders a report as GitHub's Markdown, in which users' text stays text."""

import html
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TextIO

from trt_otel.report import parts, units
from trt_otel.report.parts import (
    Card,
    Facts,
    Group,
    Line,
    Note,
    Paragraph,
    Part,
    Report,
    Table,
    Words,
)

_WORD = re.compile(r"(?:`[^`]+`|[^ ])+")
# Markup, and then a mention, a reference, an emoji or an address: GitHub acts on those even when
# they are escaped.
_ACTIVE = re.compile(r"[\\`*_\[\]<>|~&$!]|[@#]|:[^ ]|www\.|GH-[0-9]", re.IGNORECASE)
_FOOTNOTE_OR_TIME = re.compile(r"[0-9.%]*\*|\d\d:\d\d:\d\d")


def write(report: Report, file: TextIO) -> None:
    """The title, and the parts under it."""
    file.write(f"## {_line(report.title)}\n")
    file.writelines(f"\n{block}\n" for block in _blocks(report.parts, is_top=True))


def _blocks(content: Iterable[Part], is_top: bool = False) -> Iterator[str]:
    for part in parts.shown(content):
        match part.plain if isinstance(part, parts.Drawing) else part:
            case Group(title, inner, fold=""):
                heading = _line(parts.joined(" · ", title), is_heading=True)
                # A lesser heading would seem to reach past its group's end.
                yield f"### {heading}" if is_top else f"**{heading}**"
                yield from _blocks(inner)
            case Group(title, inner, fold=fold):
                summary = _line(parts.joined(" · ", title), _html_code, is_heading=True)
                yield f"<details{' open' * (fold == 'open')}><summary>{summary}</summary>"
                yield from _blocks(inner)
                yield "</details>"
            case Paragraph(line):
                yield _line(line)
            case Note(line):
                yield f"> {_line(line)}"
            case Facts() as facts:
                yield "\n".join(_facts(facts))
            case Card(title, facts, label):
                heading = _line(parts.joined(" · ", title))
                yield "\n".join([f"**{label}** {heading}" if label else heading, *_facts(facts)])
            case Table(headers, rows, left):
                rule = ["---" if index < left else "--:" for index in range(len(headers))]
                cells = ([_line(cell.line) for cell in row] for row in rows)
                yield "\n".join(map(_row, (list(map(_line, headers)), rule, *cells)))


def _row(cells: Sequence[str]) -> str:
    # A bar ends a cell even inside a code span.
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _facts(facts: Facts) -> Iterator[str]:
    for label, line in facts.by_label.items():
        rows, (first, *others) = parts.rows(line), parts.words(line)
        if first.style == "quote" and len(rows) > 1 and not others:
            rule = "``" + _fence(first.text)
            texts = (units.printable("".join(words.text for words in row)) for row in rows)
            yield "\n  ".join([f"- {label}:", rule, *texts, rule])
        else:
            yield f"- {label}: " + "<br>".join(map(_line, rows))


def _fence(text: str) -> str:
    """More backticks than any run of them in the text."""
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))


def _code(text: str) -> str:
    padding = " " if "`" in text else ""
    return f"{_fence(text)}{padding}{text}{padding}{_fence(text)}"


def _html_code(text: str) -> str:
    """For a summary, in which GitHub reads no Markdown."""
    return f"<code>{html.escape(text)}</code>"


def _line(line: Line, code: Callable[[str], str] = _code, is_heading: bool = False) -> str:
    def word(match: re.Match[str]) -> str:
        if span := re.fullmatch(r"(\(?)`([^`]+)`([).,;:]*)", match[0]):
            return span[1] + code(span[2]) + span[3]
        if _FOOTNOTE_OR_TIME.fullmatch(match[0]):
            return match[0].replace("*", "\\*")
        return code(match[0]) if _ACTIVE.search(match[0]) else match[0]

    def piece(words: Words) -> str:
        text = units.printable(words.text)
        if words.style not in (*parts.PROSE, "badge", "mark"):
            return code(text.strip()) if text.strip() else text
        text = _WORD.sub(word, text)
        if words.style == "strong" and not is_heading:
            return f"**{text}**"
        return f"({text})" if words.style == "mark" and not is_heading else text

    return "".join(map(piece, parts.words(line)))
