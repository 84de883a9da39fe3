"""The record of a command that `trt-otel run` ran."""

from dataclasses import dataclass, field
from typing import Annotated, ClassVar

from trt_otel.records.compilation import Phase
from trt_otel.records.declaring import Attribute, Timed

# What a job's time is divided into. A moment that is in several counts for the first.
PARTS = ("compile", "save", "export", "import", "unattributed")


@dataclass(frozen=True, kw_only=True, slots=True)
class Job(Timed):
    """Its compiles and saves are records of their own, and `phases` has the rest."""

    SPAN: ClassVar[str] = "torchtrt.job"

    command: Annotated[
        str,
        Attribute("torchtrt.job.command", "The program and its script, with no other argument"),
    ] = ""
    exit_code: Annotated[
        int | None,
        Attribute("process.exit.code", "As a shell gives it. Absent if the span was cut short"),
    ] = None
    start_ns: int
    end_ns: int
    part_seconds: Annotated[
        dict[str, float],
        Attribute(
            "torchtrt.job.{}.duration",
            "Seconds of the job. These add up to the whole",
            keys=PARTS,
        ),
    ] = field(default_factory=dict)
    phases: tuple[Phase, ...] = ()
    trace_id: str = field(default="", compare=False)
