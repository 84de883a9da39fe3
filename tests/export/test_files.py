import json
import random
import re
import threading
import time
from pathlib import Path

import pytest

import trt_otel
from tests.export.backends import Received, values
from tests.export.jobs import compile_once, job, lines_in, record, until
from tests.recordings import write_compilations
from trt_otel.export import pipeline, resource
from trt_otel.export.configure import shutdown
from trt_otel.records import Fallback, Progress
from trt_otel.runtime.session import session
from trt_otel.storage.reading import read


class Running:
    def __init__(self):
        self.started = time.monotonic()

    def progress(self):
        seconds = time.monotonic() - self.started
        return Progress(model_name="net", phase="build", elapsed_seconds=seconds)


def recorded(folder):
    return Received.from_lines(lines_in(folder))


def test_with_nothing_configured_each_signal_goes_to_its_own_file(data):
    telemetry = trt_otel.configure()
    compile_once()
    compile_once()

    assert telemetry.destinations == [f"traces and metrics to files in {data}"]
    assert [list(line) for line in lines_in(data, "traces-*")] == [["resourceSpans"]] * 2
    assert [list(line) for line in lines_in(data, "metrics-*")] == [["resourceMetrics"]] * 2
    assert recorded(data).total("torchtrt.fallback.nodes") == 4
    attributes = values(recorded(data).spans()[0].attributes)
    assert attributes["torchtrt.fallback.nodes.no_converter.aten.lgamma"] == 2


def test_files_have_hex_ids_and_integer_enums(data):
    trt_otel.configure()
    compile_once()

    root, child = lines_in(data, "traces-*")[0]["resourceSpans"][0]["scopeSpans"][0]["spans"]
    assert re.fullmatch("[0-9a-f]{32}", root["traceId"])
    assert (child["parentSpanId"], root["kind"]) == (root["spanId"], 1)
    counter = lines_in(data, "metrics-*")[0]["resourceMetrics"][0]["scopeMetrics"][0]["metrics"][0]
    assert counter["sum"]["aggregationTemporality"] == 2
    assert counter["sum"]["dataPoints"][0]["exemplars"][0]["traceId"] == root["traceId"]


def test_a_process_that_compiles_nothing_writes_nothing(data):
    trt_otel.configure()
    shutdown()
    assert not data.exists()


def test_repeating_configure_keeps_the_process_and_new_settings_start_from_zero(data, tmp_path):
    for _ in range(2):
        trt_otel.configure()
        trt_otel.instrument()
        compile_once()
    trt_otel.configure(directory=tmp_path / "other")
    compile_once()

    (first,), (second,) = recorded(data).by_process(), recorded("other").by_process()
    assert first != second
    assert (recorded(data).total(), recorded("other").total()) == (2, 1)


def test_the_resource(data, monkeypatch, tmp_path):
    (tmp_path / "gpu0").mkdir()
    (tmp_path / "gpu0" / "information").write_text("Model: \t\t NVIDIA L4\nIRQ:   \t\t 33\n")
    monkeypatch.setattr(resource, "DRIVER_FOLDER", tmp_path)
    monkeypatch.setattr(resource.mode, "current", None)
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "team=a%20b, service.instance.id=pod-7")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    trt_otel.configure()
    monkeypatch.setenv("RANK", "5")  # As a spawned worker does, after start-up.
    compile_once()

    traces, metrics = recorded(data).resources()
    assert traces == metrics
    assert re.fullmatch("pod-7-[0-9a-f-]{36}", traces["service.instance.id"])
    assert traces["host.name"] and "torchtrt.no_gpu" not in traces
    assert (traces["service.name"], traces["team"], traces["torchtrt.rank"]) == (
        "trt-otel",
        "a b",
        5,
    )
    assert traces["torchtrt.gpu.name"] == "NVIDIA L4"
    assert traces["torchtrt.gpu.visible_devices"] == "2,3"


