"""The journal of one compilation, which is all that is left of it if its process is killed.

It is a file of JSON lines: a `Header`, and then an `Entry` as each phase begins. Its writer holds a
lock on it, and deletes it when the compilation has been recorded.
"""

import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import IO, Annotated, Any, Literal

import msgspec

from trt_otel.analysis.failures import killed
from trt_otel.records import Compilation, reasons
from trt_otel.runtime import guards
from trt_otel.runtime.phase_timeline import PhaseTimeline
from trt_otel.storage import lines
from trt_otel.storage.lines import Skipped
from trt_otel.telemetry import codec

try:
    import fcntl
except ImportError:  # Windows, where only the time of the last entry can tell.
    fcntl = None  # type: ignore[assignment]

_MOST_DEPTH = 60
_GRACE_SECONDS = 60  # Beyond three missed entries, for clocks and caches on other machines.

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Header(msgspec.Struct, kw_only=True):
    journal: Literal[1] = 1  # The version of this format.
    start_ns: _Count
    attributes: dict[str, Any]  # Those of its span that are known at the start.
    machine: str = ""  # Where its lock can be trusted.
    pid: int
    interval: float = 0  # Seconds between the entries that show it to be alive.
    has_endpoint: bool = False  # Its process sent telemetry over the network.
    resource: dict[str, Any] = {}
    trace_id: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{32}$")]
    span_id: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{16}$")]
    traceparent: str = ""


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    time_ns: _Count
    peak_bytes: _Count | None = None
    ended: tuple[_Count, ...] = ()  # When open phases ended, the innermost first.
    began: tuple[tuple[str, str, _Count], ...] = ()  # Name, step and start, the outermost first.
    dry_run: bool = False
    sent: Sequence[int] = ()  # The ids of spans that have been exported.
    signal: str = ""  # What killed it, from a launcher that saw.
    is_a_guess: bool = False  # The launcher saw only the exit code of a shell round it.


@dataclass(frozen=True)
class Journal:
    path: Path
    header: Header
    compilation: Compilation  # Running or killed, with its phases so far.
    sent: frozenset[int]


@cache
def this_machine() -> str:
    """Containers on one kernel see each other's locks, whatever their host names."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return os.uname().nodename if fcntl else ""


def hold(file: IO[bytes], *, wait: bool) -> bool:
    """Locks it until it is closed. False if there are no locks, `BlockingIOError` if it is held."""
    return _flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB)) if fcntl else False


def unexported(folder: Path) -> list[Path]:
    """The journals there of the living, and of the dead that nobody has exported."""
    with guards.ignoring(OSError):
        return sorted(folder.glob(f"compile-*{lines.RUNNING_SUFFIX}"))
    return []


def read(path: Path, skipped: list[Skipped], *, is_ours: bool = False) -> Journal | None:
    """None if it has just begun or ended, or is skipped. `is_ours` if the caller holds it."""
    try:
        found: list[Skipped] = []
        documents = {
            at.line: each for at, each in lines.documents(path, found, msgspec.json.decode)
        }
        is_unended = path.suffix == lines.RUNNING_SUFFIX
        is_held = is_unended and not is_ours and _is_held(path)
        if not documents:
            # A writer makes the file a moment before it locks it.
            if is_held or (not found and time.time() - path.stat().st_mtime < 1):
                return None
            raise ValueError("it has no whole line, as when the disk was full")
        header, entries = _parsed(documents, found)
        last_ns = max([header.start_ns, *(entry.time_ns for entry in entries)])
        is_running = is_held or (is_unended and _may_run_elsewhere(header, last_ns))
        compilation = _replayed(
            header, entries, time.time_ns() if is_running else last_ns, is_running
        )
    except (OSError, ValueError) as error:
        guards.raise_if_from_a_signal_handler(error)
        if os.path.exists(path):
            cause = (
                f"the journal of a compile that never ended cannot be read ({str(error)[:200]}); "
                "delete this file to accept the recording as it is"
            )
            skipped.append(Skipped(str(path), 1, cause))
        return None
    sent = frozenset(span_id for entry in entries for span_id in entry.sent)
    return Journal(path, header, compilation, sent)


def add(path: Path, entry: Entry) -> None:
    """To the journal of a dead process, whose last line may be torn."""
    with path.open("r+b") as file:
        file.seek(0, os.SEEK_END)
        file.write(b"\n" + msgspec.json.encode(entry) + b"\n")


def _parsed(documents: dict[int, Any], bad: list[Skipped]) -> tuple[Header, list[Entry]]:
    """Takes them by line. Only the writer's last may be torn, since each builds on those before."""
    first, *rest = documents
    header = msgspec.convert(documents[first], Header)
    entries = {line: msgspec.convert(documents[line], Entry) for line in rest}
    if bad and any(line > bad[0].line and not each.signal for line, each in entries.items()):
        raise ValueError(f"line {bad[0].line} is damaged")
    return header, list(entries.values())


def _flock(file: IO[bytes], operation: int) -> bool:
    try:
        fcntl.flock(file, operation)
    except BlockingIOError:
        raise
    except OSError:
        return False
    return True


def _is_held(path: Path) -> bool:
    """A writer takes the lock before the header, and deletes the file before it lets go."""
    with path.open("rb") as file:
        try:
            fcntl and _flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    path.stat()
    return False


def _may_run_elsewhere(header: Header, last_ns: int) -> bool:
    """Not every shared file system shares its locks."""
    if header.machine and header.machine == this_machine():
        return False
    return time.time() - last_ns / 1e9 < 3 * header.interval + _GRACE_SECONDS


def _replayed(header: Header, entries: list[Entry], end_ns: int, is_running: bool) -> Compilation:
    timeline = _timeline(entries)
    outline: Compilation = codec.record_of(
        Compilation,
        header.attributes,
        outcome=reasons.RUNNING,
        start_ns=header.start_ns,
        end_ns=max(end_ns, header.start_ns),
        peak_memory_bytes=max((entry.peak_bytes or 0 for entry in entries), default=0) or None,
        trace_id=header.trace_id,
    )
    last = entries[-1] if entries else Entry(0)
    death = killed.Death(*timeline.position(), last.signal, last.is_a_guess)
    failure = None if is_running else killed.failure(outline, death)
    error_type = failure.error_type if failure else reasons.RUNNING
    return replace(
        outline,
        outcome="failed" if failure else reasons.RUNNING,
        failure=failure,
        dry_run=outline.dry_run or any(entry.dry_run for entry in entries),
        phases=tuple(phase.freeze(outline.end_ns, error_type) for phase in timeline.phases),
    )


def _timeline(entries: Iterable[Entry]) -> PhaseTimeline:
    timeline = PhaseTimeline()
    for entry in entries:
        for end_ns in entry.ended[: len(timeline.stack)]:
            timeline.stack.pop().end_ns = end_ns
        for name, step, start_ns in entry.began:
            if len(timeline.stack) == _MOST_DEPTH:
                raise ValueError(f"its phases are over {_MOST_DEPTH} levels deep")
            timeline.open(name, step).start_ns = start_ns
    return timeline
