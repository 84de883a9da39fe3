"""What a graph costs must not grow with the model names before it. These count bytes."""

import pytest
import requests

import trt_otel
from tests.export.backends import Received, total_in
from tests.export.jobs import compile_once, lines_in
from tests.stack.servers import free_port
from trt_otel.cli.main import main
from trt_otel.export import disk
from trt_otel.export.configure import shutdown

NAMES = 64


@pytest.fixture
def written(monkeypatch):
    sizes = []
    for name in ("append", "replace"):

        def counted(path, content, write=getattr(disk, name), **options):  # noqa: B008
            sizes.append(len(content))
            write(path, content, **options)

        monkeypatch.setattr(disk, name, counted)
    return sizes


def assert_linear(bytes_so_far):
    for number in range(NAMES):
        if number == NAMES // 2:
            first_half = bytes_so_far()
        compile_once(f"model{number:03}")
    # With every series in every export, the second half would cost three times the first.
    assert 0 < bytes_so_far() - first_half < 1.5 * first_half


def test_files(written, data, backend, monkeypatch):
    trt_otel.configure()
    assert_linear(lambda: sum(written))
    monkeypatch.setenv("TRT_OTEL_PUSHGATEWAY", backend.url)
    assert (main(["send"]), backend.pushed_total()) == (0, NAMES)
    shutdown()
    assert Received.from_lines(lines_in(data, "metrics-*")[-1:]).total() == NAMES


def test_otlp(backend):
    trt_otel.configure(endpoint=backend.url, delivery_timeout=30)
    assert_linear(lambda: backend.bytes)
    assert backend.total() == backend.total("torchtrt.compile.duration") == NAMES


def test_the_pushgateway(written, backend, spool):
    trt_otel.configure(pushgateway=backend.url, delivery_timeout=30)
    assert_linear(lambda: backend.bytes + sum(written))
    assert max(Received.from_lines(lines_in(spool)).total(), backend.pushed_total()) == NAMES
    shutdown()
    assert (backend.pushed_total(), lines_in(spool)) == (NAMES, [])


@pytest.mark.parametrize("status", [401, 503])
def test_the_spool(written, backend, monkeypatch, status):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", backend.url)
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    monkeypatch.setenv("TRT_OTEL_PUSHGATEWAY", backend.url)
    backend.answer = (status, {"retry-after": 600}, b"")
    trt_otel.configure()
    assert_linear(lambda: sum(written))
    monkeypatch.setattr(
        trt_otel.runtime.session.session.pipeline, "_partial", False
    )  # As if killed.
    shutdown()
    backend.answer = (200, {}, b"")
    assert (main(["send"]), backend.total(), backend.pushed_total()) == (0, NAMES, NAMES)


def test_the_scrape_endpoint(written):
    trt_otel.configure(prometheus_port=(port := free_port()))
    assert_linear(lambda: sum(written))
    for _ in range(NAMES + 1):  # Enough to have the file written afresh.
        compile_once("model000")
    page = requests.get(f"http://127.0.0.1:{port}/metrics", timeout=10).text
    assert total_in(page) == total_in(page, "torchtrt_compile_duration_seconds_count")
    assert total_in(page) == 2 * NAMES + 1
