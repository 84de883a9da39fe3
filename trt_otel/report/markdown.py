"""The report as GitHub's Markdown, for a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from trt_otel.records import Compilation, Failure, Fallback
from trt_otel.records.model import ModelRun
from trt_otel.report import overview, units, wording
from trt_otel.storage.reading import Recording

DETAILED = 25

_MERGED_MODELS = 5
_SPECIAL = re.compile(r"[\\`*_\[\]<>|~&$!]")
# A mention, a reference, an emoji or an address: GitHub acts on these even when they are escaped.
_ACTIVE = re.compile(r"[@#]|:[^ ]|www\.|GH-[0-9]", re.IGNORECASE)


def write(recording: Recording, file: TextIO) -> None:
    file.write("\n\n".join(filter(None, _blocks(overview.of(recording, DETAILED)))) + "\n")


def _blocks(report: overview.Overview) -> Iterator[str]:
    yield "## Torch-TensorRT compilation report"
    if report.total == 1:
        yield from _compilation(report.detailed[0])
    else:
        rows = ([_code(wording.title(m)), _outcome(m), *report.figures(m)] for m in report.models)
        yield _table(report.headers, rows, "ll")
        for model in report.models[:_MERGED_MODELS]:
            if model.fallbacks or model.failures:
                yield from _model(model)
        yield "<details><summary>Each compilation</summary>"
        for compilation in report.detailed:
            yield from _compilation(compilation)
        yield "</details>"
    yield from (f"> {_prose(note)}" for note in (report.scope, *report.notes) if note)


def _model(model: ModelRun) -> Iterator[str]:
    yield f"### {_code(wording.title(model))}: {_outcome(model)}"
    yield wording.result(model)
    for failure in model.failures[:3]:
        yield from _failure(failure)
    if model.fallbacks:
        headers = ("Operator", "Reason", "Nodes", "Estimated cost", "Where", "What to do")
        yield _table(headers, map(_fallback, model.fallbacks), "llrlll")
    yield from (f"> {_prose(note)}" for note in wording.notes(model))


def _compilation(compilation: Compilation) -> Iterator[str]:
    model = ModelRun(compilations=(compilation,))
    yield from _model(model)
    engines = "; ".join(wording.engines(compilation))
    facts = {
        "from": _code(wording.origin(compilation)),
        "engines": _prose(engines),
        "time": _prose(f"{units.duration(model.seconds)}: {wording.times(model)}"),
    } | {label: _code(text) for label, text in wording.environment(compilation).items()}
    yield "\n".join(f"- {label}: {text}" for label, text in facts.items() if text)


def _outcome(model: ModelRun) -> str:
    return _prose(", ".join([model.outcome, *wording.marks(model)]))


def _failure(failure: Failure) -> Iterator[str]:
    yield f"**Failed:** {_prose(wording.failure_title(failure))}"
    facts = wording.of_failure(failure)
    quoted = {label: facts.pop(label) for label in ("message", "TensorRT") if label in facts}
    yield "\n".join(f"- {label}: {_prose(text)}" for label, text in facts.items())
    for label, text in quoted.items():
        fence = "``" + _fence(text)
        yield "\n".join([f"{label}:", fence, *map(units.printable, text.splitlines()), fence])


def _fallback(fallback: Fallback) -> list[str]:
    reason = wording.CPU_ARTIFACT if fallback.cpu_artifact else _code(fallback.reason)
    charged = f"charged to {_code(wording.causes(fallback))}" if fallback.caused_by else ""
    return [
        _code(fallback.operator),
        f"{reason} ({_code(fallback.detail)})" if fallback.detail else reason,
        f"{fallback.count:,}",
        wording.cost(fallback) or charged,
        _code(wording.where(fallback)),
        _prose(wording.remedy(fallback)),
    ]


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]], alignment: str) -> str:
    rule = ["---" if side == "l" else "--:" for side in alignment.ljust(len(headers), "r")]
    # A bar ends a cell even inside a code span.
    cells = ([cell.replace("|", "\\|") for cell in row] for row in (headers, rule, *rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _code(text: str) -> str:
    text = units.printable(text).strip()
    padding = " " if "`" in text else ""
    return f"{_fence(text)}{padding}{text}{padding}{_fence(text)}" if text else ""


def _fence(text: str) -> str:
    return "`" * (1 + max(map(len, re.findall("`+", text)), default=0))


def _prose(text: str) -> str:
    """Keeps `code` as code, and makes all else plain."""
    words = re.findall(r"(?:`[^`]+`|[^ ])+", units.printable(text))
    return " ".join(map(_word, words))


def _word(word: str) -> str:
    if code := re.fullmatch(r"(\(?)`([^`]+)`([).,;:]*)", word):
        return code[1] + _code(code[2]) + code[3]
    return _code(word) if _SPECIAL.search(word) or _ACTIVE.search(word) else word
