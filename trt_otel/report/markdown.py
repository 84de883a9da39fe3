"""The report as GitHub's Markdown, for a pull request."""

from collections.abc import Iterator
from typing import TextIO

from trt_otel.records import Compilation, Failure, findings
from trt_otel.records.findings import Finding
from trt_otel.records.model import ModelRun
from trt_otel.report import facts, overview, profile_markdown, profile_wording, units, wording
from trt_otel.report.markup import code, fence, prose, table
from trt_otel.storage.recording import Recording

DETAILED = 25  # Models, and compilations.

_NAMED = 5  # Of the fallbacks that follow from one.
_HEADERS = ("What", "Reason", "Nodes", "Cost", "Where", "Why, and what to do")


def write(recording: Recording, file: TextIO) -> None:
    """The latest run of each model, and then each graph."""
    report = overview.of(recording, DETAILED)
    blocks = _blocks(report, with_table=len(recording.runs) > 1)
    file.write("\n\n".join(filter(None, blocks)) + "\n")


def _blocks(report: overview.Overview, with_table: bool) -> Iterator[str]:
    yield "## Torch-TensorRT compilation report"
    if with_table:
        rows = ([code(wording.title(m)), _outcome(m), *report.figures(m)] for m in report.models)
        yield table(overview.HEADERS, rows, "ll")
        yield f"\\{overview.TRACED_ONLY}" if report.has_partial_figures else ""
    for model in report.models[:DETAILED]:
        yield from _model(model)
    if report.is_one_graph:
        yield _particulars(report.detailed[0])
    elif report.detailed:
        yield "<details><summary>Each graph, oldest first</summary>"
        latest = {id(graph) for model in report.models[:DETAILED] for graph in model.compilations}
        for graph in report.detailed:
            yield from _graph(graph, is_told=id(graph) in latest)
        yield "</details>"
    cut = f"The first {DETAILED} models are shown in full." * (len(report.models) > DETAILED)
    yield from (f"> {prose(note)}" for note in (cut, report.scope, *report.notes) if note)


def _model(run: ModelRun) -> Iterator[str]:
    yield f"### {code(wording.title(run))}: {_outcome(run)}"
    graphs = wording.graph_count(run)
    yield wording.result(run) + f" Its {graphs:,} graphs took {wording.time(run)}." * (graphs > 1)
    for failure in run.failures:
        yield from _failure(failure)
    if run.profile:
        yield f"**From a {prose(profile_wording.scope(run.profile))}**"
        yield from profile_markdown.blocks(run.profile, causes=findings.unexplained(run))
    if found := findings.of(run):
        yield table(_HEADERS, map(_finding, found), "llrlll")
    yield from (f"> {prose(note)}" for note in wording.notes(run))
    yield from (f"Saved {prose(wording.saved(module))}." for module in run.saves)
    if not run.compilations and (trace := run.events[0].trace_id):
        yield f"- trace: {code(trace)}"


def _outcome(run: ModelRun) -> str:
    return prose(", ".join([wording.outcome(run), *wording.marks(run)]))


def _failure(failure: Failure) -> Iterator[str]:
    yield f"**Failed:** {prose(facts.failure_title(failure))}"
    texts = facts.of_failure(failure)
    quoted = {label: texts.pop(label) for label in facts.RAW if label in texts}
    yield "\n".join(
        f"- {label}: {code(text) if label in ('where', 'at') else _sentences(text)}"
        for label, text in texts.items()
    )
    for label, text in quoted.items():
        rule = "``" + fence(text)
        yield "\n".join([f"{label}:", rule, *map(units.printable, text.splitlines()), rule])


def _finding(finding: Finding) -> list[str]:
    texts = facts.of_finding(finding, _NAMED)
    what = finding.is_wholesale and texts.get("what")
    names = code(what or facts.name(finding))
    names += f", from {code(texts['call'])}" if "call" in texts else ""
    names += f", and with it {code(texts['with it'])}" if "with it" in texts else ""
    detail = f" ({code(' '.join(texts['detail'].splitlines()))})" if "detail" in texts else ""
    return [
        names,
        code(facts.reason(finding.root)) + detail,
        f"{finding.node_count:,}" if finding.fallbacks else "-",
        prose("; ".join(texts[label] for label in ("measured", "cost") if label in texts)),
        code(texts.get("where", "")),
        _sentences(f"{texts['why']} {texts['fix']}"),
    ]


def _graph(graph: Compilation, is_told: bool) -> Iterator[str]:
    run = ModelRun(compilations=(graph,))
    marks = "".join(f", {mark}" for mark in wording.marks(run))
    yield f"#### {code(wording.title(run))}: {code(wording.brief_origin(graph))}{marks}"
    yield wording.graph_result(graph)
    if graph.failure and not is_told:
        yield from _failure(graph.failure)
    fallbacks = "".join(f"- in PyTorch: {code(facts.brief(f))}\n" for f in graph.fallbacks)
    yield fallbacks + _particulars(graph)


def _particulars(graph: Compilation) -> str:
    run = ModelRun(compilations=(graph,))
    texts = {
        "from": code(wording.origin(graph)),
        "engines": prose("; ".join(wording.engines(graph))),
        "time": prose(f"{wording.time(run)}: {wording.times(run)}"),
    } | {label: code(text) for label, text in wording.environment(graph).items()}
    return "\n".join(f"- {label}: {text}" for label, text in texts.items() if text)


def _sentences(text: str) -> str:
    return prose(text.replace("\n", " "))
