"""Renders a report as one HTML page that needs nothing else."""

import base64
import hashlib
import re
from importlib import resources
from typing import TextIO

import jinja2
from markupsafe import Markup, escape

from trt_otel import __version__
from trt_otel.report import parts, units
from trt_otel.report.parts import Line, Report, Words

_LINE_NUMBER = re.compile(r"(?:\b[\w.-]{1,32})?:\d+|\bline \d+")
_TAGS = {"strong": "b", "name": "b", "term": "dfn", "aside": "small", "subject": "code"}
_TAGS |= {"quote": "code"}


def write(report: Report, file: TextIO) -> None:
    """The template has a macro for each kind of part, by the name of its class."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_without_controls,
    )
    environment.filters |= {"line": _line, "kind": lambda part: type(part).__name__}
    script = _asset("page.js")
    chunks = environment.from_string(_asset("page.html")).generate(
        report=report,
        parts=parts,
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )
    # ASCII stays right whatever encoding a shell's redirection gives it.
    file.writelines(chunk.encode("ascii", "xmlcharrefreplace").decode() for chunk in chunks)


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(f"templates/{name}").read_text("utf-8")


def _without_controls(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str) or value.isprintable():
        return value
    return "\n".join(map(units.printable, value.expandtabs(4).replace("\r\n", "\n").split("\n")))


def _line(line: Line) -> Markup:
    return Markup("".join(map(_words, parts.words(line))))


def _words(words: Words) -> str:
    text = str(escape(_without_controls(words.text)))
    if words.style == "exact" or ".py:" in text:  # A long path may wrap, but not in its number.
        text = _LINE_NUMBER.sub(r'<span class="whole">\g<0></span>', text)
    if words.style in parts.PROSE and "`" in text:
        text = re.sub("`([^`\n]+)`", r"<code>\1</code>", text)
    if words.style not in ("prose", "exact") or words.tone:
        tag = _TAGS.get(words.style, "span")
        classes = f"{words.style} {words.tone}".strip()
        text = f'<{tag} class="{classes}">{text}</{tag}>'
    return f'<a href="#{words.link}">{text}</a>' if words.link else text
