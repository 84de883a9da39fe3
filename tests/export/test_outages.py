import math
import os
import tempfile

import pytest

import trt_otel
from tests.export.backends import GrpcBackend, HttpBackend, Received
from tests.export.jobs import compile_once, job, lines_in, until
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


class Sender:
    def __init__(self, clock, takes):
        self.latency, self.clock, self.takes = math.inf, clock, takes

    def last_call(self, deadline):
        pass

    def wait(self, deadline):
        waited = max(0, min(self.takes, deadline - self.clock.now))
        self.clock.now += waited
        self.latency = waited if waited == self.takes else math.inf


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(wait_budget, "time", clock := Clock())
    return clock


@pytest.mark.parametrize("takes", [0.06, 0.5, 1e9])
def test_slow_endpoints_share_one_budget_however_many_graphs_there_are(clock, takes):
    budget, senders = wait_budget.WaitBudget(2), [Sender(clock, takes) for _ in range(3)]
    for _ in range(1000):
        budget.wait_briefly(senders)
    assert clock.now == pytest.approx(1)
    budget.wait_at_exit(senders)
    assert 1 < clock.now <= 2 + 1e-9


def test_a_healthy_endpoint_never_uses_the_budget_up(clock):
    budget, sender = wait_budget.WaitBudget(2), Sender(clock, 0.01)
    for _ in range(1000):
        budget.wait_briefly([sender])
    assert clock.now == pytest.approx(10)


def test_a_server_that_compiles_now_and_then_waits_for_a_distant_endpoint_for_ever(clock):
    budget, sender = wait_budget.WaitBudget(2), Sender(clock, 0.3)
    for _ in range(1000):
        clock.now += 60
        budget.wait_briefly([sender])
        assert sender.latency == 0.3


def test_an_endpoint_that_was_slow_once_and_keeps_up_is_no_warning(backend, spool, warnings):
    trt_otel.configure(endpoint=backend.url, delivery_timeout=0.2)
    for backend.delay in (0.4, 0.08):
        for _ in range(10):
            compile_once()
        until(lambda: not list(spool.glob("*.jsonl")))
    shutdown()
    assert (len(backend.spans()), backend.total(), warnings()) == (20, 20, [])
    assert len(backend.attempts) < 30, "what waits goes in one request"


def test_flush_retries_at_once_and_waits_whatever_has_been_spent(backend, spool):
    backend.answer = (503, {}, b"")
    trt_otel.configure(endpoint=backend.url, delivery_timeout=30)
    compile_once()
    backend.answer, backend.delay = (200, {}, b""), 0.1
    trt_otel.flush()
    assert (len(backend.spans()), backend.total(), lines_in(spool)) == (1, 1, [])


@pytest.mark.skipif(os.geteuid() != 0, reason="it acts as two users")
@pytest.mark.parametrize("made_by_the_release", [False, True])
def test_two_users_spool_in_one_shared_folder(make, made_by_the_release):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o1777)
        if made_by_the_release:
            os.mkdir(f"{folder}/undelivered", 0o755)
        for user in (60001, 60002):
            code = f"""
                import encodings.idna, netrc
                trt_otel.configure(endpoint={make().url!r}, directory={folder!r})
                os.setuid({user})
                compile_once()
            """
            assert "cannot keep" not in job(code).stderr
        assert len(Received.from_lines(lines_in(folder, "*/*")).spans()) == 2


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
    kept = {path.stem.replace(owner, "") for path in spool.folder.iterdir()}
    assert {"metrics-", "traces--000029"} <= kept and "traces--000000" not in kept
    assert warned == {"spool full"}
