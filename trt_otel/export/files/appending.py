"""One file for each process and signal."""

from pathlib import Path

from trt_otel.export import disk, messages
from trt_otel.runtime import guards
from trt_otel.storage.lines import LOST_SUFFIX

# Beside the metrics of a process that had another route for them, for `trt-otel send`.
EXPORTED_SUFFIX = ".exported"


def append(
    directory: Path, owner: str, request: messages.Request, *, exported: bool = False
) -> None:
    """Adds one whole line, or raises `OSError`.

    If spans are lost, an empty `.lost` file says so to whoever reads the folder. It needs no room.
    """
    signal = messages.signal_of(request)
    path = directory / f"{signal}-{owner}.jsonl"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if exported:
            path.with_suffix(EXPORTED_SUFFIX).touch()
        disk.append(path, messages.to_line(request))
    except OSError:
        if signal == messages.TRACES:
            note_loss(directory, owner)
        raise


def note_loss(directory: Path, owner: str) -> None:
    """Says that the process has a trace which is not in its file."""
    path = directory / f"{messages.TRACES}-{owner}.jsonl"
    with guards.ignoring(OSError):
        directory.mkdir(parents=True, exist_ok=True)
        path.with_suffix(LOST_SUFFIX).touch()
        return
    # Not even a file can be made. A torn line says the same, and may fit in the last block.
    with guards.ignoring(OSError):
        disk.append(path, b"{\n", create=False)
