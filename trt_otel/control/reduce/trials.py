"""Runs scripts in a process of their own, which can crash or be stopped at the time limit."""

import json
import os
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

from trt_otel.control.reduce.case import Case, symptom
from trt_otel.records import Failure
from trt_otel.settings import variables

WORKER = "trt_otel.cli.reduce_worker"


class OutOfTimeError(Exception):
    """The time limit has passed."""


class NoWorkerError(Exception):
    """The process for the trials could not load the compiler."""


class Trials:
    """Says whether a script fails as the case did. The process has none of the user's code."""

    def __init__(self, case: Case, folder: Path, seconds: float, *, verbose: bool) -> None:
        self._case, self._folder, self._verbose = case, folder, verbose
        self._deadline = time.monotonic() + seconds
        self._worker: subprocess.Popen[str] | None = None
        self._verdicts: dict[str, bool] = {}

    @property
    def count(self) -> int:
        """How many different scripts have been run."""
        return len(self._verdicts)

    def fails(self, script: str) -> bool:
        """Raises `OutOfTimeError` if the limit passes first."""
        if script not in self._verdicts:
            path = self._folder / f"trial_{self.count}.py"
            path.write_text(script, encoding="utf-8")
            answer = self._ask(path)
            failures = [Failure(**fields) for fields in json.loads(answer or "[]")]
            self._verdicts[script] = symptom(self._case.failure) in map(symptom, failures[:1])
        return self._verdicts[script]

    def close(self) -> None:
        """Ends the process."""
        if self._worker is not None:
            with suppress(BrokenPipeError), self._worker:
                self._worker.kill()
            self._worker = None

    def _ask(self, path: Path) -> str:
        """Nothing if the script crashed the process, which the next trial starts again."""
        if self._worker is None:
            self._worker = self._start()
            if not self._exchange(""):
                raise NoWorkerError
        return self._exchange(json.dumps(str(path)) + "\n")

    def _exchange(self, request: str) -> str:
        worker = self._worker
        assert worker and worker.stdin and worker.stdout
        alarm = threading.Timer(max(0.0, self._deadline - time.monotonic()), worker.kill)
        alarm.start()
        try:
            with suppress(BrokenPipeError):
                worker.stdin.write(request)
                worker.stdin.flush()
            answer: str = worker.stdout.readline()
        finally:
            alarm.cancel()
        if not answer.endswith("\n"):
            self.close()
            if time.monotonic() >= self._deadline:
                raise OutOfTimeError
            return ""
        return answer

    def _start(self) -> "subprocess.Popen[str]":
        ours = {variables.FALLBACK: "1", variables.FORCE_FALLBACK: "", "OTEL_SDK_DISABLED": "true"}
        return subprocess.Popen(
            [self._case.python, "-m", WORKER],
            env={**os.environ, **self._case.environment, **ours},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if self._verbose else subprocess.DEVNULL,
            text=True,
        )
