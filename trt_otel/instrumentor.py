"""Turns the instrumentation on and off."""

import sys
import threading
from typing import Any

from opentelemetry.metrics import MeterProvider
from opentelemetry.trace import TracerProvider

from trt_otel.nogpu import mode
from trt_otel.runtime import guards, importing
from trt_otel.runtime.session import session
from trt_otel.settings import environment, variables
from trt_otel.telemetry import randomness
from trt_otel.telemetry.recorder import Delivery, Recorder

_lock = threading.RLock()


def instrument(
    tracer_provider: TracerProvider | None = None, meter_provider: MeterProvider | None = None
) -> None:
    """Instruments Torch-TensorRT, now or when it is imported. The application owns the SDK.

    Without providers the global ones are used. Repeating the call changes nothing, unless it
    names other providers. Raises `SettingError` if a `TRT_OTEL_*` variable is malformed.
    """
    providers = (tracer_provider, meter_provider)
    with _lock:
        current = session.sink
        if not isinstance(current, Recorder) or providers not in ((None, None), current.providers):
            activate(tracer_provider, meter_provider)


def activate(
    tracer_provider: TracerProvider | None,
    meter_provider: MeterProvider | None,
    delivery: Delivery | None = None,
) -> None:
    """Like `instrument`, but always starts afresh, and hands each event to `delivery`."""
    variables.fallback_allowed()  # A malformed one is refused now, and not in mid-compile.
    variables.forced_ids()
    recorder = Recorder(tracer_provider, meter_provider, delivery)
    mode.enable_if_asked()
    session.use(recorder)
    importing.after(importing.COMPILER, _attach)


def uninstrument() -> None:
    """Puts every original back. No-GPU mode, if it is on, stays on."""
    with _lock:
        importing.cancel(_attach)
        session.release_held_events()
        session.use(None)
        randomness.patches.undo()
        if attachment := sys.modules.get("trt_otel.hooks.attachment"):
            attachment.detach()


def _attach() -> None:
    with guards.guard("attach"):
        from trt_otel.hooks import attachment

        attachment.attach()


class TorchTensorRTInstrumentor:
    """The `opentelemetry_instrumentor` entry point.

    It has `BaseInstrumentor`'s methods without deriving from it: that class comes in a
    pre-release package, which pins the application's SDK to one exact version.
    """

    @property
    def is_instrumented_by_opentelemetry(self) -> bool:
        return session.sink is not None

    def instrumentation_dependencies(self) -> tuple[str, ...]:
        """None: the two flavours have different names, and the hooks wait for the import."""
        return ()

    def instrument(self, **options: Any) -> None:
        try:
            instrument(options.get("tracer_provider"), options.get("meter_provider"))
        except environment.SettingError as error:
            guards.logger.error("trt_otel is off: %s", error)

    def uninstrument(self, **_: Any) -> None:
        uninstrument()
