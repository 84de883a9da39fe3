"""Writes into a killed compile's journals what only the launcher has seen: the signal."""

import signal
import time
from contextlib import suppress
from pathlib import Path

from trt_otel.launch.signals import Exit
from trt_otel.runtime import guards
from trt_otel.storage import journal


@guards.guard("launcher")
def note(ended: Exit, own_folder: Path, data_folder: Path | None) -> None:
    """The launcher's own folder has only this command's journals, and the other may have more."""
    names = {128 + each.value: each.name for each in signal.Signals}
    if ended.code not in names or not (dead := _dead_in(own_folder)):
        return
    pids = {each.header.pid for each in dead}
    # A shell exits with the code of a command that was killed, but does not say which it was.
    is_a_shells = len(pids) == 1 and not ended.told_to_end
    pid = pids.pop() if is_a_shells else ended.pid
    compiles = {(pid, each.header.start_ns) for each in dead}
    is_a_guess = pid != ended.pid
    entry = journal.Entry(
        0 if is_a_guess else time.time_ns(), signal=names[ended.code], is_a_guess=is_a_guess
    )
    for each in (*dead, *(_dead_in(data_folder) if data_folder else ())):
        if (each.header.pid, each.header.start_ns) in compiles:
            with suppress(OSError):
                journal.add(each.path, entry)


def _dead_in(folder: Path) -> list[journal.Journal]:
    found = (journal.read(path, []) for path in journal.unexported(folder))
    return [each for each in found if each and each.compilation.failure]
