"""Works out what a command's time went to."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from trt_otel.launch import job_phases
from trt_otel.records import Compilation, Phase, SavedModule
from trt_otel.records.job import PARTS, Job
from trt_otel.storage.recording import Recording

_MOST_PHASES = 500  # The longest are kept.
_LEAST_GAP_NS = 50_000_000

_Stretch = tuple[int, int]
_Timed = Phase | Compilation | SavedModule


def record(
    command: Sequence[str], start_ns: int, exit_code: int | None, folder: Path, seen: Recording
) -> Job | None:
    """Up to now. None if nothing of the compiler's has happened, as in any other command."""
    end_ns, phases = time.time_ns(), _merged(_noted(folder))
    if not seen.events and all(phase.name == "import" for phase in phases):
        return None
    stretches: dict[str, Sequence[_Timed]] = {
        **{part: [phase for phase in phases if phase.name == part] for part in PARTS},
        "compile": seen.compilations,
        "save": [event for event in seen.events if isinstance(event, SavedModule)],
    }
    free, seconds = [(start_ns, end_ns)], {}
    for part in PARTS[:-1]:
        before, free = free, list(_without(free, stretches[part]))
        seconds[part] = _seconds(before) - _seconds(free)
    seconds["unattributed"] = _seconds(free)
    gaps = [
        Phase(name="unattributed", start_ns=a, end_ns=b) for a, b in free if b - a > _LEAST_GAP_NS
    ]
    longest = sorted((*phases, *gaps), key=lambda phase: -phase.seconds)[:_MOST_PHASES]
    return Job(
        command=_name_of(command),
        exit_code=exit_code,
        start_ns=start_ns,
        end_ns=end_ns,
        part_seconds={part: value for part, value in seconds.items() if value > 0},
        phases=tuple(sorted(longest, key=lambda phase: phase.start_ns)),
    )


def _name_of(command: Sequence[str]) -> str:
    """Any other argument may be a secret."""
    scripts = (
        f"-m {word}" if previous == "-m" else os.path.basename(word)
        for previous, word in pairwise(command)
        if re.fullmatch(r"[\w.]+" if previous == "-m" else r"[\w./\\-]+\.(py|sh)", word)
    )
    return f"{os.path.basename(command[0])} {next(scripts, '')}".strip()


def _noted(folder: Path) -> Iterator[Phase]:
    with (
        suppress(OSError),
        (folder / job_phases.FILE).open(encoding="utf-8", errors="replace") as file,
    ):
        for line in file:
            with suppress(ValueError):  # The disk was full.
                name, subject, pid, start, end, error = line.split("\t")
                yield Phase(
                    name=name,
                    subject=subject,
                    pid=int(pid),
                    start_ns=int(start),
                    end_ns=int(end),
                    error_type=error.strip(),
                )


def _merged(phases: Iterable[Phase]) -> list[Phase]:
    """A package's imports in a row are one, and those inside an export are a part of it."""
    kept: list[Phase] = []
    for phase in sorted(phases, key=lambda phase: (phase.pid, phase.start_ns)):
        last = kept[-1] if kept and kept[-1].pid == phase.pid and phase.name == "import" else None
        if last and phase.end_ns <= last.end_ns:
            continue
        is_same = last and (last.name, last.subject) == (phase.name, phase.subject)
        if last and is_same and phase.start_ns - last.end_ns < _LEAST_GAP_NS:
            kept[-1] = replace(last, end_ns=phase.end_ns)
        else:
            kept.append(phase)
    return kept


def _without(free: list[_Stretch], taken: Sequence[_Timed]) -> Iterator[_Stretch]:
    ordered = sorted((each.start_ns, each.end_ns) for each in taken)
    for start, end in free:
        for taken_start, taken_end in ordered:
            if taken_start >= end:
                break
            if taken_start > start:
                yield start, taken_start
            start = max(start, taken_end)
        if start < end:
            yield start, end


def _seconds(stretches: list[_Stretch]) -> float:
    return sum(end - start for start, end in stretches) / 1e9
