"""Builds the report of a recording: each model's latest run, and then its runs and graphs."""

from collections.abc import Iterator

from trt_otel.records.findings import Finding
from trt_otel.records.model import ModelRun
from trt_otel.report import (
    answers,
    cards,
    finding_cards,
    history,
    jobs,
    measured,
    parts,
    runs,
    slow,
    units,
)
from trt_otel.report.parts import Cell, Group, Line, Note, Paragraph, Part, Report, Table, Words
from trt_otel.report.selection import MOST_TIMELINES, ORDER, Detail, Selection, Standing
from trt_otel.storage.recording import Recording

_MODEL_TERMS = parts.defining(
    "The figures are those of each model's latest run, which is one process. A *site* is a line at "
    "which torch.compile left work in PyTorch. *Coverage* is the share of the graphs' nodes that "
    "is in TensorRT engines. "
)
_COSTS = "What each finding costs"
_COST_TERMS = parts.defining(
    "A *boundary* is a hand-over between PyTorch and an engine, and a *shared* one goes only if "
    "other fallbacks are fixed too. *Crossing* is the data that is handed over. *Stranded* nodes "
    "are supported, but stay in PyTorch with it. These are estimates from the graph, and leave out "
    "the operator's own time, which `trt_otel.profile` measures. A site is in no graph, so it has "
    "no estimate. A dash does not mean that a finding is free."
)


def report(recording: Recording, detail: Detail) -> Report:
    """The model that most needs attention comes first."""
    if not recording.runs:
        nothing = Paragraph("No Torch-TensorRT compilation was recorded.")
        return Report([nothing, *_losses(recording)])
    selection = Selection(recording, detail)
    worst, count = selection.ranked[0].latest, len(selection.ranked)
    about = runs.title(worst) if count == 1 else units.count(count, "model")
    contents = [Words(_COSTS, link="costs")] * _has_costs(selection)
    contents.append(Words("Runs and graphs", link=f"{selection.model_anchor(worst)}-runs"))
    return Report(
        _parts(recording, selection),
        "Torch-TensorRT compilation report",
        f"{about}, {units.moment(max(run.start_ns for run in recording.runs))}",
        contents if detail.in_depth else [],
    )


def _parts(recording: Recording, selection: Selection) -> Iterator[Part]:
    detail = selection.detail
    has_table = len(recording.runs) > 1 and not detail.is_summary
    essentials: list[Part] = [*([_table(selection)] if has_table else []), *_losses(recording)]
    is_one_graph = len(recording.runs) == len(recording.compilations) == len(selection.graphs) == 1
    is_merged = is_one_graph and not detail.in_depth
    yield from () if detail.is_terminal else essentials
    yield from (_model(model, selection, is_merged) for model in selection.models)
    if recording.jobs:
        yield jobs.group(recording.jobs[-1], len(recording.jobs) > 1)
    if _has_costs(selection):
        yield _costs(selection)
    for model in () if is_merged else selection.models:
        yield from history.of(model, selection)
    yield from _left_out(recording, selection)
    yield from essentials if detail.is_terminal else ()


def _model(model: Standing, selection: Selection, with_its_graph: bool) -> Group:
    run, detail = model.latest, selection.detail
    content: list[Part] = [Paragraph(runs.result(run))]
    if detail.in_depth:
        content = [Paragraph(parts.joined(" ", [Words(model.concern, "strong"), runs.result(run)]))]
        content += runs.tiles(run), Paragraph(runs.meaning_of_marks([run]), is_caption=True)
    if not detail.is_summary and runs.graph_count(run) > 1:
        content.append(slow.of_many_graphs(run, selection))
    content = [*answers.of_hazards(run, detail), *content, *runs.body(run, selection)]
    if with_its_graph:
        content += history.of_only_graph(run.compilations[0])
    if detail.is_summary and len(model.runs) > 1:  # There is no table of models to say it.
        content.append(_other_runs(model))
    count = runs.graph_count(run)
    time = (f"{count:,} compilations in " * (count > 1), runs.time(run))
    title: list[Line] = [Words(runs.title(run), "name"), runs.outcome(run), time, *runs.marks(run)]
    return Group(title, content, selection.model_anchor(run))


def _other_runs(model: Standing) -> Note:
    ways = {
        (run.outcome, run.fallback_count, len(run.untraced), len(run.hazards)) for run in model.runs
    }
    alike = "with the same result" if len(ways) == 1 else "with different results"
    failed = f", and {model.failed_runs:,} failed" if model.failed_runs else ""
    return Note(f"{len(model.runs):,} processes compiled it, {alike}{failed}. This is one of them.")


def _table(selection: Selection) -> Group:
    models, worst = selection.ranked, selection.ranked[0]
    content: list[Part] = []
    if len(models) > 1 and worst.concern:
        start = "Start with ", _link(worst.latest, selection), f". {worst.concern}"
        order = Words(f" {ORDER}" * selection.detail.in_depth, "aside")
        is_broken = worst.latest.hazards or worst.latest.failures
        content.append(Note([start, order], "bad" if is_broken else "warning"))
    elif len(models) > 1:
        content.append(Note("Nothing that was recorded needs attention.", "good"))
    if selection.detail.in_depth:
        marks = runs.meaning_of_marks([model.latest for model in models])
        content.append(Paragraph([_MODEL_TERMS, marks], is_caption=True))
    content.append(Table.of([_model_row(model, selection) for model in models], left=2))
    if any(_is_traced_only(model.latest) for model in models):
        footnote = "* Of the traced graphs only. Work at an untraced site is in no graph."
        content.append(Paragraph(footnote, is_caption=True))
    return Group([Words("By model, in its latest run", "strong")], content, "models")


