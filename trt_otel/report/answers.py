"""What is said of a model's answer: its hazards, and what a comparison found."""

from collections.abc import Iterator

from trt_otel.records import Hazard, hazards
from trt_otel.records.model import ModelRun
from trt_otel.report import cards, units
from trt_otel.report.parts import Card, Facts, Line, Note, Paragraph, Part, Words
from trt_otel.report.selection import Detail

_SUMMARY_HAZARDS = 5


def of_hazards(run: ModelRun, detail: Detail) -> Iterator[Part]:
    """They come before all else that is said of a run."""
    shown = run.hazards[: _SUMMARY_HAZARDS if detail.is_summary else None]
    for hazard in shown:
        facts: dict[str, Line] = {
            "why": cards.why(hazard),
            **cards.place(hazard, run, detail),
            **evidence(hazard, run),
            "fix": hazard.remedy,
        }
        title = (
            Words("The compile changed the answer", "strong", "bad"),
            Words(hazard.cause, "badge", "bad"),
        )
        yield Card(title, Facts.of(facts), tone="bad")
    if rest := len(run.hazards) - len(shown):
        yield Paragraph(f"And {units.count(rest, 'more hazard')}. {detail.elsewhere}")


def evidence(hazard: Hazard, run: ModelRun | None = None) -> dict[str, Line]:
    """The user's own call of a library's line, and how sure the hazard is."""
    seen = "It was seen in the lowered graph, and no comparison has shown a difference."
    if hazard.confirmed:
        seen = "A comparison on the example inputs has shown the difference."
    elif run and run.verification and run.verification.result == hazards.SAME:
        seen = "The example inputs give the same answer, but others may not."
    return {"from": Words(units.path(hazard.called_from), "exact"), "seen": seen}


def of_the_comparison(run: ModelRun) -> Iterator[Part]:
    """What was not looked at, or else that nothing differed."""
    if run.hazards_watched is False:
        yield Note(
            "The search for hazards failed, so the answer may have changed unseen. See the log, "
            "and `trt-otel doctor`."
        )
    elif run.hazards_watched is None:
        yield Note("Hazards were not looked for, so the answer may have changed unseen.")
    compared = run.verification
    if compared and (compared.detail or compared.result == hazards.NOT_COMPARED):
        yield Note(f"The answer was not compared in full. {compared.detail}".strip())
    elif compared and compared.result == hazards.SAME and not run.hazards:
        yield Paragraph(f"On the example inputs, the answer is the same{scope([run])}.")


def scope(runs: list[ModelRun]) -> str:
    """The end of a sentence about a comparison, if it left engines out."""
    has_left_out = any(
        run.engine_count and run.verification and not run.verification.ran_engines for run in runs
    )
    return " in the lowered graph. No engine was run" * has_left_out
