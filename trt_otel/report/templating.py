"""Fills the HTML templates. A page that extends `base.html` needs nothing but itself."""

import base64
import hashlib
import re
from functools import cache
from importlib import resources
from typing import TextIO

import jinja2
from markupsafe import Markup, escape

from trt_otel import __version__
from trt_otel.report import profile_wording, units

_TEMPLATES = resources.files(__package__).joinpath("templates")
_LINE = re.compile(r"(?:\b[\w.-]{1,32})?:\d+|\bline \d+")


def render(template: str, file: TextIO, **values: object) -> None:
    """Writes a whole page. A macro sees `values` if it is imported `with context`."""
    script = _asset("page.js")
    sheets = sorted(each.name for each in _TEMPLATES.iterdir() if each.name.endswith(".css"))
    chunks = (
        _environment()
        .get_template(template)
        .generate(
            style=Markup("".join(map(_asset, sheets))),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            version=__version__,
            **values,
        )
    )
    # ASCII stays right whatever encoding a shell's redirection gives it.
    file.writelines(chunk.encode("ascii", "xmlcharrefreplace").decode() for chunk in chunks)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_without_controls,
    )
    environment.globals |= {"units": units, "profile_wording": profile_wording}
    environment.filters |= {"prose": _prose, "places": _places, "short": _short_operator}
    return environment


def _asset(name: str) -> str:
    return _TEMPLATES.joinpath(name).read_text("utf-8")


def _without_controls(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str) or value.isprintable():
        return value
    return "\n".join(map(units.printable, value.expandtabs(4).splitlines()))


def _prose(text: str) -> Markup:
    """Shows `code` as code."""
    escaped = str(_places(text) if ".py:" in text else escape(_without_controls(text)))
    return Markup(re.sub("`([^`\n]+)`", r"<code>\1</code>", escaped))


def _places(text: str) -> Markup:
    """Lets a long path wrap anywhere but inside its line number."""
    escaped = str(escape(_without_controls(text)))
    return Markup(_LINE.sub(r'<span class="whole">\g<0></span>', escaped))


def _short_operator(name: str) -> str:
    return name.removeprefix("torch.ops.").removesuffix(".default")
