"""The process in which `trt-otel reduce` tries its scripts.

It reads a script's path from each line of its input, and answers with that script's failures.
"""

import dataclasses
import gc
import json
import os
import runpy
import sys
import traceback

from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.trace import NoOpTracerProvider

from trt_otel import instrumentor
from trt_otel.nogpu import mode
from trt_otel.records import Compilation
from trt_otel.runtime import events


def main() -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # The compiler prints, too.
    mode.enable_if_asked()
    import torch
    import torch_tensorrt  # noqa: F401 - it is instrumented once it is loaded.

    instrumentor.activate(NoOpTracerProvider(), NoOpMeterProvider())
    compilations: list[Compilation] = []
    events.on_compilation(compilations.append)
    print("ready", file=answers)
    for line in sys.stdin:
        gc.freeze()  # The compiler collects after each engine, which is slow with torch loaded.
        torch._dynamo.reset()
        compilations.clear()
        try:
            runpy.run_path(json.loads(line))
        except Exception:
            traceback.print_exc()
        failures = [dataclasses.asdict(each.failure) for each in compilations if each.failure]
        print(json.dumps(failures), file=answers)
        gc.collect()


if __name__ == "__main__":
    main()
