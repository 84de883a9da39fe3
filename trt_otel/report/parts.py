"""The model of a report: the few kinds of part that builders make and that every format renders."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

Tone = Literal["", "good", "warning", "bad", "quiet"]
Style = Literal[
    "prose",  # Sentences, in which `backticks` mark code.
    "aside",  # Prose that matters less.
    "strong",  # Prose that matters more.
    "term",  # A word that its sentence defines.
    "name",  # A model's. From here on the text is not prose, and is shown exactly as it is.
    "subject",  # The operator or function that a card is about.
    "exact",  # A path, a setting or an id.
    "quote",  # A message or a line of code, with its own line breaks.
    "badge",  # An outcome or a reason.
    "mark",  # A reservation about an outcome.
]
PROSE = ("prose", "aside", "strong", "term")


class Words(NamedTuple):
    """Text in one style. It never holds markup: each format escapes it."""

    text: str
    style: Style = "prose"
    tone: Tone = ""
    link: str = ""  # The anchor of a group or a card.


Line = str | Words | Sequence["Line"]  # A string is prose, and a sequence is run together.


def words(line: Line) -> list[Words]:
    """Its pieces in order, without the empty ones."""
    if isinstance(line, Words):
        return [line] if line.text else []
    if isinstance(line, str):
        return [Words(line)] if line else []
    return [each for piece in line for each in words(piece)]


def rows(line: Line) -> list[list[Words]]:
    """Its pieces, split at the line breaks."""
    found: list[list[Words]] = []
    for piece in words(line):
        for index, text in enumerate(piece.text.expandtabs(4).replace("\r\n", "\n").split("\n")):
            if index or not found:
                found.append([])
            found[-1].append(piece._replace(text=text))
    return found


def joined(separator: str, lines: Sequence[Line]) -> Line:
    """As `str.join`, without the empty lines."""
    filled = filter(None, map(words, lines))
    return [(separator, line) if index else line for index, line in enumerate(filled)]


def defining(prose: str) -> Line:
    """Our own sentences, in which each *term* that they define stands between stars."""
    return [Words(text, "term" if n % 2 else "prose") for n, text in enumerate(prose.split("*"))]


class Paragraph(NamedTuple):
    """A sentence or a few."""

    line: Line
    is_caption: bool = False  # It explains its neighbour, and matters less.


class Note(NamedTuple):
    """What the reader must not miss."""

    line: Line
    tone: Tone = "warning"


class Facts(NamedTuple):
    """Short texts by label. Only these may have line breaks."""

    by_label: Mapping[str, Line]

    @classmethod
    def of(cls, by_label: Mapping[str, Line]) -> "Facts":
        """Leaves out those that are empty."""
        return cls({label: line for label, line in by_label.items() if words(line)})


class Card(NamedTuple):
    """One thing to look into, such as a finding, a failure or a difference."""

    title: Sequence[Line]  # Its cells stand side by side.
    facts: Facts
    label: str = ""  # Its rank, or a word such as "FAIL".
    tone: Tone = ""
    anchor: str = ""


class Cell(NamedTuple):
    """A text in a table."""

    line: Line
    value: float | None = None  # What a number sorts by. None is not known.


class Table(NamedTuple):
    """The first `left` columns are words, and the rest numbers."""

    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    left: int = 1

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, Cell | None]], left: int = 1) -> "Table":
        """From each row's cells by header. A column that no row has a cell in is left out."""
        headers = [header for header in rows[0] if any(row[header] for row in rows)]
        return cls(headers, [[row[h] or Cell("-") for h in headers] for row in rows], left)


class Group(NamedTuple):
    """A heading, and what stands under it."""

    title: Sequence[Line]  # Its cells stand side by side.
    parts: Sequence["Part"]
    anchor: str = ""
    fold: Literal["", "open", "shut"] = ""  # How it starts, if the reader can shut it.


# The drawings. A format that cannot draw shows a drawing's `plain`, which says the same.


class Tiles(NamedTuple):
    """A few large figures, each with what it counts."""

    figures: Sequence[tuple[str, Line]]

    @property
    def plain(self) -> Paragraph:
        return Paragraph(joined("; ", [(figure, " ", what) for figure, what in self.figures]))


class Slice(NamedTuple):
    """A share of a bar."""

    label: str
    figure: str
    amount: float
    colour: str  # A name in the style sheet. Any other is grey.
    note: str = ""


class Bar(NamedTuple):
    """A whole, divided to scale."""

    caption: str
    slices: Sequence[Slice]
    is_sequence: bool = False  # The slices happen one after another.

    def share(self, piece: Slice) -> float:
        """From 0 to 1."""
        return piece.amount / (sum(each.amount for each in self.slices) or 1)

    @property
    def plain(self) -> Table:
        rows = (
            (_noted(each.label, each.note), each.figure, f"{self.share(each):.0%}")
            for each in self.slices
        )
        return Table((self.caption, "", "Share"), [list(map(Cell, row)) for row in rows])


class Step(NamedTuple):
    """A row of a waterfall."""

    label: str
    figure: str
    stretches: Sequence[tuple[str, float, float]] = ()  # Colour, start and end, from 0 to 1.
    note: str = ""
    steps: Sequence["Step"] = ()
    is_open: bool = False


class Waterfall(NamedTuple):
    """A timeline of steps within steps."""

    caption: str
    steps: Sequence[Step]

    @property
    def plain(self) -> Table:
        def rows(steps: Sequence[Step], margin: str) -> Iterator[list[Cell]]:
            for step in steps:
                yield [Cell((margin, _noted(step.label, step.note))), Cell(step.figure)]
                yield from rows(step.steps, margin + ". ")

        return Table((self.caption, "Time"), list(rows(self.steps, "")))


def _noted(label: str, note: str) -> Line:
    return joined(": ", [Words(label, "exact"), Words(note, "aside")])


Drawing = Tiles | Bar | Waterfall
Part = Group | Paragraph | Note | Facts | Card | Table | Drawing


def shown(parts: Iterable[Part]) -> Iterator[Part]:
    """Those with something in them, so that a builder need not ask before it adds one."""
    return (part for part in parts if not _is_empty(part))


def _is_empty(part: Part) -> bool:
    match part:
        case Paragraph(line):
            return not words(line)
        case Facts(content) | Tiles(content) | Bar(_, content) | Waterfall(_, content):
            return not content
    return False


class Report(NamedTuple):
    """All that a command has to say. A document has the title, and a terminal needs none."""

    parts: Iterable[Part]  # They may be built as they are read, and so be read only once.
    title: str = ""
    subject: str = ""
    contents: Sequence[Words] = ()  # Links to its main groups, for a format that has links.
