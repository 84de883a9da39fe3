"""Says what can be said of a compile whose process died, from how far it had got."""

from typing import NamedTuple

from trt_otel.advice import lookup
from trt_otel.advice.entries import Evidence
from trt_otel.records import Compilation, Failure, reasons

UNKNOWN_SIGNAL = "Killed"  # The error's type, where nobody saw how the process ended.


class Death(NamedTuple):
    phase: str
    step: str
    signal: str  # A name such as SIGKILL, or nothing.
    is_a_guess: bool


def failure(outline: Compilation, death: Death) -> Failure:
    phase, step, signal, is_a_guess = death
    error_type = signal or UNKNOWN_SIGNAL
    by = f", probably by {signal}," if is_a_guess else f" by {signal}"
    fate = f"was killed{by}" if signal else "was killed or crashed"
    where = "between two phases" if phase == "unattributed" else f"in the phase `{phase}`"
    cause = f"The process {fate} {where}" + f", at `{step}`" * bool(step) + "."
    if peak := outline.peak_memory_bytes:
        cause += f" Its memory had peaked at {peak / 1e9:.1f} GB when that was last noted."
    known = lookup.recognize("killed", Evidence(message=f"{error_type} {step}", phase=phase))
    assert known is not None, "the catalogue's last entry fits every death"
    return Failure(
        error_type=error_type,
        category=reasons.KILLED,
        phase=phase,
        step=step,
        cause=cause,
        remedy=f"{known.cause} {known.remedy.advice}",
        file=outline.file,
        line=outline.line,
    )
