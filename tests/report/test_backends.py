"""Traces as backends give them. `jaeger/` has Jaeger 2.12's own answers for one real compile."""

import base64
import copy
import gzip
import json
import zipfile
from pathlib import Path

import pytest

from tests.report import samples
from trt_otel.storage.reading import read

TRACE_ID = "aaaccd6fdb80750bebda3c555853b783"
JAEGER, V3 = (
    json.loads(gzip.decompress((Path(__file__).parent / "jaeger" / name).read_bytes()))
    for name in ("api.json.gz", "api-v3.json.gz")
)


def spans_of(resources):
    return [span for each in resources for scope in each["scopeSpans"] for span in scope["spans"]]


def as_tempo():
    """Protobuf's own JSON: ids in base64, and enums by name."""
    resources = copy.deepcopy(V3["result"]["resourceSpans"])
    for span in spans_of(resources):
        span |= {"kind": "SPAN_KIND_INTERNAL", "status": {"code": "STATUS_CODE_OK"}}
        for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
            span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
    return resources


def as_grafana():
    """Its download has older names, times that were floats, and events with no names."""
    resources = copy.deepcopy(V3["result"]["resourceSpans"])
    for span in spans_of(resources):
        span |= {key: float(span[key]) for key in ("startTimeUnixNano", "endTimeUnixNano")}
        span["events"] = [event | {"name": ""} for event in span.get("events", ())]
    for each in resources:
        each["instrumentationLibrarySpans"] = each.pop("scopeSpans")
    return resources


FORMS = {
    "Jaeger's API": JAEGER,
    "one Jaeger trace": JAEGER["data"][0],
    "Jaeger's API v3": V3,
    "Jaeger's API v3, streamed": [V3, V3],
    "Tempo's API": {"batches": as_tempo()},
    "Tempo's API v2": {"trace": {"resourceSpans": as_tempo()}, "metrics": {}},
    "protobuf's JSON": {"resourceSpans": as_tempo()},
    "Grafana's download": {"batches": as_grafana()},
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_compilation(tmp_path, form, indent):
    (tmp_path / "plain.jsonl").write_text(json.dumps(V3["result"]))
    (tmp_path / "trace.json").write_text(json.dumps(FORMS[form], indent=indent))
    recording = read(tmp_path / "trace.json")
    (found,), (plain,) = recording.compilations, read(tmp_path / "plain.jsonl").compilations
    assert (found.trace_id, found.fallbacks[0].line, recording.skipped) == (TRACE_ID, 38, [])
    for name in ("model_name", "fallbacks", "engines", "sections", "settings", "no_gpu"):
        assert getattr(found, name) == getattr(plain, name)
    assert found.phase_seconds() == pytest.approx(plain.phase_seconds(), abs=1e-4)


def warned(warning):
    own, v3 = copy.deepcopy(JAEGER), copy.deepcopy(V3)
    own["data"][0]["spans"][0]["warnings"] = [warning]
    value = {"arrayValue": {"values": [{"stringValue": warning}]}}
    first = spans_of(v3["result"]["resourceSpans"])[0]
    first.setdefault("attributes", []).append({"key": "@jaeger@warnings", "value": value})
    return own, v3, v3["result"]


@pytest.mark.parametrize(
    "answer",
    [
        FORMS["Tempo's API v2"] | {"status": "PARTIAL", "message": "Trace exceeds maximum size"},
        FORMS["Tempo's API v2"] | {"status": 1},
        *warned("trace has more than 20 spans, showing first 20 spans only"),
    ],
    ids=["Tempo", "Tempo, by number", "Jaeger", "Jaeger's API v3", "its result alone"],
)
def test_part_of_a_trace_is_not_taken_for_the_whole(cli, tmp_path, answer):
    (file := tmp_path / "trace.json").write_text(json.dumps(answer))
    assert len(read(file).compilations) == 1
    assert "gave only part of this trace" in cli("report", file).out
    assert cli("diff", file, file).code == 2


def test_a_warning_about_clocks_is_no_loss(tmp_path):
    for answer in warned("clock skew adjustment disabled"):
        (tmp_path / "trace.json").write_text(json.dumps(answer))
        assert read(tmp_path / "trace.json").skipped == []


@pytest.mark.parametrize("format", ["text", "json", "markdown", "html"])
def test_the_report_has_the_traces_id(cli, tmp_path, format):
    (tmp_path / "trace.json").write_text(json.dumps(JAEGER, indent="\t"), encoding="utf-16")
    assert TRACE_ID in cli("report", tmp_path / "trace.json", "--format", format).out


def test_a_recording_that_jq_has_indented_reads_the_same(tmp_path):
    file = samples.record(tmp_path, samples.compilation(), samples.BREAK)
    events = read(file).events
    requests = map(json.loads, file.read_text().splitlines())
    file.write_text("".join(json.dumps(request, indent=2) + "\n" for request in requests))
    assert read(file).events == events


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "is not a recording: it is a zip archive"),
        (bytes(range(256)) * 500, "is not a recording"),
        (b"import torch\n" * 500, "is not a recording"),
        (json.dumps({"traceEvents": [1, 2]}, indent=2).encode(), "is not a recording"),
        (b'{"data":null,"errors":[{"code":404,"msg":"trace not found"}]}', "trace not found"),
        (json.dumps(JAEGER, indent=2).encode()[:20_000], "torn or malformed"),
        (b'{"data": [{"spans": [5], "processes": {}}]}', "a trace of an unknown shape"),
    ],
    ids=["pt2", "binary", "text", "other JSON", "an error", "cut short", "malformed"],
)
def test_a_file_that_is_no_recording_gets_one_line(cli, tmp_path, content, words):
    with zipfile.ZipFile(file := tmp_path / "model.pt2", "w") as archive:
        archive.writestr("weights", "1\n" * 1000)
    if content:
        file.write_bytes(content)
    result = cli("report", file)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert words in result.err
