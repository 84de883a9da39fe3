"""Stands in for streams, events and CUDA graphs. On the CPU, work is done when its call returns."""

import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

from trt_otel.nogpu import diversion, guesses, unseen
from trt_otel.runtime import importing
from trt_otel.runtime.patching import Patches

_DYNAMO = "torch._dynamo.output_graph"


def install(patches: Patches) -> None:
    for name, stand_in in _STAND_INS.items():
        patches.replace(torch.cuda, name, stand_in)
    patches.replace(torch.Tensor, "record_stream", _nothing)
    patches.replace(torch._C, "_accelerator_getStream", _current_stream)
    patches.replace(torch._C, "_accelerator_setStream", _nothing)
    for name in ("_cuda_synchronize", "_accelerator_synchronizeDevice"):
        patches.replace(torch._C, name, say_that_times_mean_nothing)
    importing.after(_DYNAMO, _watch_dynamo)


def _watch_dynamo() -> None:
    Patches().wrap(sys.modules[_DYNAMO].OutputGraph, "__init__", _as_plain_python)


def _as_plain_python(start_a_graph: Callable[..., None], *args: Any, **kwargs: Any) -> None:
    """Dynamo lists these by name, and would take the stand-ins for real streams."""
    from torch._dynamo import trace_rules, variables

    for stand_in in _STAND_INS.values():
        trace_rules.get_torch_obj_rule_map().pop(stand_in, None)
        variables.UserDefinedClassVariable._in_graph_classes().discard(stand_in)
    start_a_graph(*args, **kwargs)


@unseen.by_dynamo
def say_that_times_mean_nothing(*_: object) -> None:
    diversion.say("everything runs on the CPU, so times measured here mean nothing.")


@unseen.by_dynamo
def _note_if_traced() -> None:
    guesses.note_at(
        guesses.line_being_compiled(),
        "the model uses a CUDA stream or event. No-GPU mode left that out of the graph, and on a "
        "GPU `torch.compile` may break the graph there.",
    )


vars(_note_if_traced)["_dynamo_marked_constant"] = True  # So that it runs while Dynamo traces.


@unseen.by_dynamo
def _nothing(*_: object, **__: object) -> None:
    _note_if_traced()


@unseen.by_dynamo
def _current_stream(device: object = None) -> "Stream":
    return Stream()


@unseen.by_dynamo
def _on(stream: "Stream | None") -> "Stream":
    return Stream()


class Event:
    _recorded_ns = 0

    @unseen.by_dynamo
    def record(self, stream: object = None) -> None:
        if not torch.compiler.is_dynamo_compiling():
            self._recorded_ns = time.perf_counter_ns()

    @unseen.by_dynamo
    def elapsed_time(self, end_event: "Event") -> float:
        """The CPU's milliseconds. Zero would break a script that divides by them."""
        say_that_times_mean_nothing()
        return (end_event._recorded_ns - self._recorded_ns) / 1e6

    def query(self) -> bool:
        return True

    __init__ = wait = synchronize = _nothing


class Stream:
    device = torch.device("cuda", 0)
    cuda_stream = stream_id = device_index = priority = 0

    def __enter__(self) -> "Stream":
        return self

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    @unseen.by_dynamo
    def __init__(self, *_: object, **__: object) -> None:
        _note_if_traced()

    __exit__ = wait_event = wait_stream = synchronize = _nothing


class CUDAGraph(TorchDispatchMode):  # type: ignore[misc]
    """Replays the captured operators on the same tensors, so a script gets its new answer."""

    def __init__(self, keep_graph: bool = False) -> None:
        super().__init__()
        self._calls: list[tuple[Any, Any, Any, Any]] = []

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        if not operator.is_view:
            self._calls.append((operator, args, kwargs or {}, result))
        return result

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # Otherwise Dynamo would run a compiled model eagerly during the capture.

    def capture_begin(self, *_: object, **__: object) -> None:
        self.__enter__()

    def capture_end(self) -> None:
        self.__exit__(None, None, None)

    def replay(self) -> None:
        say_that_times_mean_nothing()
        with torch.inference_mode():
            for operator, args, kwargs, result in self._calls:
                again = _pytree.tree_leaves(operator(*args, **kwargs))
                for kept, new in zip(_pytree.tree_leaves(result), again, strict=True):
                    if isinstance(kept, torch.Tensor) and kept is not new:
                        kept.copy_(new)

    def reset(self) -> None:
        self._calls.clear()

    pool = _nothing


class _Capture:
    def __init__(self, cuda_graph: CUDAGraph, *_: object, **__: object) -> None:
        self._graph = cuda_graph

    def __enter__(self) -> None:
        self._graph.capture_begin()

    def __exit__(self, *_: object) -> None:
        self._graph.capture_end()


_STAND_INS = {
    "Stream": Stream,
    "ExternalStream": Stream,
    "Event": Event,
    "stream": _on,
    "set_stream": _nothing,
    "current_stream": _current_stream,
    "default_stream": _current_stream,
    "CUDAGraph": CUDAGraph,
    "graph": _Capture,
    "graph_pool_handle": _nothing,
}
