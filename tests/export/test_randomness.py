"""A seeded program draws the same numbers with and without us."""

import random
import threading

import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider, id_generator

import trt_otel
from tests.export.jobs import compile_once
from tests.report import samples
from tests.support import Telemetry
from trt_otel.runtime import events, guards


def test_another_thread_keeps_its_numbers_and_its_ids_while_we_write():
    provider, drawn = TracerProvider(shutdown_on_exit=False), []

    def draw():
        drawn.extend([random.getrandbits(64), provider.id_generator.generate_span_id()])

    class InMidWrite(SpanProcessor):
        def on_end(self, span):
            thread = threading.Thread(target=draw)
            thread.start()
            thread.join()

    provider.add_span_processor(InMidWrite())
    trt_otel.instrument(tracer_provider=provider)
    random.seed(0)
    compile_once()
    draw()
    seeded = random.Random(0)
    assert drawn == [seeded.getrandbits(64) for _ in range(6)]
    trt_otel.uninstrument()
    assert id_generator.random is random


@pytest.mark.parametrize("set_up", [Telemetry, trt_otel.configure])
def test_exemplars_draw_nothing_from_the_program(set_up, monkeypatch):
    monkeypatch.setenv("OTEL_METRICS_EXEMPLAR_FILTER", "always_on")
    set_up()
    before = random.getstate()
    for _ in range(3):
        compile_once()
        events.publish(samples.PROFILE)
        guards.count_error("hook")
    assert random.getstate() == before
