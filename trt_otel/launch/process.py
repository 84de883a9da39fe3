"""Starts the command, and collects what its processes compiled."""

import os
import signal
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from trt_otel.control import ids, policy
from trt_otel.launch import shared_folder, signals
from trt_otel.launch.import_hook import RECORDING_VARIABLE
from trt_otel.nogpu import mode
from trt_otel.runtime import guards
from trt_otel.settings import environment
from trt_otel.settings.environment import SettingError
from trt_otel.storage import reading
from trt_otel.storage.lines import Skipped
from trt_otel.storage.reading import Recording
from trt_otel.telemetry.limits import Limits

BOOTSTRAP = str(Path(__file__).with_name("bootstrap"))


@dataclass(frozen=True)
class Run:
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
) -> Run:
    """Raises `SettingError` for a malformed setting, or a command that cannot be started.

    `quiet` discards the command's output. Without `export`, no telemetry leaves its processes.
    """
    variables = {**os.environ, **overrides}
    _check_settings(overrides)
    if export:
        variables |= _check_export_settings()
    else:
        variables["OTEL_SDK_DISABLED"] = "true"
    # An empty entry would mean the working directory.
    paths = filter(None, (BOOTSTRAP, variables.get("PYTHONPATH")))
    variables["PYTHONPATH"] = os.pathsep.join(paths)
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
            return Run(_run(command, variables, quiet), nothing, [])
        ended = _run(command, variables | {RECORDING_VARIABLE: str(folder)}, quiet)
        return Run(ended, _read(folder), shared_folder.destinations(folder))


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


def _run(command: Sequence[str], variables: Mapping[str, str], quiet: bool) -> signals.Exit:
    try:
        return signals.run(command, variables, quiet=quiet)
    except OSError as error:
        raise SettingError(f"cannot run {command[0]!r}: {error.strerror}") from None


def _check_settings(overrides: Mapping[str, str]) -> None:
    """The children would only log what is wrong, and run on."""
    policy.fallback_allowed()
    if ids.VARIABLE not in overrides:
        policy.forced_ids()
    if "TRT_OTEL_TARGET_GPU" not in overrides:
        mode.capability_from_environment()
    environment.flag("TRT_OTEL_NO_GPU")
    environment.flag("TRT_OTEL_NO_GPU_BUILD")
    Limits.from_environment()


def _check_export_settings() -> dict[str, str]:
    """Returns the variables that keep every child's files together, wherever it works."""
    from trt_otel.export import settings

    chosen = settings.load()
    warnings = (*chosen.problems, *chosen.unused)
    guards.warn_once(warnings)
    return {"TRT_OTEL_DIR": str(chosen.directory), **guards.as_warned(warnings)}
