"""One file for each process and signal."""

from pathlib import Path

from trt_otel import guards
from trt_otel.export import disk, messages


def append(directory: Path, owner: str, request: messages.Request) -> None:
    """Adds one whole line, or raises `OSError`.

    If spans are lost, an empty `.lost` file says so to whoever reads the folder. It needs no room.
    """
    signal = messages.signal_of(request)
    path = directory / f"{signal}-{owner}.jsonl"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        disk.append(path, messages.to_line(request))
    except OSError:
        if signal == messages.TRACES:
            _note_loss(path)
        raise


def _note_loss(path: Path) -> None:
    with guards.ignoring(OSError):
        path.with_suffix(".lost").touch()
        return
    # Not even a file can be made. A torn line says the same, and may fit in the last block.
    with guards.ignoring(OSError):
        disk.append(path, b"{\n", create=False)
