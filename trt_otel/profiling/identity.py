"""Finds which of the models that this process compiled a call runs."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from trt_otel import naming
from trt_otel.analysis.profile import matching
from trt_otel.analysis.profile.timeline import Timeline
from trt_otel.records.model import ModelRun
from trt_otel.session import session


@contextmanager
def watching_engines() -> Iterator[Counter[str]]:
    """Counts this thread's engine calls by model. Dynamo has no guard on such hooks."""
    models: Counter[str] = Counter()
    thread = threading.get_ident()

    def note(model: str, *_: object) -> None:
        if threading.get_ident() == thread:
            models[model] += 1

    with ExitStack() as hooks:
        for module, model in list(session.engine_models.items()):
            hooks.enter_context(module.register_forward_pre_hook(partial(note, model)))
        yield models


def records_of(models_run: Counter[str], timeline: Timeline) -> ModelRun | None:
    """The records of the models whose engines ran, of the one named, or of one that fits."""
    history = session.history()
    chosen, _ = naming.chosen_model()
    names = [name for name, _ in models_run.most_common() if name in history]
    if names:
        # One call may run several models. The profile is named after that with most engine calls.
        main, *others = (ModelRun.of(history[name]) for name in names)
        return matching.joined(main, others)
    if chosen in history:
        return ModelRun.of(history[chosen])
    # A loaded module has engines that we did not see built, and a skipped frame has none.
    models = [ModelRun.of(records) for records in history.values()]
    fitting = matching.best(timeline, models)
    return (
        fitting[0] if len(fitting) == 1 and matching.fit(timeline, fitting)[0].found > 0 else None
    )
