"""The switch for no-GPU mode. It imports no torch, so it works before the compiler loads."""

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
guesses: dict[str, None] = {}  # About what a GPU would do, made during the latest compilation.


def enable_no_gpu(target_gpu: str | None = None, *, build: bool | None = None) -> None:
    """Lets Torch-TensorRT compile with no driver, for the rest of the process.

    Call it before importing `torch_tensorrt`. Lowering, the partitioners and, with TensorRT-RTX,
    the converters and the builder are real; calling the result runs PyTorch on the CPU.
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
        importing.before(importing.COMPILER, _stand_in_for_the_device)
        importing.after(importing.COMPILER, _stand_in_for_engines)


def enable_if_asked() -> None:
    if current is None and variables.no_gpu():
        enable_no_gpu()


def _chosen() -> Mode:
    """Asked each time, since `enable_no_gpu` may be called again with another target."""
    assert current is not None
    return current


def _stand_in_for_the_device() -> None:
    from trt_otel.nogpu import device

    print(
        "trt_otel: no-GPU mode. No engine is loaded, and compiled modules run in PyTorch.",
        file=sys.stderr,
    )
    device.install(lambda: _chosen().capability)


def _stand_in_for_engines() -> None:
    from trt_otel.nogpu import attention, caches, engines, saving

    engines.install(lambda: _chosen().build)
    caches.install()
    saving.install()
    attention.install(lambda guess: guesses.setdefault(guess))
