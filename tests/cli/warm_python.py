"""Runs a script again and again, each time in a new process, but imports the compiler only once.

`python -m tests.cli.warm_python FOLDER SCRIPT...` serves `COMMAND`, run in that folder.
"""

import os
import runpy
import sys
from pathlib import Path

import trt_otel
from trt_otel.launch import import_hook

COMMAND = ("sh", "-c", "env -0 > variables; exit $(cat exit_code)")
MOST_RUNS = 30


def run_once(variables):
    os.environ.clear()
    os.environ.update(variables)
    import_hook.install()  # What `sitecustomize` does in a process that starts afresh.
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as ending:
        return ending.code
    return 0


def serve():
    trt_otel.enable_no_gpu(build=False)
    import torch
    import torch_tensorrt

    torch_tensorrt.compile(torch.nn.ReLU(), inputs=[torch.ones(2)])  # It loads the rest.
    for _ in range(MOST_RUNS):
        entries = Path("variables").read_text().split("\0")[:-1]
        if (child := os.fork()) == 0:
            code = 3
            try:
                code = run_once(dict(entry.split("=", 1) for entry in entries))
            finally:
                os._exit(code)
        Path("exit_code").write_text(str(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    del sys.argv[:2]
    serve()
