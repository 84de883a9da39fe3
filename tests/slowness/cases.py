"""Compiles that are slow, large or killed. `python -m tests.slowness.cases NAME` runs one.

The line at fault ends in a comment that names the case. With `fixed`, the cause is gone.
"""

import os
import signal
import sys
import threading
import time

import psutil
import torch
import torch_tensorrt
from torch import nn

CACHE = {"cache_built_engines": True, "reuse_cached_engines": True, "immutable_weights": False}


def build(model, *inputs, **settings):
    settings = {"min_block_size": 1} | settings
    return torch_tensorrt.compile(model.eval(), inputs=list(inputs), **settings)  # cache_miss


def recompiled(fixed=False):
    model, options = nn.Sequential(nn.Linear(16, 4), nn.ReLU()).eval(), {"min_block_size": 1}
    needs_a_function = fixed and torch_tensorrt.__version__.startswith("2.11")  # See the remedy.
    target = (lambda x: model(x)) if needs_a_function else model
    compiled = torch.compile(target, backend="tensorrt", dynamic=fixed, options=options)
    for rows in (2, 3, 5):
        compiled(torch.randn(rows, 16))  # recompiled


def cache_miss(fixed=False):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU())
    for batch in (1, 1, 1 if fixed else 4):
        build(model, torch.randn(batch, 3, 8, 8), engine_cache_dir="engines", **CACHE)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn, self.out = nn.LSTM(16, 16, batch_first=True), nn.Linear(16, 4)

    def forward(self, x):
        states, _ = self.rnn(x)  # unrolled
        return self.out(states)


def unrolled(fixed=False):
    build(Tagger(), torch.randn(1, 1 if fixed else 16, 16), dryrun=True)


class Positioned(nn.Module):
    def __init__(self, rows, copies):
        super().__init__()
        self.position, self.copies = nn.Parameter(torch.randn(1, rows, 256)), copies

    def forward(self, x):
        position = self.position.repeat(self.copies, 1, 1)  # large_constant
        return (x + position * 2).relu().amax(1)


def large_constant(fixed=False):
    build(Positioned(512, 1 if fixed else 40), torch.randn(40, 1, 256))


def killed():
    """A thread stands in for the kernel, which kills for memory once folding has made 400 MB."""

    def limit_memory(process):
        limit = process.memory_info().rss + 400_000_000
        while process.memory_info().rss < limit:
            time.sleep(0.005)
        os.kill(os.getpid(), signal.SIGKILL)

    build(nn.Linear(4, 4), torch.randn(1, 4))
    threading.Thread(target=limit_memory, args=(psutil.Process(),), daemon=True).start()
    build(Positioned(2048, 400), torch.randn(400, 1, 256))


def killed_in_its_own_export():
    class Doomed(nn.Module):
        def forward(self, x):
            os.kill(os.getpid(), signal.SIGKILL)

    torch.export.export(Doomed(), (torch.randn(2),))


def exports_compiles_and_saves():
    model, x = nn.Linear(4, 4).eval(), torch.randn(2, 4)
    program = torch.export.export(model, (x,))
    compiled = torch_tensorrt.dynamo.compile(program, [x], min_block_size=1)
    torch_tensorrt.save(compiled, "model.pt2", inputs=[x])


def stuck(in_the_background=False):
    """It waits in its builder for a line of input."""
    from torch_tensorrt.dynamo.conversion._TRTInterpreter import TRTInterpreter

    waiting = threading.Event()

    def wait(*_):
        waiting.set()
        print("stuck", flush=True)
        threading.Event().wait() if in_the_background else input()

    TRTInterpreter._create_timing_cache = wait
    arguments = (nn.Linear(4, 4), torch.randn(1, 4))
    if in_the_background:
        threading.Thread(target=build, args=arguments, daemon=True).start()
        waiting.wait(120)
    else:
        build(*arguments)


if __name__ == "__main__":
    with torch.no_grad():
        globals()[sys.argv[1]](*sys.argv[2:])
