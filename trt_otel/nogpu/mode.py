"""The switch for no-GPU mode. It imports no torch, so it works before the compiler loads."""

import os
import sys
from dataclasses import dataclass

from trt_otel.runtime import importing
from trt_otel.settings import variables


@dataclass(frozen=True)
class Mode:
    capability: tuple[int, int]
    build: bool

    @property
    def gpu_name(self) -> str:
        return "none (standing in for compute capability {}.{})".format(*self.capability)


current: Mode | None = None


def enable_no_gpu(target_gpu: str | None = None, *, build: bool | None = None) -> None:
    """Lets Torch-TensorRT compile with no driver, for the rest of the process.

    Call it before importing `torch_tensorrt`. Whatever the script puts on the GPU stays on the CPU.
    Lowering, the partitioners and, with TensorRT-RTX, the converters and the builder are real.
    `target_gpu` is a compute capability such as "8.9". `build=False` stops before each engine.
    """
    global current
    if target_gpu is None:
        capability = variables.target_gpu()
    else:
        capability = variables.capability("target_gpu", target_gpu)
    if build is None:
        build = variables.no_gpu_build()
    first, current = current is None, Mode(capability, build)
    if first:
        _hide_the_gpu()
        importing.after("torch", _stand_in_for_the_device)
        importing.before(importing.COMPILER, _announce)
        importing.after(importing.COMPILER, _stand_in_for_engines)


def enable_if_asked() -> None:
    if current is None and variables.no_gpu():
        enable_no_gpu()


def take_guesses(program: object) -> tuple[str, ...]:
    """Where the mode could not model the GPU, in the compilation of `program` that just ended."""
    if current is None:
        return ()
    from trt_otel.nogpu import guesses

    return guesses.take(program)


def _chosen() -> Mode:
    """Asked each time, since `enable_no_gpu` may be called again with another target."""
    assert current is not None
    return current


def _hide_the_gpu() -> None:
    """So that a machine with one gives the same answer. A script may set the variable again."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def _stand_in_for_the_device() -> None:
    from trt_otel.nogpu import (
        autocast,
        device,
        files,
        libraries,
        placing,
        questions,
        saving,
        tracing,
    )

    _hide_the_gpu()
    placing.install()
    device.install(lambda: _chosen().capability)
    for part in (autocast, questions, tracing, saving, files, libraries):
        part.install()


def _announce() -> None:
    _hide_the_gpu()
    print(
        "trt_otel: no-GPU mode. The CPU stands in for the GPU, and no engine is loaded.",
        file=sys.stderr,
    )


def _stand_in_for_engines() -> None:
    from trt_otel.nogpu import attention, caches, engines, host_memory, modules

    engines.install(lambda: _chosen().build)
    for part in (modules, caches, attention, host_memory):
        part.install()
