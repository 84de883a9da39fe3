"""Writes lines and tables with rich: coloured and wrapped on a terminal, plain in a pipe."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from trt_otel.report import units

Part = str | tuple[str, str]  # Text, or text and its style.

_WIDEST = 120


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

    def line(self, *parts: Part, indent: int = 0, label: Part = "") -> None:
        """What has to wrap hangs under the text, clear of the label."""
        if not self._wraps:  # With no colours either, rich would only be slow.
            plain = "".join(self._styled(part)[0] for part in (label, *parts))
            self._console.file.write((" " * indent + plain).rstrip() + "\n")
            self._console.file.flush()
            return
        margin = Text(" " * indent) + self._text(label)
        text = self._text(*parts)
        room = max(20, min(self._console.width, _WIDEST) - margin.cell_len)
        for row in text.wrap(self._console, room):
            row = margin + row
            row.rstrip()
            self._console.print(row, soft_wrap=True)
            margin = Text(" " * margin.cell_len)

    def facts(self, facts: Mapping[str, str], indent: int, width: int = 8) -> None:
        """Each text that is not empty, after its label."""
        for label, text in facts.items():
            if not text:
                continue
            heading = f"{label:{width - 1}} "
            for row in text.expandtabs(4).replace("\r\n", "\n").split("\n"):
                self.line(row, indent=indent, label=(heading, "green" if label == "fix" else "dim"))
                heading = " " * len(heading)

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Part]], left: int) -> None:
        """The first `left` columns are words and the rest numbers."""
        table = Table(box=None, pad_edge=False, header_style="dim")
        for index, header in enumerate(headers):
            table.add_column(header, justify="left" if index < left else "right", overflow="fold")
        for row in rows:
            table.add_row(*map(self._text, row))
        self._console.print(table)

    def _text(self, *parts: Part) -> Text:
        return Text.assemble(*map(self._styled, parts))

    def _styled(self, part: Part) -> tuple[str, str]:
        words, style = (part, "") if isinstance(part, str) else part
        encoding = self._console.encoding
        return units.printable(words).encode(encoding, "backslashreplace").decode(encoding), style
