import pytest

import trt_otel
from tests.export.backends import GrpcBackend, HttpBackend, Received
from tests.export.jobs import compile_once, lines_in, until
from trt_otel.export import messages
from trt_otel.export.configure import shutdown
from trt_otel.export.delivery import wait_budget
from trt_otel.export.delivery.spool import Spool


@pytest.mark.parametrize("trouble", ["refusing", "silent", "slow", "503"])
def test_a_bad_endpoint_is_one_warning_and_nothing_is_lost(make, spool, warnings, trouble):
    backend = make() if trouble == "refusing" else make().start()
    backend.delay = {"silent": 600, "slow": 0.15}.get(trouble, 0)
    backend.answer = (503 if trouble == "503" else 200, {}, b"")
    trt_otel.configure(endpoint=backend.url, pushgateway=backend.url, delivery_timeout=0.2)
    for _ in range(20):
        compile_once()
    shutdown()

    (warning,) = warnings()
    assert backend.url in warning and "trt-otel send" in warning
    kept = Received.from_lines(lines_in(spool, "[tm]*"))
    assert len({span.span_id for span in kept.spans() + backend.spans()}) == 20
    assert max(kept.total(), backend.total()) == 20
    assert len(list(spool.glob("metrics-*"))) <= 1


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now


class Carrier:
    def __init__(self, clock, latency):
        self.prompt, self.clock, self.latency = False, clock, latency

    def wait(self, deadline, *, last):
        waited = max(0, min(self.latency, deadline - self.clock.now))
        self.clock.now += waited
        self.prompt = waited == self.latency < wait_budget.PROMPT


@pytest.mark.parametrize("latency", [0.06, 0.5, 1e9])
def test_slow_endpoints_share_one_budget_however_many_graphs_there_are(monkeypatch, latency):
    monkeypatch.setattr(wait_budget, "time", clock := Clock())
    budget, carriers = wait_budget.WaitBudget(2), [Carrier(clock, latency) for _ in range(3)]
    for _ in range(1000):
        budget.wait_for(carriers)
    assert clock.now == pytest.approx(1)
    budget.wait_for(carriers, last=True)
    assert 1 < clock.now <= 2 + 1e-9


def test_a_healthy_endpoint_never_uses_the_budget_up(monkeypatch):
    monkeypatch.setattr(wait_budget, "time", clock := Clock())
    budget, carrier = wait_budget.WaitBudget(2), Carrier(clock, 0.01)
    for _ in range(1000):
        budget.wait_for([carrier])
    assert clock.now == pytest.approx(10)


@pytest.mark.parametrize(("kind", "protocol"), [(HttpBackend, "http"), (GrpcBackend, "grpc")])
def test_delivery_resumes_by_itself_and_empties_the_spool(make, spool, kind, protocol):
    backend = make(kind)
    trt_otel.configure(endpoint=backend.url, protocol=protocol)
    for _ in range(3):
        compile_once()
    assert len(lines_in(spool)) == 4
    backend.start()
    until(lambda: not list(spool.glob("*.jsonl")))
    assert (len(backend.spans()), backend.total()) == (3, 3)


def test_the_spool_never_holds_older_totals_than_the_backend(backend, spool):
    trt_otel.configure(pushgateway=backend.url, delivery_timeout=30)
    backend.answer = (401, {}, b"")
    compile_once()
    assert Received.from_lines(lines_in(spool)).total() == 1
    backend.answer = (200, {}, b"")
    compile_once()
    assert (backend.pushed_total(), lines_in(spool)) == (2, [])


def test_with_no_disk_an_outage_is_bridged_from_memory(make, tmp_path, warnings):
    (tmp_path / "file").touch()
    backend = make()
    trt_otel.configure(endpoint=backend.url, directory=tmp_path / "file", delivery_timeout=30)
    for _ in range(3):
        compile_once()
    backend.start()
    shutdown()
    assert (len(backend.spans()), backend.total()) == (3, 3)
    assert sum("cannot keep undelivered" in warning for warning in warnings()) == 1


def test_a_full_spool_drops_the_oldest_traces_and_keeps_the_counts(data):
    warned, owner = set(), "0" * 36
    spool = Spool(data, owner, 10_000, lambda topic, _: warned.add(topic))
    request = messages.empty("traces")
    request.resource_spans.add(schema_url="x" * 1000)
    spool.write(f"metrics-{owner}.jsonl", request)
    for number in range(30):
        spool.write(f"traces-{owner}-{number:06}.jsonl", request)
    spool.close()

    assert sum(path.stat().st_size for path in spool.folder.iterdir()) <= 10_000
    assert spool.holds(f"metrics-{owner}.jsonl") and spool.holds(f"traces-{owner}-000029.jsonl")
    assert not spool.holds(f"traces-{owner}-000000.jsonl") and warned == {"spool full"}
