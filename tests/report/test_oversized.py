"""Every reader refuses a file that is past its limits, and says which."""

import gzip

import pytest

from tests.report import samples
from trt_otel.cli import profile
from trt_otel.cli.main import main
from trt_otel.storage import lines, reading

EMPTY_OBJECTS = b"{}," * 1_100_000 + b"{}]}"
SAVED_PROFILE = b'{"calls": 1, "gpu_share": 0, "pytorch": ['


@pytest.fixture
def refusal(tmp_path, capsys):
    def run(command, content):
        path = tmp_path / "big.json.gz"
        path.write_bytes(gzip.compress(content, 1))
        assert main([command, *[str(path)] * (2 if command == "diff" else 1)]) == 2
        return capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    ("command", "start"),
    [
        ("report", b'{"resourceSpans":['),
        ("check", b'{"batches":['),
        ("profile", b'{"traceEvents":['),
        ("diff", b'{"traceEvents":['),
        ("diff", SAVED_PROFILE),
    ],
)
def test_a_heap_of_tiny_values(refusal, command, start):
    assert "more than 1,000,000 values" in refusal(command, start + EMPTY_OBJECTS)


@pytest.mark.parametrize(
    ("limit", "content", "said"),
    [
        ("MAX_FILE_BYTES", b" " * 101, "MB, which is the limit"),
        ("MAX_FILE_LINES", b"\r" * 101, "more than 100 lines"),
        ("MAX_SKIPPED", b"x\n" * 200, "more than 100 unusable lines"),
        ("MAX_LINE_VALUES", b'{"resourceSpans":[' + b"[[]]," * 50 + b"[]]}", "over 100 values"),
        (
            "MAX_SKIPPED",
            samples.line_of([{"name": "torchtrt.compile", "attributes": 5}] * 101).encode(),
            "more than 100 spans",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_limit_on_a_recording(refusal, monkeypatch, limit, content, said):
    monkeypatch.setattr(lines, limit, 100)
    assert said in refusal("report", content)


def test_an_oversized_file_beside_a_good_one_is_a_loss(tmp_path):
    samples.record(tmp_path, samples.compilation())
    (tmp_path / "big.json").write_bytes(b'{"resourceSpans":[' + EMPTY_OBJECTS)
    recording = reading.read(tmp_path)
    assert len(recording.compilations) == len(recording.losses) == 1


def test_a_saved_profile_has_a_limit_of_its_own(refusal, monkeypatch):
    monkeypatch.setattr(profile, "MOST_PROFILE_BYTES", 1000**2)
    assert "more than 1 MB" in refusal("diff", SAVED_PROFILE + b" " * 1000**2)


def test_running_out_of_memory_is_no_traceback(refusal, monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    monkeypatch.setattr(reading, "read", exhausted)
    assert "does not fit in memory" in refusal("report", b"")
