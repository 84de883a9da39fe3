"""Compiles once for each line of input. It imports trt_otel from the tree that it runs in."""

import json
import sys
import time

import torch

import trt_otel
from benchmarks import workloads

MODELS = {
    "five engines": workloads.long_graph(49),
    "ResNet": workloads.MODELS["Deformable ResNet-18"](),
}


class AllThreadsClock(workloads.HookClock):
    def _timed(self, observe, call):
        steps = observe(call)
        for _ in ("before", "after"):
            start = time.process_time()
            next(steps, None)
            end = time.process_time()
            self.seconds += (end - start) - (time.process_time() - end)  # Less the clock's own.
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
