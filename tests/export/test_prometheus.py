import base64
import os

import requests

import trt_otel
from tests.export.backends import samples, total_in
from tests.export.jobs import compile_once, program, start, until
from tests.stack.servers import free_port
from trt_otel.export.prometheus import scrape


def page(port):
    try:
        return requests.get(f"http://127.0.0.1:{port}/metrics", timeout=10).text
    except requests.ConnectionError:
        return ""


def test_the_scrape_and_the_pushgateway_carry_the_same_series(backend):
    port = free_port()
    trt_otel.configure(pushgateway=backend.url, prometheus_port=port, delivery_timeout=30)
    compile_once('a "b"\n\\é')

    ((path, pushed),) = backend.groups.items()
    assert samples(pushed) == samples(page(port))
    found = {(s.name, s.labels.get("le")): s for s in samples(pushed)}
    fallback = found["torchtrt_fallback_nodes_total", None]
    instance = fallback.labels["instance"]
    assert path == f"/metrics/job/trt-otel/instance/{instance}"
    assert fallback.value == 2
    assert fallback.labels == {
        "job": "trt-otel",
        "instance": instance,
        "torchtrt_model_name": 'a "b"\n\\é',
        "torchtrt_operator_name": "aten.lgamma",
        "torchtrt_fallback_reason": "no_converter",
        "torchtrt_fallback_kind": "refused",
    }
    buckets = [
        found["torchtrt_compile_duration_seconds_bucket", le] for le in ("0.25", "1", "+Inf")
    ]
    assert [bucket.value for bucket in buckets] == [0, 1, 1]
    assert buckets[0].labels["torchtrt_dry_run"] == "false"
    assert found["target_info", None].labels["process_pid"] == str(os.getpid())


def test_a_job_with_a_slash_is_base64_in_the_grouping_key(backend, monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.namespace=ml")
    trt_otel.configure(service_name="night build", pushgateway=backend.url, delivery_timeout=30)
    compile_once()
    (path,) = backend.groups
    _, _, label, value, *_ = path.split("/")
    assert (label, base64.urlsafe_b64decode(value)) == ("job@base64", b"ml/night build")


def test_eight_ranks_share_one_port_and_another_takes_it_over():
    port = free_port()
    code = """
        trt_otel.configure()
        for rank in range(7):  # The holder of the port forks the other ranks.
            if os.fork() == 0:
                os.environ["RANK"] = str(rank + 1)
                break
        compile_once()
        sys.stdin.read()
    """
    variables = {"OTEL_METRICS_EXPORTER": "prometheus", "OTEL_EXPORTER_PROMETHEUS_PORT": str(port)}
    with start(program(code), RANK="0", PYTHONWARNINGS="ignore", **variables) as holder:
        until(lambda: total_in(page(port)) == 8)
        holder.kill()
        holder.wait()
        text = until(lambda: page(port))
        assert holder.communicate(timeout=30) == ("", "")
    assert total_in(text) == 8
    ranks = [s.labels["torchtrt_rank"] for s in samples(text) if s.name == "target_info"]
    assert sorted(ranks) == list("01234567")


def test_a_finished_process_is_served_until_some_time_after_a_scrape(monkeypatch):
    port = free_port()
    trt_otel.configure(prometheus_port=port, service_name="first")
    compile_once()
    monkeypatch.setattr(scrape, "KEPT_AFTER_SCRAPE", 0.001)
    trt_otel.configure(prometheus_port=port, service_name="second")
    assert requests.get(f"http://127.0.0.1:{port}/", timeout=10).status_code == 404
    compile_once()

    assert total_in(page(port)) == 2
    until(lambda: total_in(page(port)) == 1)
    assert {sample.labels["job"] for sample in samples(page(port))} == {"second"}


def test_a_port_that_a_stranger_holds_is_a_warning_and_is_taken_when_free(backend, warnings):
    trt_otel.configure(prometheus_port=backend.port)
    compile_once()
    (warning,) = warnings()
    assert "OTEL_EXPORTER_PROMETHEUS_PORT" in warning
    backend.stop()
    assert total_in(until(lambda: page(backend.port))) == 1


def test_a_folder_that_others_can_write_is_not_used(warnings):
    port = free_port()
    folder = scrape.private_folder(port)
    folder.chmod(0o777)
    trt_otel.configure(prometheus_port=port)
    compile_once()
    assert "private" in warnings()[0] and list(folder.iterdir()) == []
