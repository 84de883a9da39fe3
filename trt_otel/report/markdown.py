"""The report as GitHub's Markdown, for a pull request."""

from collections.abc import Iterator
from typing import TextIO

from trt_otel.records import Compilation, Failure, Fallback
from trt_otel.records.model import ModelRun
from trt_otel.report import overview, units, wording
from trt_otel.report.markup import code, fence, prose, table
from trt_otel.storage.reading import Recording

DETAILED = 25

_MERGED_MODELS = 5


def write(recording: Recording, file: TextIO) -> None:
    file.write("\n\n".join(filter(None, _blocks(overview.of(recording, DETAILED)))) + "\n")


def _blocks(report: overview.Overview) -> Iterator[str]:
    yield "## Torch-TensorRT compilation report"
    if report.total == 1:
        yield from _compilation(report.detailed[0])
    else:
        rows = ([code(wording.title(m)), _outcome(m), *report.figures(m)] for m in report.models)
        yield table(report.headers, rows, "ll")
        for model in report.models[:_MERGED_MODELS]:
            if model.fallbacks or model.failures:
                yield from _model(model)
        yield "<details><summary>Each compilation</summary>"
        for compilation in report.detailed:
            yield from _compilation(compilation)
        yield "</details>"
    yield from (f"> {prose(note)}" for note in (report.scope, *report.notes) if note)


def _model(model: ModelRun) -> Iterator[str]:
    yield f"### {code(wording.title(model))}: {_outcome(model)}"
    yield wording.result(model)
    for failure in model.failures[:3]:
        yield from _failure(failure)
    if model.fallbacks:
        headers = ("Operator", "Reason", "Nodes", "Estimated cost", "Where", "What to do")
        yield table(headers, map(_fallback, model.fallbacks), "llrlll")
    yield from (f"> {prose(note)}" for note in wording.notes(model))


def _compilation(compilation: Compilation) -> Iterator[str]:
    model = ModelRun(compilations=(compilation,))
    yield from _model(model)
    engines = "; ".join(wording.engines(compilation))
    facts = {
        "from": code(wording.origin(compilation)),
        "engines": prose(engines),
        "time": prose(f"{units.duration(model.seconds)}: {wording.times(model)}"),
    } | {label: code(text) for label, text in wording.environment(compilation).items()}
    yield "\n".join(f"- {label}: {text}" for label, text in facts.items() if text)


def _outcome(model: ModelRun) -> str:
    return prose(", ".join([model.outcome, *wording.marks(model)]))


def _failure(failure: Failure) -> Iterator[str]:
    yield f"**Failed:** {prose(wording.failure_title(failure))}"
    facts = wording.of_failure(failure)
    quoted = {label: facts.pop(label) for label in ("message", "TensorRT") if label in facts}
    yield "\n".join(f"- {label}: {prose(text)}" for label, text in facts.items())
    for label, text in quoted.items():
        rule = "``" + fence(text)
        yield "\n".join([f"{label}:", rule, *map(units.printable, text.splitlines()), rule])


def _fallback(fallback: Fallback) -> list[str]:
    reason = wording.CPU_ARTIFACT if fallback.cpu_artifact else code(fallback.reason)
    charged = f"charged to {code(wording.causes(fallback))}" if fallback.caused_by else ""
    return [
        code(fallback.operator),
        f"{reason} ({code(fallback.detail)})" if fallback.detail else reason,
        f"{fallback.count:,}",
        wording.cost(fallback) or charged,
        code(wording.where(fallback)),
        prose(wording.remedy(fallback)),
    ]
