"""Reads the Chrome trace that `torch.profiler` exports, and keeps what a profile needs."""

import gzip
import json
import os
import re
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import msgspec

from trt_otel.profiling import frames
from trt_otel.runtime import unpacking

MOST_BYTES = 1000**3  # Once unpacked. Reading takes about twice a trace's size in memory.

# The kinds of host event. Of two with the same start and end, the lower is the outer.
FRAME, OPERATOR, CUDA_CALL = range(3)

# Releases of PyTorch before 1.13 used the short names.
_OPERATORS = {"cpu_op", "operator"}
_CUDA_CALLS = {"cuda_runtime", "cuda_driver", "runtime"}
_GPU_WORK = {"kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset"}
_STEP = "ProfilerStep#"
_REGION = "Torch-Compiled Region"
# The profiler writes a rate over no time as a bare word, and control characters as they are.
_NOT_JSON = re.compile(rb'(?<=": )-?(?:inf|nan|Infinity|NaN)\b|[\x00-\x1f]')
_HINT = "`torch.profiler.profile.export_chrome_trace` writes one"


class TraceError(ValueError):
    """The file cannot give a profile. The message says why."""


class HostEvent(msgspec.Struct, gc=False):
    """Something that a thread did. Times are in microseconds."""

    start: float
    end: float
    kind: int
    name: str
    # A `TracedFrame`, a CUDA call's correlation, or an operator's `Inputs` if they were read.
    detail: Any = None


class GpuEvent(msgspec.Struct, gc=False):
    """A kernel, a copy or a fill."""

    start: float
    end: float
    name: str
    stream: tuple[object, object]  # The device, and its stream.


class Inputs(msgspec.Struct, gc=False):
    """An operator's arguments, as `record_shapes=True` writes them."""

    shapes: list[Any] = msgspec.field(name="Input Dims", default_factory=list)
    values: list[Any] = msgspec.field(name="Concrete Inputs", default_factory=list)


@dataclass
class Trace:
    """The events of a trace that matter, in no order."""

    threads: dict[object, list[HostEvent]] = field(default_factory=lambda: defaultdict(list))
    # By the correlation of the call that launched them.
    gpu_events: dict[object, list[GpuEvent]] = field(default_factory=lambda: defaultdict(list))
    steps: list[tuple[float, float]] = field(default_factory=list)
    gpu_names: dict[object, str] = field(default_factory=dict)
    has_stacks: bool = False
    malformed: int = 0


class _Arguments(msgspec.Struct, gc=False):
    correlation: int | None = None


class _Event(msgspec.Struct, gc=False):
    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: int | str = 0
    tid: int | str = 0
    ts: float = 0.0
    dur: float = 0.0
    args: _Arguments | None = None


class _WithInputs(msgspec.Struct, gc=False):
    args: Inputs = msgspec.field(default_factory=Inputs)


class _Device(msgspec.Struct):
    id: int | None = None
    name: str | None = None


class _Document(msgspec.Struct, rename="camel"):
    trace_events: list[msgspec.Raw]
    device_properties: list[_Device] = []


# Events are decoded one at a time, so that those of no use never take up memory.
_DOCUMENT = msgspec.json.Decoder(_Document | list[msgspec.Raw], strict=False)
_EVENT = msgspec.json.Decoder(_Event, strict=False)
_INPUTS = msgspec.json.Decoder(_WithInputs)


def read(path: str | os.PathLike[str], *, inputs: bool = False) -> Trace:
    """Reads a file, gzipped or not. With `inputs`, operators keep their arguments' shapes."""
    document = _parse(_unpack(path))
    trace = Trace(gpu_names={gpu.id: gpu.name or "" for gpu in document.device_properties})
    _collect(document.trace_events, trace, inputs)
    return trace


def _unpack(path: str | os.PathLike[str]) -> bytearray:
    content = bytearray()
    try:
        with open(path, "rb") as file:
            for chunk in unpacking.chunks(file, MOST_BYTES):
                content += chunk
    except unpacking.TooLargeError as error:
        raise TraceError(
            f"it holds {error}. Profile fewer calls, or leave `with_stack` and `record_shapes` off"
        ) from None
    except EOFError:
        raise _cut_short() from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise TraceError(f"its gzip data is damaged ({error})") from None
    except OSError as error:
        raise TraceError(f"it cannot be read ({error.strerror})") from None
    return content


