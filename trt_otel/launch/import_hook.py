"""The first thing that happens in each Python process of the command.

Most of them never compile, so nothing is imported until Torch-TensorRT is.
"""

import os
import sys

from trt_otel.launch import job_phases
from trt_otel.runtime import importing

# The folder in which the launcher collects a copy of the spans. It is not for users to set.
RECORDING_VARIABLE = "_TRT_OTEL_RECORDING"


def install() -> None:
    """Instruments this process if and when it imports Torch-TensorRT."""
    folder = os.environ.get(RECORDING_VARIABLE)
    if folder:
        sys.meta_path.insert(0, job_phases.ImportTimer(folder))
    importing.before(importing.COMPILER, lambda: _start(folder))
    if os.environ.get("TRT_OTEL_NO_GPU"):  # A script may use the GPU before it has the compiler.
        importing.after("torch", _enable_no_gpu_mode)


def _enable_no_gpu_mode() -> None:
    from contextlib import suppress

    from trt_otel.settings.environment import SettingError

    with suppress(ImportError, SettingError):  # Each is reported when the compiler is imported.
        from trt_otel.nogpu import mode

        mode.enable_if_asked()


def _start(folder: str | None) -> None:
    from pathlib import Path

    from trt_otel.launch import shared_folder
    from trt_otel.runtime import guards

    with guards.guard("start"):
        try:
            from trt_otel.launch import instrumenting
        except ImportError as error:
            guards.logger.error("trt_otel is off, because it is not fully installed: %s", error)
            if folder:
                shared_folder.note_loss(Path(folder))
        else:
            instrumenting.start(folder)
