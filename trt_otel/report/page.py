"""The report as one HTML page that needs nothing else."""

from itertools import islice
from typing import TextIO

from trt_otel.records import Compilation, Phase, findings
from trt_otel.records.findings import Finding
from trt_otel.records.model import ModelRun
from trt_otel.report import attention, facts, overview, source, templating, wording
from trt_otel.storage.recording import Recording
from trt_otel.telemetry import schema

MOST_FINDINGS = 2000
MOST_EARLIER_RUNS = 100
MOST_GRAPHS = 150

_PHASE_MEANINGS = schema.PHASES | {
    "lower": "Torch-TensorRT's passes that rewrite the graph",
    "engine": "The time spent on engines outside their own phases",
    "build": "TensorRT's builder",
    "unattributed": "The time outside every phase",
}


def write(recording: Recording, file: TextIO) -> None:
    """The models, their failures and their findings, and then each model's runs and graphs."""
    report = overview.of(recording, overview.MOST_DETAILED)
    rows = [(model, finding) for model in report.models for finding in findings.of(model)]
    templating.render(
        "page.html",
        file,
        report=report,
        contents=Contents(report, rows[:MOST_FINDINGS]),
        rows=rows[:MOST_FINDINGS],
        omitted_rows=max(0, len(rows) - MOST_FINDINGS),
        recorded_ns=max(run.start_ns for run in recording.runs),
        phase_meanings=_PHASE_MEANINGS,
        attention=attention,
        facts=facts,
        overview=overview,
        wording=wording,
        findings_of=findings.of,
        unexplained=findings.unexplained,
        quote=source.quote,
        alone=_alone,
        bar=_bar,
    )


class Contents:
    """The runs, graphs and findings that fit on the page, and the anchor of each."""

    def __init__(self, report: overview.Overview, rows: list[tuple[ModelRun, Finding]]) -> None:
        earlier = [run for runs in report.runs.values() for run in runs[1:]]
        earlier.sort(key=lambda run: -run.start_ns)
        runs = [*report.models, *earlier[:MOST_EARLIER_RUNS]]
        latest = [graph for model in report.models for graph in model.compilations]
        latest.sort(key=lambda graph: not (graph.failure or graph.fallbacks))  # Those linked to.
        older = (graph for run in runs[len(report.models) :] for graph in run.compilations)
        graphs = [*latest, *islice(older, MOST_GRAPHS)][:MOST_GRAPHS]
        self._models = {run.model_name: f"model-{n}" for n, run in enumerate(report.models, 1)}
        self._anchors = {id(run): f"run-{n}" for n, run in enumerate(runs, 1)}
        self._anchors |= {id(graph): f"graph-{n}" for n, graph in enumerate(graphs, 1)}
        self._findings: dict[str, list[Finding]] = {}
        for n, (run, finding) in enumerate(rows, 1):
            self._anchors[id(finding)] = f"finding-{n}"
            self._findings.setdefault(run.model_name, []).append(finding)

    def findings(self, model: ModelRun) -> list[Finding]:
        """Those of its latest run that are in the table."""
        return self._findings.get(model.model_name, [])

    def anchor(self, record: ModelRun | Compilation | Finding) -> str:
        """Nothing, if it is not on the page."""
        return self._anchors.get(id(record), "")

    def model(self, record: ModelRun | Compilation) -> str:
        """The anchor of its model."""
        return self._models[record.model_name]

    def graphs_with(self, run: ModelRun, finding: Finding) -> list[Compilation]:
        """Those on the page that have the finding's root among their fallbacks."""
        shown = filter(self.anchor, run.compilations if finding.fallbacks else ())
        return [g for g in shown if any(f.key == finding.root.key for f in g.fallbacks)]


def _alone(graph: Compilation) -> ModelRun:
    return ModelRun(compilations=(graph,))


def _bar(phase: Phase, compilation: Compilation) -> str:
    """A span's place in the waterfall, as CSS."""
    whole = max(1, compilation.end_ns - compilation.start_ns)
    start, end = (
        min(max((moment - compilation.start_ns) / whole, 0), 1)
        for moment in (phase.start_ns, phase.end_ns)
    )
    return f"left:{start:.2%};width:{end - start:.2%}"
