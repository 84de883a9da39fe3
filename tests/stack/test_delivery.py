"""Exact totals in the real servers, from jobs that replay the record of one real compile."""

import pickle
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.export.jobs import cache_bytecode, finish, job, program, start
from tests.stack.servers import Stack, eventually, free_port

REPLAY = """
import pickle
from trt_otel.runtime import events

def replay():
    with open(os.environ["RECORD"], "rb") as file:
        events.publish(pickle.load(file))

trt_otel.configure()
"""
# Each kind of job: its code, its exit code, and the compilations that it and its children make.
KINDS = [
    ("replay()", 0, 1),
    ("replay(); replay(); os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL, 2),
    ("replay(); os._exit(0)", 0, 1),
    (
        "replay()\nif os.fork(): assert os.wait()[1] == 0; replay()\nelse: replay(); os._exit(0)",
        0,
        3,
    ),
    ("replay()\nif os.fork(): assert os.wait()[1] == 0", 0, 1),
]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    path = tmp_path_factory.mktemp("real") / "record.pickle"
    result = job(f"""
        import pathlib, pickle
        trt_otel.enable_no_gpu()
        trt_otel.instrument()
        trt_otel.on_compilation(lambda c: pathlib.Path({str(path)!r}).write_bytes(pickle.dumps(c)))
        from tests.export.real_compile import build
        build()
    """)
    assert result.returncode == 0, result.stderr
    return path


@pytest.fixture(autouse=True)
def _job_environment(real, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cache_bytecode(monkeypatch, real.parent)
    monkeypatch.setenv("RECORD", str(real))
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def send(**variables):
    return finish(start([sys.executable, "-m", "trt_otel", "send"], **variables))


def assert_totals(prometheus, real, compilations):
    record = pickle.loads(real.read_bytes())
    each = {
        "torchtrt_compilations_total": 1,
        "torchtrt_compile_duration_seconds_count": 1,
        'torchtrt_fallback_nodes_total{torchtrt_fallback_reason="no_converter"}': 2,
        "torchtrt_graph_nodes_total": record.node_count,
        "torchtrt_engines_total": len(record.engines),
    }

    def exact():
        totals = {selector: prometheus.total(selector) for selector in each}
        assert totals == {selector: count * compilations for selector, count in each.items()}
        return True

    eventually(exact)


def test_200_short_jobs_give_the_true_totals_by_otlp_and_by_pushgateway(real, stack, tmp_path):
    # A Prometheus for each route, so that neither can make up for the other.
    with Stack(tmp_path / "second") as pushed:
        stack.start(stack.collector, stack.prometheus)
        pushed.start(pushed.pushgateway, pushed.prometheus)

        def run(number):
            code, returncode, compilations = KINDS[number % len(KINDS)]
            url = stack.collector.grpc_url if number % 4 == 0 else stack.collector.url
            result = job(
                REPLAY + code,
                OTEL_EXPORTER_OTLP_ENDPOINT=url,
                OTEL_EXPORTER_OTLP_PROTOCOL="grpc" if number % 4 == 0 else "http/protobuf",
                OTEL_TRACES_EXPORTER="none",
                TRT_OTEL_PUSHGATEWAY=pushed.pushgateway.url,
                TRT_OTEL_DELIVERY_TIMEOUT="60",  # Nothing may be left to `send`, however slow.
            )
            assert result.returncode == returncode, result.stderr
            return compilations

        with ThreadPoolExecutor(8) as pool:
            compilations = sum(pool.map(run, range(200)))

        assert (compilations, list(tmp_path.glob("trt-otel-data/*/*.jsonl"))) == (320, [])
        assert len(pushed.pushgateway.groups()) == 240
        assert_totals(stack.prometheus, real, compilations)
        assert_totals(pushed.prometheus, real, compilations)


def test_the_three_routes_give_the_same_series(stack):
    stack.start(stack.collector, stack.prometheus, stack.pushgateway)
    port = free_port()
    stack.prometheus.scrape(port)
    routes = {
        "otlp": {"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": f"{stack.collector.url}/v1/metrics"},
        "push": {"TRT_OTEL_PUSHGATEWAY": stack.pushgateway.url},
        "scrape": {
            "OTEL_METRICS_EXPORTER": "prometheus",
            "OTEL_EXPORTER_PROMETHEUS_PORT": str(port),
        },
    }

    def series(route):
        # The Pushgateway and the recording rules add series of their own to a job.
        found = stack.prometheus.query(f'{{job="ml/{route}", __name__=~"torchtrt_.*|target_info"}}')
        assert len({labels.pop("instance") for labels, _ in found}) == 1
        for labels, _ in found:
            del labels["job"]
            labels.pop("process_pid", None)
        return {tuple(sorted(labels.items())): value for labels, value in found}

    resource = {"OTEL_RESOURCE_ATTRIBUTES": "service.namespace=ml,k8s.pod.name=a,2nd=b"}
    jobs = [
        start(
            program(REPLAY + "replay(); input()"), OTEL_SERVICE_NAME=route, **resource, **variables
        )
        for route, variables in routes.items()
    ]
    try:
        otlp, push, scrape = (eventually(lambda route=route: series(route)) for route in routes)
    finally:
        for process in jobs:
            finish(process)
    assert len(otlp) > 100
    assert push == scrape
    assert otlp == push


def test_a_collector_outage_in_mid_run_loses_and_doubles_nothing(real, stack, tmp_path):
    stack.start(stack.collector, stack.prometheus, stack.jaeger)
    endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": stack.collector.url}
    steps = "for _ in sys.stdin: replay(); print(flush=True)"
    with start(program(REPLAY + steps), **endpoint) as long_job:

        def step():
            print(file=long_job.stdin, flush=True)
            assert long_job.stdout.readline() == "\n"
            return 1 + sum(
                job(REPLAY + code, **endpoint).returncode == expected and count
                for code, expected, count in KINDS
            )

        compilations = step()
        stack.collector.stop()
        compilations += step()
        assert send(**endpoint).returncode == 1
        stack.collector.start()
        compilations += step()
        assert long_job.communicate(timeout=60)[1].count("cannot deliver") == 1

    assert [send(**endpoint).returncode for _ in range(2)] == [0, 0]
    assert (compilations, list(tmp_path.glob("trt-otel-data/*/*.jsonl"))) == (27, [])
    assert_totals(stack.prometheus, real, compilations)
    phases = pickle.loads(real.read_bytes()).phases
    spans = 1 + sum(1 for phase in phases for _ in phase.walk())
    eventually(lambda: [len(t["spans"]) for t in stack.jaeger.traces()] == [spans] * compilations)


def test_send_says_what_prometheus_turned_down_as_too_old(real, prometheus, tmp_path):
    endpoint = {"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": f"{prometheus.otlp_url}/v1/metrics"}
    assert job(REPLAY + "replay()", **endpoint).returncode == 0
    five_hours_ago = "now = time.time_ns; time.time_ns = lambda: now() - 5 * 3600 * 10**9"
    assert job(five_hours_ago + REPLAY + "replay()").returncode == 0
    assert job(REPLAY + "replay()").returncode == 0

    result = send(**endpoint)
    assert result.returncode == 1 and "1 request, turned down as too old" in result.stderr
    assert_totals(prometheus, real, 2)


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json", "grpc"])
def test_log_records_reach_the_collector_in_their_trace_after_an_outage_too(stack, protocol):
    stack.start(stack.collector, stack.jaeger)
    collector = stack.collector
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.grpc_url if protocol == "grpc" else collector.url,
        "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        "TRT_OTEL_DELIVERY_TIMEOUT": "60",
    }
    code = "from tests.export.test_logs import one_of_each; trt_otel.configure(); one_of_each()"
    assert job(code, OTEL_LOGS_EXPORTER="otlp", **variables).stderr == ""
    eventually(lambda: len(collector.log_records()) == 3)
    collector.stop()
    assert "cannot deliver" in job(code, OTEL_LOGS_EXPORTER="otlp", **variables).stderr
    collector.start()
    assert [send(**variables).returncode for _ in range(2)] == [0, 0]

    eventually(lambda: len(collector.log_records()) == 6)
    names = sorted(record["eventName"] for record in collector.log_records())
    assert names == sorted(["torchtrt.fallback", "torchtrt.untraced", "torchtrt.failure"] * 2)
    traces = {record["traceId"] for record in collector.log_records()}
    eventually(lambda: {trace["traceID"].zfill(32) for trace in stack.jaeger.traces()} == traces)


def test_many_names_give_the_true_totals_when_exports_hold_only_what_changed(stack, tmp_path):
    with Stack(tmp_path / "second") as pushed:
        stack.start(stack.collector, stack.prometheus)
        pushed.start(pushed.pushgateway, pushed.prometheus)
        variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": stack.collector.url,
            "OTEL_TRACES_EXPORTER": "none",
            "TRT_OTEL_PUSHGATEWAY": pushed.pushgateway.url,
            "TRT_OTEL_DELIVERY_TIMEOUT": "60",
        }
        code = "trt_otel.configure()\nfor n in range(60): compile_once(f'net{n % 40}')\nos._exit(0)"
        assert job(code, **variables).stderr == ""
        assert send(**variables).returncode == 0  # The Pushgateway's last changes were spooled.
        for prometheus in (stack.prometheus, pushed.prometheus):
            for name in ("torchtrt_compilations_total", "torchtrt_compile_duration_seconds_count"):
                eventually(lambda server=prometheus, name=name: server.total(name) == 60)
