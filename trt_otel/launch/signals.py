"""Waits for a child while passing on the signals that were meant for it."""

import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM")
_ENDING = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT")
# It waits a moment, because `timeout` signals its child first and then the group.
_WITNESS = """
import os, signal
while asked := os.read(0, 1):
    os.write(1, b"y" if signal.sigtimedwait(asked, 0.1) else b"n")
"""


class Exit(NamedTuple):
    """How the command ended."""

    code: int  # As a shell reports it: 128 and the number, if a signal ended the child.
    told_to_end: int | None  # The signal that asked this process to stop, if one did.
    pid: int


def run(
    command: Sequence[str],
    variables: Mapping[str, str],
    *,
    quiet: bool,
    meanwhile: Callable[[], None] = lambda: None,
) -> Exit:
    """Raises `OSError` if the command cannot be started. On Linux it keeps calling `meanwhile`."""
    output = subprocess.DEVNULL if quiet else None
    # A job server's pipe, or `<(...)`, is meant for the command, so descriptors stay open.
    start = partial(
        subprocess.Popen, command, env=variables, stdout=output, stderr=output, close_fds=False
    )
    if threading.current_thread() is not threading.main_thread():
        child = start()
        return Exit(_code(child.wait()), None, child.pid)
    numbers = {getattr(signal, name) for name in _PASSED_ON if hasattr(signal, name)}
    watched = {number for number in numbers if signal.getsignal(number) != signal.SIG_IGN}
    if not all(hasattr(signal, name) for name in ("pthread_sigmask", "sigtimedwait", "SIGCHLD")):
        return _wait_with_handlers(start(), watched)

    watched.add(signal.SIGCHLD)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    unblock = partial(signal.pthread_sigmask, signal.SIG_SETMASK, before)
    try:
        with closing(_Witness()) as witness:
            return _wait(start(preexec_fn=unblock), watched, witness, meanwhile)
    finally:
        unblock()


def _wait(
    child: "subprocess.Popen[Any]",
    watched: set[int],
    witness: "_Witness",
    meanwhile: Callable[[], None],
) -> Exit:
    told_to_end = None
    while True:
        running = child.poll() is None
        # The timeout is for a SIGCHLD that another thread has taken.
        received = signal.sigtimedwait(watched, 0.2 if running else 0)
        if received is None and not running:
            return Exit(_code(child.returncode), told_to_end, child.pid)
        meanwhile()
        if received is None or (number := received.si_signo) == signal.SIGCHLD:
            continue
        if signal.Signals(number).name in _ENDING:
            told_to_end = number
        if not running:
            continue
        # A second one would cut the child's clean-up short, and the record of its compile.
        to_the_group = witness.got(number)
        if to_the_group:
            signal.sigtimedwait([number], 0)  # Our own copy, if we were sent one first.
        if not (to_the_group and os.getpgid(child.pid) == os.getpgrp()):
            child.send_signal(number)


def _wait_with_handlers(child: "subprocess.Popen[Any]", watched: set[int]) -> Exit:
    """On Windows and macOS. Ctrl-C is not passed on, since the console sends it to the child."""
    received: list[int] = []

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        if signal.Signals(number).name not in ("SIGINT", "SIGQUIT"):
            child.send_signal(number)

    before = {number: signal.signal(number, pass_on) for number in watched}
    try:
        code = _code(child.wait())
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
    ending = [number for number in received if signal.Signals(number).name in _ENDING]
    return Exit(code, ending[-1] if ending else None, child.pid)


class _Witness:
    """An idle process in our group. A signal does not say whether it went to the whole group.

    It inherits the blocked signals, so each stays pending until it is asked for.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        with suppress(OSError):
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _WITNESS],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            )

    def got(self, number: int) -> bool:
        """False if it cannot say."""
        process = self._process
        if process and process.stdin and process.stdout:
            with suppress(OSError):
                process.stdin.write(bytes([number]))
                if select.select([process.stdout], [], [], 5)[0]:
                    return process.stdout.read(1) == b"y"
        self.close()
        return False

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with process:
                process.kill()


def _code(returncode: int) -> int:
    return returncode if returncode >= 0 else 128 - returncode
