"""The switch for no-GPU mode. It imports no torch, so it works before the compiler loads."""

import re
import sys
from dataclasses import dataclass

from trt_otel.runtime import importing
from trt_otel.settings import environment

DEFAULT_TARGET = "8.9"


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
        capability = capability_from_environment()
    else:
        capability = parse_capability(target_gpu, "target_gpu")
    if build is None:
        build = environment.flag("TRT_OTEL_NO_GPU_BUILD") is not False
    first, current = current is None, Mode(capability, build)
    if first:
        importing.before_compiler_import(_stand_in_for_the_device)
        importing.after_compiler_import(_stand_in_for_engines)


def enable_if_asked() -> None:
    if current is None and environment.flag("TRT_OTEL_NO_GPU"):
        enable_no_gpu()


def capability_from_environment() -> tuple[int, int]:
    name = "TRT_OTEL_TARGET_GPU"
    return parse_capability(environment.text(name) or DEFAULT_TARGET, name)


def parse_capability(value: str, setting: str) -> tuple[int, int]:
    match = re.fullmatch(r"(?:sm_?)?([0-9]{1,2})[.,]?([0-9])", str(value).strip().lower())
    if not match or int(match[1]) < 5:
        raise environment.SettingError(
            f"{setting}={value!r} is not valid: use a compute capability, such as 8.9 or sm_89"
        )
    return int(match[1]), int(match[2])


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
    attention.install()
