"""Compiles once for each line of input. It imports trt_otel from the tree that it runs in."""

import functools
import json
import sys
import time
from unittest import mock

import torch

import trt_otel
from benchmarks import workloads
from trt_otel.hooks.torch_tensorrt import builder

MODELS = {
    "five engines": workloads.long_graph(49),
    "ResNet": workloads.MODELS["Deformable ResNet-18"](),
}


class AllThreadsClock(workloads.HookClock):
    """It also times the builder's reports of progress."""

    def __enter__(self):
        for name in ("phase_start", "phase_finish"):
            mock.patch.object(builder._Monitor, name, self._reporting(name)).start()
        return super().__enter__()

    def __exit__(self, *details):
        mock.patch.stopall()
        super().__exit__(*details)

    def _reporting(self, name):
        report = getattr(builder._Monitor, name)
        return lambda *arguments: self._add(time.thread_time, functools.partial(report, *arguments))

    def _add(self, clock, work):
        start = clock()
        work()
        end = clock()
        self.seconds += (end - start) - (clock() - end)  # Less the clock's own.

    def _timed(self, observe, call):
        steps = observe(call)
        for _ in ("before", "after"):
            self._add(time.process_time, functools.partial(next, steps, None))
            yield


def main():
    torch.set_num_threads(1)
    records = []
    trt_otel.on_compilation(records.append)
    for model, destination in map(json.loads, sys.stdin):
        trt_otel.configure(**destination)
        start = time.process_time()
        with AllThreadsClock() as clock:
            MODELS[model]()
        whole = time.process_time() - start
        spans = 1 + sum(1 for phase in records.pop().phases for _ in phase.walk())
        print(json.dumps({"added": clock.seconds, "whole": whole, "spans": spans}), flush=True)


if __name__ == "__main__":
    main()
