"""Starts the command, and collects what its processes compiled."""

import os
import signal
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from trt_otel import environment, guards
from trt_otel.control import ids, policy
from trt_otel.environment import SettingError
from trt_otel.launch import signals
from trt_otel.launch.child import DESTINATIONS_SUFFIX, RECORDING_VARIABLE
from trt_otel.nogpu import mode
from trt_otel.records import Compilation
from trt_otel.storage import reading
from trt_otel.telemetry.limits import Limits

BOOTSTRAP = str(Path(__file__).with_name("bootstrap"))


@dataclass(frozen=True)
class Run:
    exit: signals.Exit
    compilations: list[Compilation]
    destinations: list[str]


def run_recorded(
    command: Sequence[str],
    *,
    environment: Mapping[str, str] | None = None,
    quiet: bool = False,
    export: bool = True,
) -> tuple[int, list[Compilation]]:
    """Like `launch`, for a caller with more to do: it stops if this process was told to."""
    run = launch(command, environment or {}, quiet=quiet, export=export)
    if run.exit.told_to_end == signal.SIGINT:
        raise KeyboardInterrupt
    if run.exit.told_to_end:
        raise SystemExit(128 + run.exit.told_to_end)
    return run.exit.code, run.compilations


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
    try:
        scratch = tempfile.TemporaryDirectory(prefix="trt-otel-", ignore_cleanup_errors=True)
    except OSError as error:
        if not export:
            raise SettingError(f"cannot make a temporary folder; set TMPDIR: {error}") from None
        guards.logger.warning("trt_otel: there will be no report: %s", error)
        return Run(_run(command, variables, quiet), [], [])
    with scratch as folder:
        ended = _run(command, variables | {RECORDING_VARIABLE: folder}, quiet)
        if not os.path.isdir(folder):  # The command cleared the temporary files away.
            return Run(ended, [], [])
        return Run(ended, reading.read(folder).compilations, _destinations(Path(folder)))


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

    return {"TRT_OTEL_DIR": str(settings.load().directory)}


def _destinations(folder: Path) -> list[str]:
    texts = (os.fsdecode(path.read_bytes()) for path in folder.glob(f"*{DESTINATIONS_SUFFIX}"))
    return sorted({line for text in texts for line in text.splitlines()}, reverse=True)
