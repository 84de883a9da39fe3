"""The models that the benchmarks compile, in no-GPU mode, and a clock for our hooks."""

import contextlib
import functools
import gc
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from opentelemetry.metrics import NoOpMeterProvider
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import NoOpTracerProvider
from torch._export import utils as export_utils

import trt_otel
from tests.compiler import LIST_OPERATORS
from tests.compiler.models import compile_model, deformable_resnet
from trt_otel.hooks import attachment
from trt_otel.hooks.hook import Call, Steps

logging.getLogger("torch_tensorrt").setLevel(logging.ERROR)
gc.unfreeze()  # The tests freeze it, which makes each engine's clean-up quicker than a user's.
export_utils._materialize_cpp_cia_ops = LIST_OPERATORS  # They also cache this.
_PROVIDERS = (TracerProvider(), MeterProvider([InMemoryMetricReader()]))


class Long(torch.nn.Module):
    """Every tenth node is refused."""

    def __init__(self, nodes: int) -> None:
        super().__init__()
        self.nodes = nodes

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for index in range(self.nodes):
            x = x.lgamma() if index % 10 == 9 else _STEPS[index % 3](x)
        return x


_STEPS = (torch.sin, torch.relu, torch.cos)


def _compiler(model: torch.nn.Module, x: torch.Tensor) -> Callable[..., Any]:
    return functools.partial(compile_model, model.eval().requires_grad_(False), x, min_block_size=5)


def _pretrained(name: str) -> Callable[..., Any]:
    from transformers import AutoModel

    model = AutoModel.from_pretrained(name, dtype=torch.float32)
    model.config.use_cache = False
    return _compiler(model, torch.randint(1000, (1, 32)))


def long_graph(nodes: int) -> Callable[..., Any]:
    return _compiler(Long(nodes), torch.randn(4, 8))


MODELS: dict[str, Callable[[], Callable[..., Any]]] = {
    "Deformable ResNet-18": lambda: _compiler(deformable_resnet(), torch.randn(1, 3, 224, 224)),
    "DistilBERT": lambda: _pretrained("distilbert/distilbert-base-uncased"),
    "SmolLM2-135M-Instruct": lambda: _pretrained("HuggingFaceTB/SmolLM2-135M-Instruct"),
    "1,000 nodes, every tenth refused": lambda: long_graph(1000),
}


@contextlib.contextmanager
def instrumented(*, sdk: bool = True) -> Iterator[None]:
    trt_otel.instrument(*(_PROVIDERS if sdk else (NoOpTracerProvider(), NoOpMeterProvider())))
    try:
        yield
    finally:
        trt_otel.uninstrument()


class HookClock:
    """Adds up the CPU time in every hook's own code, which includes writing the telemetry."""

    def __enter__(self) -> "HookClock":
        self.seconds = 0.0
        self._originals = [hook.observe for hook in attachment.HOOKS]
        for hook in attachment.HOOKS:
            hook.observe = functools.partial(self._timed, hook.observe)
        return self

    def __exit__(self, *_: object) -> None:
        for hook, observe in zip(attachment.HOOKS, self._originals, strict=True):
            hook.observe = observe

    def _timed(self, observe: Callable[[Call], Steps], call: Call) -> Steps:
        steps = observe(call)
        for _ in ("before", "after"):
            start = time.thread_time()
            next(steps, None)
            self.seconds += time.thread_time() - start
            yield
