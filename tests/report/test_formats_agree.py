"""Every format says all that the model of a report does, in its order, and nothing else."""

import dataclasses
import io
import json
import re
from html import unescape
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.report import samples
from trt_otel.compare import gate
from trt_otel.records import (
    Compilation,
    Fallback,
    ModelRun,
    OperatorTime,
    Profile,
    SavedModule,
    UntracedSite,
)
from trt_otel.report import (
    changes,
    console,
    document,
    markdown,
    measured,
    overview,
    page,
    parts,
    selection,
)
from trt_otel.report.parts import (
    Bar,
    Card,
    Facts,
    Group,
    Note,
    Paragraph,
    Step,
    Table,
    Tiles,
    Waterfall,
)
from trt_otel.storage.reading import read
from trt_otel.storage.recording import Recording

STORED = Path(__file__).parents[1] / "contract/stored"
RECORDS = (samples.compilation(), samples.BREAK, samples.PROFILE, samples.SAVED)
RUN, FAILED = ModelRun.of(RECORDS), ModelRun.of([samples.later(samples.failed(), -60)])
FULL = ModelRun.of([samples.graph(), dataclasses.replace(samples.PROFILE, gpu_ms=4.0)])
DETAILS = ("SUMMARY", "TERMINAL", "PULL_REQUEST", "PAGE")
BUILDERS = {
    "real models": lambda detail: overview.report(read(STORED / "recording-2"), detail),
    "two runs": lambda detail: overview.report(Recording([FAILED, RUN]), detail),
    "one graph": lambda detail: overview.report(Recording([RUN]), detail),
    "a profile": lambda detail: measured.report(samples.PROFILE, detail),
    "a diff": lambda _: changes.of_diff(gate.between([FULL], [RUN]), [(FULL, RUN)]),
}


def said(part, draws):
    """All the text in a part, in order."""
    if isinstance(part, parts.Drawing) and not draws:
        part = part.plain
    match part:
        case Group(title, inner):
            return [parts.joined(" ", title), *(said(each, draws) for each in parts.shown(inner))]
        case Paragraph(line) | Note(line):
            return line
        case Facts(by_label):
            return list(by_label.items())
        case Card(title, facts, label):
            return label, title, said(facts, draws)
        case Table(headers, rows):
            return headers, [[cell.line for cell in row] for row in rows]
        case Tiles(figures):
            return figures
        case Bar(caption, slices):
            return caption, [(each.label, each.figure, each.note) for each in slices]
        case Waterfall(caption, steps):
            return caption, [said(step, draws) for step in steps]
        case Step():
            return part.label, part.note, part.figure, [said(step, draws) for step in part.steps]
    raise AssertionError(f"this test does not know a {type(part).__name__}")


def letters(text):
    """The formats differ only in spaces and punctuation."""
    return re.sub(r"[\W]", "", text)


def visible(format, report):
    format.write(report, file := io.StringIO())
    text = file.getvalue()
    if format is console:
        return text
    if format is markdown:
        text = MarkdownIt("commonmark").enable("table").render(text).partition("</h2>")[2]
    else:
        text = re.search("<main>(.*)</main>", text, re.DOTALL)[1]
    return unescape(re.sub("<[^>]+>", "", text))


@pytest.mark.parametrize("detail", DETAILS)
@pytest.mark.parametrize("subject", BUILDERS)
def test_each_format_says_what_the_model_does(subject, detail):
    report = BUILDERS[subject](getattr(selection, detail))
    report = report._replace(parts=list(parts.shown(report.parts)))
    for format in (console, markdown, page):
        model = parts.words([said(part, draws=format is page) for part in report.parts])
        expected = letters("".join(words.text for words in model))
        assert len(expected) > 200
        assert letters(visible(format, report)) == expected, format.__name__


def test_json_has_the_models_order_and_words():
    recording = read(STORED / "recording-2")
    document.write(recording, file := io.StringIO())
    report = overview.report(recording, selection.PAGE)
    groups = [part for part in report.parts if re.fullmatch(r"model-\d+", part.anchor)]
    for group, model in zip(groups, json.loads(file.getvalue())["models"], strict=True):
        assert group.title[0].text.startswith(model["model_name"])
        assert parts.words(group.parts[0].line)[0].text == model["needs_attention"]
        found = [part for part in group.parts if isinstance(part, Card) and part.anchor]
        remedies = [finding["remedy"] for finding in model["latest_run"]["findings"]]
        assert [card.facts.by_label["fix"] for card in found] == remedies


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        (Compilation, "compilations 0"),
        (Fallback, "compilations 0 fallbacks 0"),
        (Fallback, "models 0 latest_run fallbacks 0"),
        (UntracedSite, "models 0 latest_run untraced 0"),
        (SavedModule, "models 0 latest_run saves 0"),
        (Profile, "models 0 latest_run profile"),
        (OperatorTime, "models 0 latest_run profile pytorch 0"),
    ],
)
def test_a_new_field_of_a_record_is_in_the_json(kind, path):
    wider = dataclasses.make_dataclass("Wider", [("novel", int, 7)], bases=(kind,), frozen=True)

    def widened(value):
        if isinstance(value, tuple):
            return tuple(map(widened, value))
        if not dataclasses.is_dataclass(value):
            return value
        fields = {f.name: widened(getattr(value, f.name)) for f in dataclasses.fields(value)}
        return (wider if type(value) is kind else type(value))(**fields)

    document.write(Recording([ModelRun.of(widened(RECORDS))]), file := io.StringIO())
    found = json.loads(file.getvalue())
    for step in path.split():
        found = found[int(step) if step.isdigit() else step]
    assert found["novel"] == 7
