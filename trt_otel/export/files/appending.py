"""One file for each process and signal."""

from pathlib import Path

from trt_otel.export import messages
from trt_otel.export.resource import Identity


def append(directory: Path, identity: Identity, request: messages.Request) -> Path:
    """Adds one whole line or none, and hands it to the system, where it survives a kill."""
    line = messages.to_line(request)
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{messages.signal_of(request)}-{identity.id}.jsonl"
    with open(path, "ab", buffering=0) as file:
        start = file.tell()
        try:
            while line:
                line = line[file.write(line) :]
        except OSError:
            file.truncate(start)  # Or the next line would be joined to this one's stump.
            raise
    return path
