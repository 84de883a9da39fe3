"""The sampler that the settings ask for, and its decision on a span that is yet to be written."""

from typing import Any

from opentelemetry.trace import SpanContext, TraceFlags

from trt_otel.export import plugins, providers
from trt_otel.settings import routes
from trt_otel.settings.standard_variables import TRACES
from trt_otel.telemetry.spans import Reservation


class Sampling:
    def __init__(self, chosen: routes.Settings) -> None:
        has_a_route = any(route.signal == TRACES for route in chosen.routes)
        name = chosen.sampler if has_a_route else "always_off"
        self.is_standard = name in routes.SAMPLERS  # It decides by the parent and the trace's id.
        self.sampler: Any = (
            providers.sampler(name, chosen.sampled_share)
            if self.is_standard
            else plugins.sampler(name) or providers.sampler(routes.Settings.sampler)
        )

    def context_of(self, reserved: Reservation, name: str) -> SpanContext:
        assert reserved.ids is not None
        result = self.sampler.should_sample(reserved.parent, reserved.ids.trace_id, name)
        flags = TraceFlags(TraceFlags.SAMPLED if result.decision.is_sampled() else 0)
        return SpanContext(*reserved.ids, False, flags, result.trace_state)
