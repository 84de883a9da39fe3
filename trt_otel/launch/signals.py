"""Waits for a child while passing on the signals that were meant for it."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM")
_ENDING = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")


class Exit(NamedTuple):
    code: int  # As a shell reports it: 128 and the number, if a signal ended the child.
    told_to_end: int | None  # The signal that asked this process to stop, if one did.


def run(command: Sequence[str], variables: Mapping[str, str], *, quiet: bool) -> Exit:
    """Raises `OSError` if the command cannot be started."""
    output = subprocess.DEVNULL if quiet else None
    options: dict[str, Any] = {"env": variables, "stdout": output, "stderr": output}
    options["close_fds"] = False  # A job server's pipe, or `<(...)`, is meant for the command.
    if sys.platform != "linux" or threading.current_thread() is not threading.main_thread():
        return Exit(_code(subprocess.call(command, **options)), None)

    watched = {signal.Signals[name] for name in _PASSED_ON}
    watched = {number for number in watched if signal.getsignal(number) != signal.SIG_IGN}
    watched.add(signal.SIGCHLD)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, watched)

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)

    try:
        return _wait(subprocess.Popen(command, preexec_fn=unblock, **options), watched)
    finally:
        unblock()


def _wait(child: "subprocess.Popen[bytes]", watched: set[signal.Signals]) -> Exit:
    told_to_end = None
    while True:
        running = child.poll() is None
        # The timeout is for a SIGCHLD that another thread has taken.
        received = signal.sigtimedwait(watched, 0.2 if running else 0)
        if received is None and not running:
            return Exit(_code(child.returncode), told_to_end)
        if received is None or received.si_signo == signal.SIGCHLD:
            continue
        if signal.Signals(received.si_signo).name in _ENDING:
            told_to_end = received.si_signo
        if running and not _child_has_it_too(received, child.pid):
            child.send_signal(received.si_signo)


def _child_has_it_too(received: signal.struct_siginfo, pid: int) -> bool:
    """The terminal sends Ctrl-C to the whole group. A second one would cut a clean-up short."""
    from_keyboard = received.si_signo in (signal.SIGINT, signal.SIGQUIT) and received.si_code > 0
    return from_keyboard and os.getpgid(pid) == os.getpgrp()


def _code(returncode: int) -> int:
    return returncode if returncode >= 0 else 128 - returncode