@pytest.mark.parametrize(("sampler", "share"), [(" Always_Off", ""), ("traceidratio", "0")])
def test_sampling_never_changes_a_count(data, monkeypatch, sampler, share):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", share)
    trt_otel.configure()
    compile_once()
    assert (recorded(data).spans(), recorded(data).total()) == ([], 1)


@pytest.mark.parametrize("value", ["true", " YES ", "1"])
def test_disabled_exports_nothing_and_still_calls_back(data, monkeypatch, value):
    monkeypatch.setenv("OTEL_SDK_DISABLED", value)
    seen = []
    trt_otel.on_compilation(seen.append)
    assert "OTEL_SDK_DISABLED" in trt_otel.configure().destinations[0]
    compile_once()
    assert len(seen) == 1 and not data.exists()


def test_console_prints_the_same_lines(monkeypatch, capsys, data):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "console")
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "none")
    trt_otel.configure()
    compile_once()
    assert len(Received.from_lines([json.loads(capsys.readouterr().out)]).spans()) == 1
    assert not data.exists()


def test_seeded_jobs_get_their_own_trace_ids_and_keep_their_random_numbers(data):
    trt_otel.configure()
    several = tuple(Fallback(operator="op", reason="no_converter", count=1) for _ in range(3))
    for _ in range(2):
        random.seed(0)
        compile_once(fallbacks=several)
        assert random.random() == random.Random(0).random()
    assert len({span.trace_id for span in recorded(data).spans()}) == 2


def test_threads_write_whole_traces_and_exact_totals(data):
    trt_otel.configure()
    threads = [
        threading.Thread(target=lambda: [compile_once() for _ in range(5)]) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(lines_in(data, "traces-*")) == recorded(data).total() == 20


def test_a_running_compile_is_exported_and_an_idle_process_is_not(data, monkeypatch):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "10")
    monkeypatch.setattr(pipeline, "_HEARTBEAT", 0)
    trt_otel.configure()
    with monkeypatch.context() as running:
        running.setitem(session.in_progress, Running(), None)
        until(lambda: sum(path.read_text().count("\n") for path in data.glob("*.jsonl")) >= 3)
    time.sleep(0.05)
    compile_once()
    written = len(lines_in(data))
    time.sleep(0.1)
    shutdown()

    assert len(lines_in(data)) == written
    elapsed = "torchtrt.compile.elapsed"
    assert Received.from_lines(lines_in(data, "metrics-*")[:1]).total(elapsed) > 0
    assert recorded(data).total(elapsed) == 0


def test_a_folder_that_cannot_be_made_is_one_warning(tmp_path, warnings):
    (tmp_path / "file").touch()
    trt_otel.configure(directory=tmp_path / "file" / "data")
    compile_once()
    compile_once()
    (warning,) = warnings()
    assert "cannot write to" in warning and "TRT_OTEL_DIR" in warning


def test_a_full_disk_leaves_only_whole_lines_and_the_totals_catch_up(data):
    result = job("""
        import resource
        trt_otel.configure()
        compile_once()
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        size = min(entry.stat().st_size for entry in os.scandir("trt-otel-data"))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size + 100, most))
        compile_once()
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        compile_once()
    """)
    assert (result.returncode, result.stderr.count("cannot write to")) == (0, 1)
    assert (len(recorded(data).spans()), recorded(data).total()) == (2, 3)
    assert [Path(skipped.file).suffix for skipped in read(data).skipped] == [".lost"]


def test_the_launchers_copy_ignores_whatever_would_thin_the_spans_out(tmp_path, monkeypatch):
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    monkeypatch.setenv("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "3")
    monkeypatch.setenv("TRACEPARENT", f"00-{'a' * 32}-{'b' * 16}-00")
    many = tuple(Fallback(operator=f"op{n}", reason="no_converter", count=1) for n in range(300))
    write_compilations([record("detector", fallbacks=many, node_count=400)], tmp_path / "copy")
    (compilation,) = read(tmp_path / "copy").compilations
    assert (compilation.model_name, len(compilation.fallbacks)) == ("detector", 300)
