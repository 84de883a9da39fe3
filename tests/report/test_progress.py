import os
import struct
import subprocess
import sys
from contextlib import suppress

import pytest

from trt_otel.records import Progress
from trt_otel.report import progress

fcntl = pytest.importorskip("fcntl")
pty = pytest.importorskip("pty")
termios = pytest.importorskip("termios")

# It compiles until the status has been drawn once, then prints and ends.
PROGRAM = """
import sys, threading, time
from trt_otel.runtime.session import session
from trt_otel.records import Progress
from trt_otel.report import progress

progress.show()
progress.show()
asked = threading.Semaphore(0)
status = Progress(model_name="net\\x1b[2J", phase="build", step="Timing", elapsed_seconds=75)
session.running = lambda: [asked.release() or status]
if threading.active_count() > 1:
    asked.acquire(), asked.acquire()
print("threads", threading.active_count(), flush=True)
"""


def test_a_terminal_gets_the_status_on_its_own_row_and_then_gets_the_row_back():
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    command = [sys.executable, "-c", PROGRAM]
    subprocess.run(command, stdout=theirs, stderr=theirs, env={}, check=True, timeout=60)
    os.close(theirs)
    out = ""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            out += chunk.decode()
    os.close(ours)
    during, after = out.split("threads 2\r\n")
    assert during.count(r"1:15 compiling net\x1b[2J: build (Timing)") == 1
    assert "\x1b[1;23r\x1b[24;1H" in during
    assert after == "\x1b7\x1b[r\x1b[24;1H\x1b[2K\x1b8"


def test_a_pipe_gets_nothing():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, timeout=60)
    assert (result.stdout, result.stderr) == (b"threads 1\n", b"")


def test_only_a_long_compile_is_shown():
    young, old = (Progress(model_name="m", phase="lower", elapsed_seconds=s) for s in (1, 9))
    assert progress.describe([young]) == ""
    assert progress.describe([young, old]) == "0:09 compiling m: lower, and 1 more"
