"""Python runs this at start-up, because `trt-otel run` puts its folder on PYTHONPATH.

Nothing else may be in the folder, where it would shadow the program's own modules. Any Python
that the command starts reads it, so it keeps to syntax that old ones know.
"""

import os
import sys


def _run_the_hidden_sitecustomize():
    # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


def _wait_for_the_compiler():
    # type: () -> None
    try:
        from trt_otel.launch import import_hook
    except Exception:  # Another environment's Python, which has no trt_otel.
        return
    import_hook.install()


try:
    _run_the_hidden_sitecustomize()
finally:
    _wait_for_the_compiler()
