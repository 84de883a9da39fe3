"""A sink hears of a compilation's start, of each phase as it begins, and of its end."""

import pytest
import torch

from tests.compiler.models import Gamma, compile_model
from trt_otel.runtime.session import session

pytestmark = pytest.mark.usefixtures("no_build")


@pytest.fixture
def heard(telemetry, monkeypatch):
    heard = []

    def follow(running, stage):
        progress = running.progress()
        heard.append((stage, progress.phase, progress.step, len(telemetry.compilations)))

    monkeypatch.setattr(session.sink, "follow", follow)
    return heard


def test_every_phase_is_announced_before_the_record_and_the_end_after_it(telemetry, heard):
    compile_model(Gamma())
    stages = [stage for stage, *_ in heard]
    assert stages == ["started", *["advanced"] * (len(heard) - 2), "ended"]
    assert [published for *_, published in heard] == [0] * (len(heard) - 1) + [1]
    lowering = [p for phase in telemetry.only.phases if phase.name == "lower" for p in phase.walk()]
    assert [step for _, phase, step, _ in heard if phase == "lower"] == [p.step for p in lowering]


def test_a_frame_with_no_graph_ends_with_no_record(telemetry, heard):
    torch.compile(lambda x: x, backend="tensorrt")(torch.ones(2))
    assert heard[0][:2] == ("started", "dynamo") and heard[-1][0] == "ended"
    assert (telemetry.compilations, session.running()) == ([], [])


def test_a_sink_that_fails_to_follow_costs_no_record(telemetry, faults, monkeypatch):
    monkeypatch.setattr(session.sink, "follow", lambda *_: 1 / 0)
    compile_model(Gamma())
    assert (telemetry.only.outcome, set(faults)) == ("partial", {"telemetry"})
