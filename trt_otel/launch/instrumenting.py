"""Instruments a process of the command, just before it imports Torch-TensorRT."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.trace import NoOpTracerProvider

from trt_otel import instrumentor
from trt_otel.export.configure import Telemetry, configure
from trt_otel.export.files import FullCopy
from trt_otel.export.journaling import JournalWriter
from trt_otel.export.resource import INSTANCE
from trt_otel.launch import job_phases, shared_folder
from trt_otel.nogpu import mode
from trt_otel.records import Event, Phase
from trt_otel.report import progress
from trt_otel.runtime import events, guards, threads
from trt_otel.runtime.session import Running, Stage, session
from trt_otel.settings.environment import SettingError
from trt_otel.telemetry import span_ids
from trt_otel.telemetry.recorder import Recorder


def start(folder: str | None) -> None:
    """`folder` is where the launcher wants a copy of the spans."""
    # First, and on its own: without it the program cannot even import the compiler.
    with _logging_bad_settings("no-GPU mode is off"):
        mode.enable_if_asked()
    if not _program_chose_providers():
        with guards.guard("start"), _logging_bad_settings("nothing is exported"):
            configure()
    if session.sink is None:
        with guards.ignoring(SettingError):  # The one that has just been logged.
            instrumentor.activate(NoOpTracerProvider(), NoOpMeterProvider())
    if folder and session.sink is None:  # What this process compiles will not be seen.
        shared_folder.note_loss(Path(folder))
    elif folder:
        copy = _LaunchersCopy(Path(folder))
        events.on_event(copy.write)
        events.on_job_phase(copy.note)
        session.followers.append(copy.follow)
    progress.show()


def _program_chose_providers() -> bool:
    return isinstance(session.sink, Recorder) and session.sink.providers != (None, None)


@contextmanager
def _logging_bad_settings(consequence: str) -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        guards.logger.error("trt_otel: %s, because %s", consequence, error)


class _LaunchersCopy:
    """Tells the launcher what was compiled and where it went, whatever is exported."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._copies: dict[int, FullCopy] = {}
        self._journals: dict[Running, JournalWriter] = {}

    def follow(self, running: Running, stage: Stage) -> None:
        if stage == "started" and os.path.isdir(self._folder):
            owner = self._copy().owner
            self._journals[running] = JournalWriter(
                running, self._folder, owner, span_ids.fresh(), resource={INSTANCE: owner}
            )
            with guards.ignoring(OSError):  # A process that is killed writes no record.
                self._note_destinations()
        elif stage == "advanced" and running in self._journals:
            self._journals[running].note()
        elif journal := self._journals.pop(running, None):
            journal.close()

    def note(self, phase: Phase) -> None:
        with guards.ignoring(OSError):
            times = phase.start_ns, phase.end_ns
            job_phases.note(str(self._folder), phase.name, phase.subject, *times, phase.error_type)
            self._note_destinations()

    def write(self, event: Event) -> None:
        threads.away_from_signal_handlers("launcher", lambda: self._write(event))

    def _note_destinations(self) -> None:
        places = Telemetry().destinations
        if session.is_first("destinations", *places):
            shared_folder.note_destinations(self._folder, places)
            if session.pipeline and session.pipeline.is_in_the_job:
                shared_folder.note_joining(self._folder)

    def _copy(self) -> FullCopy:
        if (pid := os.getpid()) not in self._copies:
            self._copies.setdefault(pid, FullCopy(self._folder))
        return self._copies[pid]

    def _write(self, event: Event) -> None:
        if not os.path.isdir(self._folder):  # This process has outlived the launcher.
            return
        written = False
        try:
            self._copy().write(event)
            written = True
            self._note_destinations()
        except OSError as error:
            guards.raise_if_from_a_signal_handler(error)
            if session.is_first("launcher's copy"):
                guards.logger.warning("trt_otel: the report will be incomplete: %s", error)
        finally:
            if not written:
                with guards.ignoring(OSError):
                    shared_folder.note_loss(self._folder)
