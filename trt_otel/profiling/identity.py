"""Finds which of the models that this process compiled a call runs."""

import gc
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from trt_otel.profiling import matching
from trt_otel.profiling.timeline import Timeline
from trt_otel.records.model import ModelRun
from trt_otel.runtime import naming
from trt_otel.runtime.session import session

_CUDA_GRAPHS = "torch_tensorrt.dynamo.runtime._CudaGraphsTorchTensorRTModule"


@contextmanager
def watching_engines() -> Iterator[Counter[str]]:
    """Counts this thread's engine calls by model. Dynamo has no guard on such hooks."""
    models: Counter[str] = Counter()
    thread = threading.get_ident()

    def note(model: str, *_: object) -> None:
        if threading.get_ident() == thread:
            models[model] += 1

    with ExitStack() as hooks:
        for module, model in _modules():
            hooks.enter_context(module.register_forward_pre_hook(partial(note, model)))
        yield models


def _modules() -> list[tuple[Any, str]]:
    """Each module whose call runs a known model's engines, with that model."""
    models = dict(naming.engine_models)
    found = [pair for pair in models.items() if hasattr(pair[0], "register_forward_pre_hook")]
    # The replay of a whole CUDA graph calls none of the modules inside it.
    if kind := getattr(sys.modules.get(_CUDA_GRAPHS), "CudaGraphsTorchTensorRTModule", None):
        wrappers = [each for each in gc.get_referrers(kind) if type(each) is kind]
        found += [(w, models[part]) for w in wrappers for part in w.modules() if part in models]
    return found


def records_of(models_run: Counter[str], timeline: Timeline) -> tuple[ModelRun | None, list[str]]:
    """The records of the models whose engines ran, of the one named, or of one that fits.

    The last is a guess, and comes with a note.
    """
    history = session.history()
    chosen, _ = naming.chosen_model()
    names = [name for name, _ in models_run.most_common() if name in history]
    if names:
        # One call may run several models. The profile is named after that with most engine calls.
        main, *others = (ModelRun.of(history[name]) for name in names)
        return matching.joined(main, others), []
    if chosen in history:
        return ModelRun.of(history[chosen]), []
    if models_run:
        return None, []
    # A copied module has engines that we did not see built, and a skipped frame has none.
    models = [ModelRun.of(records) for records in history.values()]
    fitting = matching.best(timeline, models)
    if len(fitting) != 1 or matching.fit(timeline, fitting)[0].found <= 0:
        return None, []
    guess = (
        f"It is a guess that this call runs `{fitting[0].model_name}`, whose records fit it best. "
        "To be sure, profile inside `trt_otel.model(...)`."
    )
    return fitting[0], [guess]