def _model_row(model: Standing, selection: Selection) -> dict[str, Cell]:
    run, detail, count = model.latest, selection.detail, len(model.runs)
    failed = f" ({model.failed_runs:,} failed)" if model.failed_runs and count > 1 else ""
    all_runs = f"{selection.model_anchor(run)}-runs" if detail.in_depth else ""
    concern = Words(model.concern * detail.in_depth, "aside")
    marks = [] if detail.is_terminal else runs.marks(run)
    in_pytorch = Cell(f"{run.fallback_count:,} of {run.node_count:,}", run.fallback_count)
    return {
        "Model": Cell(parts.joined(" ", [_link(run, selection), concern])),
        "Outcome": Cell(parts.joined(" ", [runs.outcome(run), *marks])),
        "Runs": Cell(Words(f"{count:,}{failed}", link=all_runs), count),
        "Graphs": _number(runs.graph_count(run)),
        "Sites": _sites(run, selection),
        "Engines": _number(run.engine_count),
        "In PyTorch": in_pytorch if run.node_count else Cell("-"),
        "Coverage": Cell(units.percent(run.coverage) + "*" * _is_traced_only(run), run.coverage),
        "Time": Cell(runs.time(run), run.seconds) if run.compilations else Cell("-"),
    }


def _sites(run: ModelRun, selection: Selection) -> Cell:
    """The count leads to the first of them."""
    if not run.sites_watched:
        return Cell("unknown")
    shown = selection.findings(run)[0] if run.untraced and selection.detail.in_depth else {}
    first = next((anchor for anchor, each in shown.items() if not each.fallbacks), "")
    return Cell(Words(f"{len(run.untraced):,}", link=first), len(run.untraced))


def _has_costs(selection: Selection) -> bool:
    has_room = selection.detail.in_depth and not selection.detail.is_terminal  # It is wide.
    return has_room and any(model.latest.fallbacks for model in selection.models)


def _costs(selection: Selection) -> Group:
    """The findings of every model side by side, for the reader to sort."""
    rows = []
    for model in selection.models:
        run = model.latest
        owner = {"Model": Cell(_link(run, selection))} if len(selection.models) > 1 else {}
        for anchor, finding in selection.findings(run)[0].items():
            where = Words(cards.where(finding.root), "aside")
            what = Cell(parts.joined(" ", [*finding_cards.title(finding, anchor), where]))
            rows.append({"What and where": what, **owner, **_cost_cells(finding)})
    table = Table.of(rows, left=1 + ("Model" in rows[0]))
    caption = Paragraph(_COST_TERMS, is_caption=True)
    return Group([Words(_COSTS, "strong")], [caption, table], "costs")


def _cost_cells(finding: Finding) -> dict[str, Cell | None]:
    """An estimate of nothing is left blank, since a zero would read as free."""
    own, shared, size = finding.boundaries, finding.shared_boundaries, finding.boundary_bytes
    boundaries = f"{own:,}", Words(f" +{shared:,} shared" * bool(shared), "aside")
    return {
        **measured.cells(finding.measured, finding.has_uncounted_work),
        "Nodes": _number(finding.node_count) if finding.fallbacks else None,
        "Boundaries": Cell(boundaries, own) if own or shared else None,
        "Crossing": Cell(units.size(size), size) if size else None,
        "Stranded": _number(finding.stranded_nodes) if finding.stranded_nodes else None,
    }


def _left_out(recording: Recording, selection: Selection) -> Iterator[Part]:
    detail, total = selection.detail, len(recording.compilations)
    if rest := selection.ranked[len(selection.models) :]:
        needy = sum(bool(model.concern or model.failed_runs) for model in rest)
        more = f"And {units.count(len(rest), 'more model')}, {needy:,} of them in need of attention"
        yield Note(f"{more}. {detail.elsewhere}")
    if detail.graphs and len(selection.graphs) < total:
        shown = f"{len(selection.graphs):,} of {units.count(total, 'graph')} are shown"
        yield Note(f"{shown}, from the latest runs first. {detail.elsewhere}")
    if detail.in_depth and total > MOST_TIMELINES:
        newest = f"Only the newest {MOST_TIMELINES} of {total:,} graphs"
        yield Note(f"{newest} show their lowering passes, converters and builder phases.")


def _losses(recording: Recording) -> Iterator[Note]:
    if recording.losses:
        places = units.some(list(map(str, recording.losses)), 3)
        yield Note(f"Part of the input was skipped, so this report may be incomplete: {places}.")


def _link(run: ModelRun, selection: Selection) -> Words:
    return Words(runs.title(run), "name", link=selection.model_anchor(run))


def _number(value: int) -> Cell:
    return Cell(f"{value:,}", value)


def _is_traced_only(run: ModelRun) -> bool:
    return bool(run.node_count and not run.is_all_traced)
