"""`trt_otel.profile`: takes a profile, publishes it, and has it print as its report."""

import io
import time
from collections.abc import Callable
from dataclasses import fields, replace

from trt_otel.records import Profile
from trt_otel.report import console, measured, selection
from trt_otel.runtime import events


class PrintableProfile(Profile):
    """A `Profile` that prints as its report."""

    __slots__ = ()

    def __str__(self) -> str:
        text = io.StringIO()
        console.write(measured.report(self, selection.TERMINAL), text)
        return text.getvalue().rstrip("\n")

    __repr__ = __str__  # What a notebook or a prompt shows.


def profile(call: Callable[[], object], eager: Callable[[], object] | None = None) -> Profile:
    """Measures what each part of a compiled model that stays in PyTorch costs.

        print(trt_otel.profile(lambda: compiled(x), eager=lambda: model(x)))

    `call` takes no arguments and is run many times: to warm up, to time it, and under
    `torch.profiler`. With `eager`, the result also has the speed-up and the largest difference
    between the two outputs. With no GPU it has `work_share`, and no times.

    Raises `RuntimeError` if a profiler is already running. The result is also sent as telemetry,
    unless the call entered no compiled code.
    """
    for name, value in (("call", call), ("eager", call if eager is None else eager)):
        if not callable(value):
            raise TypeError(
                f"`{name}` must be a function with no arguments, such as `lambda: model(x)`, "
                f"not a {type(value).__name__}"
            )
    from trt_otel.profiling import measurement  # It imports torch, which this module must not.

    start_ns = time.time_ns()
    taken = measurement.measure(call, eager)
    result = replace(taken.profile, start_ns=start_ns, end_ns=time.time_ns())
    if taken.entered_compiled_code:
        events.publish(result)
    return PrintableProfile(**{field.name: getattr(result, field.name) for field in fields(result)})
