"""Renders a report as text, with rich: coloured and wrapped on a terminal, plain in a pipe."""

from collections.abc import Iterable, Mapping
from typing import TextIO

from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from trt_otel.report import parts, units
from trt_otel.report.parts import Card, Facts, Group, Line, Note, Paragraph, Part, Report, Table

Styled = str | tuple[str, str]  # Text, or text and its style in rich's terms.

_WIDEST = 120
_STYLES = {"aside": "dim", "strong": "bold", "name": "bold", "subject": "bold cyan"}
_STYLES |= {"mark": "magenta", "good": "green", "warning": "yellow", "bad": "red", "quiet": "dim"}


def write(report: Report, file: TextIO) -> None:
    """The parts, with no title."""
    _show_all(Printer(file), report.parts, 0)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which here means a finding.


class Printer:
    """No text is taken for markup, and no control character gets through."""

    def __init__(self, file: TextIO) -> None:
        self._console = _Console(file=file, force_jupyter=False)
        self._wraps = self._console.is_terminal
        if not self._wraps:
            self._console.width = 10_000

    def line(self, *pieces: Styled, indent: int = 0, label: Styled = "") -> None:
        """What has to wrap hangs under the text, clear of the label."""
        if not self._wraps:  # With no colours either, rich would only be slow.
            plain = "".join(each if isinstance(each, str) else each[0] for each in (label, *pieces))
            self._console.file.write((" " * indent + self._styled(plain)[0]).rstrip() + "\n")
            self._console.file.flush()
            return
        margin = Text(" " * indent) + self._text(label)
        text = self._text(*pieces)
        room = max(20, min(self._console.width, _WIDEST) - margin.cell_len)
        for row in text.wrap(self._console, room):
            row = margin + row
            row.rstrip()
            self._console.print(row, soft_wrap=True)
            margin = Text(" " * margin.cell_len)

    def facts(self, facts: Mapping[str, Line], indent: int, width: int = 8) -> None:
        """Each text that is not empty, after its label."""
        for label, line in facts.items():
            heading = f"{label:{width - 1}} "
            for row in parts.rows(line):
                style = "green" if label == "fix" else "dim"
                self.line(*_pieces(row), indent=indent, label=(heading, style))
                heading = " " * len(heading)

    def table(self, table: Table, indent: int) -> None:
        """Numbers are aligned to the right."""
        grid = RichTable(box=None, pad_edge=False, header_style="dim")
        for index, header in enumerate(table.headers):
            text = self._text(header)
            grid.add_column(
                text, justify="left" if index < table.left else "right", overflow="fold"
            )
        for row in table.rows:
            grid.add_row(*(self._text(*_pieces(cell.line)) for cell in row))
        self._console.print(Padding(grid, (0, 0, 0, indent), expand=False))

    def _text(self, *pieces: Styled) -> Text:
        return Text.assemble(*map(self._styled, pieces))

    def _styled(self, piece: Styled) -> tuple[str, str]:
        words, style = (piece, "") if isinstance(piece, str) else piece
        encoding = self._console.encoding
        return units.printable(words).encode(encoding, "backslashreplace").decode(encoding), style


def _show_all(printer: Printer, content: Iterable[Part], indent: int) -> None:
    previous: Part | None = None
    for part in parts.shown(content):
        part = part.plain if isinstance(part, parts.Drawing) else part
        if _needs_a_gap(previous, part, is_under_a_title=indent > 0):
            printer.line()
        _show(printer, part, indent)
        previous = part


def _needs_a_gap(previous: Part | None, part: Part, is_under_a_title: bool) -> bool:
    """A blank line sets off whatever has several lines, or is of another kind."""
    match previous, part:
        case None, _:
            return is_under_a_title and isinstance(part, Card) and bool(part.facts.by_label)
        case Card(), Card() | Paragraph():
            return bool(previous.facts.by_label)
        case (Note(), Note()) | (Paragraph(), Paragraph() | Facts()) | (Table(), Paragraph()):
            return False
    return True


def _show(printer: Printer, part: Part, indent: int) -> None:
    match part:
        case Group():
            printer.line(*_pieces(parts.joined("  ", part.title)), indent=indent)
            is_subheading = indent and not part.fold
            _show_all(printer, part.parts, indent if is_subheading else indent + 2)
        case Paragraph(line, is_caption):
            printer.line(*_pieces(line, "dim" * is_caption), indent=indent)
        case Note(line, tone):
            sign = "!  " if tone in ("warning", "bad") else ""
            printer.line(*_pieces(line), indent=indent, label=(sign, _STYLES.get(tone, "")))
        case Facts(by_label):
            longest = max(map(len, by_label), default=0)
            printer.facts(by_label, indent, 8 if longest < 8 else longest + 2)
        case Card(title, facts, label, tone):
            margin = label and label + (" " if label.endswith(".") else "  ")
            pieces = _pieces(parts.joined("  ", title))
            printer.line(*pieces, indent=indent, label=(margin, _STYLES.get(tone, "")))
            _show(printer, facts, indent + (len(margin) or 3))
        case Table():
            printer.table(part, indent)


def _pieces(line: Line, base: str = "") -> list[Styled]:
    return [
        (
            f"[{words.text}]" if words.style == "mark" else words.text,
            " ".join(filter(None, (base, _STYLES.get(words.style), _STYLES.get(words.tone)))),
        )
        for words in parts.words(line)
    ]
