"""Starts the command, and collects what its processes compiled."""

import os
import signal
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from trt_otel.launch import deaths, shared_folder, signals
from trt_otel.launch.import_hook import RECORDING_VARIABLE
from trt_otel.runtime import guards
from trt_otel.settings import routes, variables
from trt_otel.settings.environment import SettingError
from trt_otel.storage import reading
from trt_otel.storage.lines import Skipped
from trt_otel.storage.reading import Recording

BOOTSTRAP = str(Path(__file__).with_name("bootstrap"))


@dataclass(frozen=True)
class Launched:
    """How a command ended, what it compiled, and where its telemetry went."""

    exit: signals.Exit
    recording: Recording  # If any of it was lost, `losses` says so.
    destinations: list[str]


def record(
    command: Sequence[str],
    *,
    environment: Mapping[str, str] | None = None,
    quiet: bool = False,
    export: bool = True,
) -> tuple[int, Recording]:
    """Like `launch`, for a caller with more to do: it stops if this process was told to."""
    run = launch(command, environment or {}, quiet=quiet, export=export)
    if run.exit.told_to_end == signal.SIGINT:
        raise KeyboardInterrupt
    if run.exit.told_to_end:
        raise SystemExit(128 + run.exit.told_to_end)
    return run.exit.code, run.recording


def launch(
    command: Sequence[str], overrides: Mapping[str, str], *, quiet: bool, export: bool
) -> Launched:
    """Raises `SettingError` for a malformed setting, or a command that cannot be started.

    `quiet` discards the command's output. Without `export`, no telemetry leaves its processes.
    """
    inherited = {**os.environ, **overrides}
    variables.check(overrides)  # The children would only log what is wrong, and run on.
    chosen = routes.load() if export else None
    if chosen:
        inherited |= _for_every_child(chosen)
    else:
        inherited["OTEL_SDK_DISABLED"] = "true"
    # An empty entry would mean the working directory.
    paths = filter(None, (BOOTSTRAP, inherited.get("PYTHONPATH")))
    inherited["PYTHONPATH"] = os.pathsep.join(paths)
    with ExitStack() as stack:
        try:
            scratch = tempfile.TemporaryDirectory(prefix="trt-otel-", ignore_cleanup_errors=True)
            folder = Path(stack.enter_context(scratch))
            shared_folder.prepare(folder)
        except OSError as error:
            problem = f"cannot make a temporary folder; set TMPDIR: {error}"
            if not export:
                raise SettingError(problem) from None
            nothing = Recording(skipped=[Skipped("TMPDIR", 1, problem)])
            return Launched(_run(command, inherited, quiet), nothing, [])
        inherited[RECORDING_VARIABLE] = str(folder)
        if chosen:
            return _run_as_a_job(command, inherited, quiet, folder, chosen)
        ended = _run(command, inherited, quiet)
        deaths.note(ended, folder, None)
        return Launched(ended, _read(folder), shared_folder.destinations(folder))


def _run_as_a_job(
    command: Sequence[str],
    inherited: dict[str, str],
    quiet: bool,
    folder: Path,
    chosen: routes.Settings,
) -> Launched:
    from trt_otel.export import recovery  # These load the SDK.
    from trt_otel.launch.job_span import JobInProgress

    job = JobInProgress(command, folder, chosen)

    def end_a_servers_trace() -> None:
        if job.is_overdue:
            job.end(None, _read(folder))

    ended = _run(command, inherited | job.variable, quiet, end_a_servers_trace)
    deaths.note(ended, folder, chosen.directory)
    recording = _read(folder)
    job.end(ended.code, recording)
    if not chosen.disabled:
        recovery.export_all(chosen)
    recording = replace(recording, jobs=[job.record] if job.record else [])
    return Launched(ended, recording, shared_folder.destinations(folder))


def _read(folder: Path) -> Recording:
    try:
        recording = reading.read(folder)
    except Exception as error:  # Not even a fault of ours may cost the command its exit code.
        if not isinstance(error, reading.InputError):
            guards.report_fault("launcher", error)
        recording = Recording(skipped=[Skipped(str(folder), 1, str(error))])
    if not recording.losses and not shared_folder.is_complete(folder):
        cause = (
            "records were lost: TMPDIR is full or was cleared, or trt_otel logged that it is off"
        )
        recording.skipped.append(Skipped(str(folder), 1, cause))
    return recording


def _run(
    command: Sequence[str],
    inherited: Mapping[str, str],
    quiet: bool,
    meanwhile: Callable[[], None] = lambda: None,
) -> signals.Exit:
    try:
        return signals.run(command, inherited, quiet=quiet, meanwhile=meanwhile)
    except OSError as error:
        raise SettingError(f"cannot run {command[0]!r}: {error.strerror}") from None


def _for_every_child(chosen: routes.Settings) -> dict[str, str]:
    """Returns the variables that keep every child's files together, wherever it works."""
    warnings = (*chosen.problems, *chosen.unused)
    guards.warn_once(warnings)
    return {variables.DIR: str(chosen.directory), **guards.as_warned(warnings)}
