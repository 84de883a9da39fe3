"""Reads the recordings that a command is given, and turns what is wrong with them into messages."""

import gc
import sys
from collections.abc import Sequence
from pathlib import Path

from trt_otel.cli.errors import UsageError
from trt_otel.report import units
from trt_otel.storage import reading
from trt_otel.storage.lines import InputError, Skipped
from trt_otel.storage.recording import Recording

_SKIPPED_SHOWN = 20
_HINT = "`trt-otel run -- COMMAND` and `trt-otel demo` make a recording."


def load(paths: Sequence[str], detailed: int = 0) -> Recording:
    """Says on standard error what was skipped. A recording with no model is an error."""
    if "" in paths:
        raise UsageError("a path is empty")
    gc.disable()  # Records have no cycles, and looking for some is slow.
    try:
        recording = reading.read(paths, detailed=detailed)
    except InputError as error:
        raise UsageError(f"{units.printable(str(error))}. {_HINT}") from None
    finally:
        gc.freeze()
        gc.enable()
    if not recording.runs:
        raise UsageError(units.printable(f"{_nothing_in(paths, recording.skipped)}. {_HINT}"))
    for skipped in recording.skipped[:_SKIPPED_SHOWN]:
        print(units.printable(f"skipped {skipped}"), file=sys.stderr)
    if (rest := len(recording.skipped) - _SKIPPED_SHOWN) > 0:
        print(f"skipped {rest:,} more", file=sys.stderr)
    return recording


def require_whole(recording: Recording) -> None:
    """A gate must not pass, since the record that is lost may be the one that would fail it."""
    if losses := recording.losses:
        places = units.printable(units.some(list(map(str, losses)), 3))
        raise UsageError(f"the recording is incomplete, so it cannot be judged: {places}")


def _nothing_in(paths: Sequence[str], skipped: Sequence[Skipped]) -> str:
    if len(skipped) == len(paths) == 1 and Path(skipped[0].file) == Path(paths[0]):
        return f"{paths[0]} is not a recording: it is {skipped[0].cause}"
    causes = f" (skipped {units.some(list(map(str, skipped)), 3)})" if skipped else ""
    return f"no compilation is recorded in {', '.join(paths)}{causes}"
