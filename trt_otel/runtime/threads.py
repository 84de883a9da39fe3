"""Background threads that never keep a process alive, and never fail a job by not starting."""

import threading
from collections.abc import Callable

from trt_otel.runtime import guards

_LONGEST_WAIT = 10.0  # Seconds, for a disk that hangs. The work goes on in the background.


def start(work: Callable[[], object]) -> bool:
    """False if no thread can be had, as under a limit on processes or late in the exit."""
    with guards.ignoring(RuntimeError):
        threading.Thread(target=work, name="trt_otel", daemon=True).start()
        return True
    return False


def away_from_signal_handlers(hook: str, work: Callable[[], object]) -> None:
    """Does `work`, guarded, where the user's signal handlers cannot interrupt it.

    They run on the main thread. The SDK's encoders catch every exception, so there they would
    swallow a time limit's, and half a line could be left in a file.
    """
    done = threading.Event()

    def run() -> None:
        try:
            with guards.guard(hook):
                work()
        finally:
            done.set()

    if threading.current_thread() is threading.main_thread() and start(run):
        done.wait(_LONGEST_WAIT)
    else:
        run()