def _parse(content: bytearray) -> _Document:
    if not content or content.isspace():
        raise TraceError("it is empty")
    try:
        try:
            document = _DOCUMENT.decode(content)
        except (msgspec.DecodeError, UnicodeError) as error:
            if isinstance(error, msgspec.ValidationError) or "truncated" in str(error):
                raise
            document = _DOCUMENT.decode(_repaired(content))
    except (msgspec.ValidationError, RecursionError) as error:
        if content.find(b'"resource', 0, 100) >= 0:
            raise TraceError(
                f"it is a recording, which goes after `--recording`, and not a trace. {_HINT}"
            ) from None
        raise TraceError(f"it is JSON, but not a trace ({error}). {_HINT}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        if "truncated" in str(error):
            raise _cut_short() from None
        raise TraceError(f"it is not a trace ({error}). {_HINT}") from None
    return document if isinstance(document, _Document) else _Document(document)


def _repaired(content: bytearray) -> bytearray:
    """Works in place and a piece at a time, since there may be no room for a second copy."""
    if (encoding := json.detect_encoding(bytes(content[:4]))) != "utf-8":
        content = bytearray(content.decode(encoding, "replace"), "utf-8")
    start = 0
    while start < len(content):
        end = content.find(b"}", start + (1 << 20)) + 1 or len(content)
        content[start:end] = _NOT_JSON.sub(_same_length, content[start:end])
        start = end
    return content


def _same_length(match: re.Match[bytes]) -> bytes:
    """An object is harmless among the arguments, and makes an event malformed as its time."""
    return b"{}".ljust(len(match[0])) if len(match[0]) > 1 else b" "


def _cut_short() -> TraceError:
    return TraceError(
        "it is cut short: the file ends in the middle of the trace. Copy it again once the "
        "profiler has finished writing, and check that the disk did not fill"
    )


def _collect(raw_events: list[msgspec.Raw], trace: Trace, inputs: bool) -> None:
    names: dict[str, str] = {}  # One copy of each.
    streams: dict[tuple[object, object], tuple[object, object]] = {}
    known_frames: dict[str, frames.TracedFrame | None] = {}
    while raw_events:
        raw = raw_events.pop()
        event = _decode(raw)
        if event is None:
            trace.malformed += 1
        if event is None or event.ph != "X":
            continue
        category, name = event.cat.lower(), names.setdefault(event.name, event.name)
        start, end, where = event.ts, event.ts + max(event.dur, 0.0), (event.pid, event.tid)
        correlation = event.args.correlation if event.args else None
        if category == "python_function":
            trace.has_stacks = True
            if name not in known_frames:
                known_frames[name] = frames.parse(name)
            if frame := known_frames[name]:
                trace.threads[where].append(HostEvent(start, end, FRAME, name, frame))
        elif category in _CUDA_CALLS:
            trace.threads[where].append(HostEvent(start, end, CUDA_CALL, name, correlation))
        elif category in _GPU_WORK:
            stream = streams.setdefault(where, where)
            trace.gpu_events[correlation].append(GpuEvent(start, end, name, stream))
        elif category not in _OPERATORS and category != "user_annotation":
            continue
        elif name.startswith(_STEP):
            trace.steps.append((start, end))
        elif name.startswith(_REGION):
            region = frames.TracedFrame(frames.REGION, name)
            trace.threads[where].append(HostEvent(start, end, FRAME, name, region))
        elif category in _OPERATORS:
            arguments = _inputs(raw) if inputs else None
            trace.threads[where].append(HostEvent(start, end, OPERATOR, name, arguments))


def _decode(raw: msgspec.Raw) -> _Event | None:
    try:
        try:
            event = _EVENT.decode(raw)
        except (msgspec.DecodeError, UnicodeError):  # A name may not be UTF-8.
            event = _EVENT.decode(bytes(raw).decode(errors="replace"))
    except (msgspec.DecodeError, RecursionError):
        return None
    return event if abs(event.ts) + abs(event.dur) < 1e20 else None  # Also if either is NaN.


def _inputs(raw: msgspec.Raw) -> Inputs:
    try:
        return _INPUTS.decode(raw).args
    except (msgspec.DecodeError, UnicodeError):
        return Inputs()
