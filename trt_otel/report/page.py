"""The report as one HTML page that needs nothing else."""

import base64
import hashlib
import re
from functools import cache
from importlib import resources
from typing import TextIO

import jinja2
from markupsafe import Markup, escape

from trt_otel import __version__
from trt_otel.records import Compilation, Phase
from trt_otel.records.model import ModelRun
from trt_otel.report import overview, units, wording
from trt_otel.storage.reading import Recording

FALLBACK_ROWS = 2000


def write(recording: Recording, file: TextIO) -> None:
    report = overview.of(recording, overview.MOST_DETAILED)
    rows = [(model, fallback) for model in report.models for fallback in model.fallbacks]
    rows.sort(key=lambda row: row[1].rank)
    script = _asset("page.js")
    chunks = _template().generate(
        report=report,
        rows=rows[:FALLBACK_ROWS],
        omitted_rows=max(0, len(rows) - FALLBACK_ROWS),
        style=Markup(_asset("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
    )
    # ASCII stays right whatever encoding a shell's redirection gives it.
    file.writelines(chunk.encode("ascii", "xmlcharrefreplace").decode() for chunk in chunks)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_without_controls,
    )
    environment.globals |= {"units": units, "wording": wording, "ModelRun": ModelRun, "bar": _bar}
    environment.filters |= {"prose": _prose, "short": _short_operator}
    return environment.get_template("page.html")


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath("templates", name).read_text("utf-8")


def _without_controls(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str) or value.isprintable():
        return value
    return "\n".join(map(units.printable, value.expandtabs(4).splitlines()))


def _prose(text: str) -> Markup:
    """Shows `code` as code."""
    escaped = str(escape(_without_controls(text)))
    return Markup(re.sub("`([^`\n]+)`", r"<code>\1</code>", escaped))


def _short_operator(name: str) -> str:
    return name.removeprefix("torch.ops.").removesuffix(".default")


def _bar(phase: Phase, compilation: Compilation) -> str:
    """A span's place in the waterfall, as CSS."""
    whole = max(1, compilation.end_ns - compilation.start_ns)
    start, end = (
        min(max((moment - compilation.start_ns) / whole, 0), 1)
        for moment in (phase.start_ns, phase.end_ns)
    )
    return f"left:{start:.2%};width:{end - start:.2%}"
