"""`trt-otel profile`."""

import argparse
import gc
import json
import re
import zlib
from dataclasses import replace
from pathlib import Path

import msgspec

from trt_otel.cli import output, recordings
from trt_otel.cli.errors import FINE, UsageError
from trt_otel.profiling import matching, notes, summary, timeline, trace
from trt_otel.records import Profile
from trt_otel.records.model import ModelRun
from trt_otel.report import units
from trt_otel.runtime import unpacking

MOST_PROFILE_BYTES = 64 * 1000**2  # Of one that was saved as JSON.

_TRACE_KEYS = re.compile(r'"(traceEvents|schemaVersion|deviceProperties)"\s*:')
_PROFILE_KEYS = re.compile(r'"calls"\s*:\s*\d+\s*,\s*"')


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "trace", metavar="TRACE", help="a trace that torch.profiler exported, gzipped or not"
    )
    parser.add_argument(
        "--recording",
        metavar="PATH",
        help="the recording of the model's compile, for reasons, lines and remedies",
    )
    parser.add_argument(
        "--model", metavar="NAME", help="its name there (default: the one that fits the trace best)"
    )
    output.add_arguments(parser)
    parser.epilog = f"A trace can be up to {trace.MOST_BYTES // 1000**2:,} MB once it is unpacked."


def main(arguments: argparse.Namespace) -> int:
    if arguments.output and _same_file(arguments.output, arguments.trace):
        raise UsageError(f"{arguments.output} is the trace: choose another --output")
    models = [] if arguments.recording is None else _models(arguments.recording, arguments.model)
    profile = of_trace(arguments.trace, models)
    if arguments.model:
        profile = replace(profile, model_name=arguments.model)
    output.write(profile, arguments)
    return FINE


def of_trace(path: str, models: list[ModelRun]) -> Profile:
    """Analyses a trace with the records of the model that fits it best, if there are any."""
    gc.disable()  # There are millions of events, and no cycles.
    try:
        calls = timeline.of(trace.read(path))
        notes.require_engines_on_a_gpu(calls)
        fitting = matching.best(calls, models)
        profile = summary.analyse(calls, fitting[-1] if fitting else None)
    except trace.TraceError as error:
        raise UsageError(units.printable(f"cannot profile {path}: {error}.")) from None
    finally:
        gc.enable()
    if len(fitting) > 1:
        names = notes.listed(model.model_name for model in fitting)
        note = f"The trace fits {names} equally well. The newest was used; `--model` picks another."
        profile = replace(profile, notes=(note, *profile.notes))
    name = re.sub(r"(\.pt\.trace)?(\.json)?(\.gz)?$", "", Path(path).name)
    return replace(profile, model_name=profile.model_name or name)


def load_if_profile(path: str) -> Profile | None:
    """For `diff`: the profile of a trace, or one saved as JSON. None for anything else."""
    try:
        if not Path(path).is_file():
            return None
        with open(path, "rb") as file:
            start = unpacking.stream(file).read(8192)
            head = start.decode(encoding := json.detect_encoding(start), "replace")
            if _TRACE_KEYS.search(head):
                return of_trace(path, [])
            if '"gpu_share"' not in head or not _PROFILE_KEYS.search(head):
                return None
            file.seek(0)
            content = b"".join(unpacking.chunks(file, MOST_PROFILE_BYTES))
        return msgspec.json.decode(content.decode(encoding), type=Profile)
    except unpacking.TooLargeError as error:
        raise UsageError(units.printable(f"{path} holds {error} for a profile")) from None
    except (OSError, EOFError, zlib.error):
        return None  # The reader of recordings names the cause.
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(units.printable(f"{path} is not a whole profile: {error}")) from None


def _models(path: str, name: str | None) -> list[ModelRun]:
    models = [run for run in recordings.load([path]).latest if run.compilations or run.untraced]
    named = [run for run in models if name in (None, run.model_name)]
    if not named:
        which = f" of {name}. It has {notes.listed(run.model_name for run in models)}"
        raise UsageError(units.printable(f"{path} has no compile{which if models else ''}"))
    return sorted(named, key=lambda run: run.start_ns)


def _same_file(first: Path, second: str) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return False
