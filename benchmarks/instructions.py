"""Instructions that we add to a compile: `python -m benchmarks.instructions [MODEL]`.

Unlike a count of Python calls, this takes in the builder and the garbage collector. It needs
valgrind, under which the ResNet alone takes several minutes.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path


def instructions_of_a_child(action: Callable[[], object], folder: Path) -> int:
    """A forked child's count starts from its parent's, so every compile has the same past."""
    pid = os.fork()
    if pid == 0:
        action()
        os._exit(0)
    if os.waitpid(pid, 0)[1]:
        raise SystemExit("the compile failed")
    summary = re.search(r"^summary: (\d+)", (folder / str(pid)).read_text(), re.MULTILINE)
    assert summary is not None
    return int(summary[1])


def measure(word: str, folder: Path) -> None:
    from benchmarks.workloads import MODELS, instrumented

    name = next(name for name in MODELS if word in name)
    compile = MODELS[name]()
    with instrumented():
        compile()  # Fills torch's caches.
    counts = []
    for context in (contextlib.nullcontext, instrumented, contextlib.nullcontext):
        with context():
            compiled = instructions_of_a_child(compile, folder)
            counts.append(compiled - instructions_of_a_child(lambda: None, folder))
    plain, ours, again = counts
    print(
        f"{name}: {plain / 1e9:.1f} billion instructions; instrumented {ours / plain - 1:+.2%}; "
        f"uninstrumented again {again / plain - 1:+.2%}"
    )


def main() -> None:
    word = sys.argv[1] if len(sys.argv) > 1 else "ResNet"
    if len(sys.argv) > 2:
        return measure(word, Path(sys.argv[2]))
    with tempfile.TemporaryDirectory() as folder:
        valgrind = ["valgrind", "--quiet", "--tool=cachegrind", "--cache-sim=no"]
        itself = [sys.executable, "-m", "benchmarks.instructions", word, folder]
        steady = {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1"}
        command = [*valgrind, f"--cachegrind-out-file={folder}/%p", *itself]
        raise SystemExit(subprocess.call(command, env=os.environ | steady))


if __name__ == "__main__":
    main()
