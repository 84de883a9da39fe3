"""A profile as GitHub's Markdown."""

from collections.abc import Iterator, Sequence
from typing import TextIO

from trt_otel.records import Profile
from trt_otel.records.profile import CauseTime
from trt_otel.report import profile_wording as wording
from trt_otel.report import units
from trt_otel.report.markup import code, prose, table

_CAUSES_SHOWN = 25


def write(profile: Profile, file: TextIO) -> None:
    """The whole report of one profile."""
    title = f"## {code(profile.model_name)}: {prose(wording.scope(profile))}"
    file.write("\n\n".join([title, *blocks(profile)]) + "\n")


def blocks(profile: Profile, causes: Sequence[CauseTime] | None = None) -> Iterator[str]:
    """Paragraphs and a table of these causes or of all, with no heading."""
    yield from map(prose, wording.findings(profile))
    causes = profile.causes if causes is None else causes
    if causes:
        timed = profile.gpu_ms is not None
        figures = ["Estimated gain", "GPU", "Host, profiled"] if timed else ["Multiply-adds"]
        yield f"{wording.heading(profile, causes)}, {wording.ranking(profile)}:"
        yield table(
            ["What", "Reason", *figures, "Where", "What to do"],
            (_row(cause, timed) for cause in causes[:_CAUSES_SHOWN]),
            "ll" + "r" * len(figures) + "ll",
        )
    if len(causes) > _CAUSES_SHOWN:
        yield f"And {len(causes) - _CAUSES_SHOWN:,} more that cost less."
    yield from (f"> {prose(note)}" for note in wording.notes(profile))


def _row(cause: CauseTime, timed: bool) -> list[str]:
    first, parts = cause.rows[0], wording.parts(cause)
    times = [wording.gain(cause), wording.ms(cause.gpu_ms), wording.ms(cause.host_ms)]
    return [
        code(cause.name) + (f" with {code(parts)}" if parts else ""),
        code(first.reason),
        *(times if timed else [units.percent(cause.work_share)]),
        code(wording.where(first)),
        prose(first.remedy),
    ]
