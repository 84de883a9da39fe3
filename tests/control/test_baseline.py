import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trt_otel.storage import baseline
from trt_otel.storage.baseline import Allowance, BaselineError, Work

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
names = st.text(max_size=12).map(str.strip)
counts = st.integers(0, 10**15)
allowances = st.builds(
    Allowance,
    st.integers(0, 99),
    st.dictionaries(names, st.integers(0, 99), max_size=4),
    st.none() | st.dictionaries(names, st.lists(names, max_size=2).map(tuple), max_size=2),
    st.none() | st.builds(Work, counts, st.none() | counts, counts, names),
    names,
)
for_each_command = st.lists(allowances, min_size=1, max_size=2, unique_by=lambda a: a.command)
baselines = st.dictionaries(names, for_each_command.map(Allowance.joined), max_size=4)
SAMPLE = {"Net": Allowance(2, {"no_converter.a": 1, "excluded_op.b": 3})}


def reversed_keys(value):
    return (
        {k: reversed_keys(value[k]) for k in reversed(value)} if isinstance(value, dict) else value
    )


@seeded
@given(
    baselines, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n"])
)
def test_a_baseline_reads_the_same_however_it_was_saved(original, encoding, newline):
    assert baseline.parse(baseline.render(original)) == original
    edited = json.dumps(reversed_keys(json.loads(baseline.render(original))), indent="\t")
    read = baseline.parse(edited.replace("\n", newline).encode(encoding))
    assert baseline.render(read) == baseline.render(original)


@seeded
@given(st.data())
def test_a_damaged_baseline_is_read_or_refused(data):
    content = bytearray(baseline.render(SAMPLE))
    start = data.draw(st.integers(0, len(content)))
    content[start : start + data.draw(st.integers(0, 9))] = data.draw(st.binary(max_size=4))
    try:
        read = baseline.parse(bytes(content))
    except BaselineError as error:
        assert str(error).startswith(("is ", "has ", "needs ", "gives "))
    else:
        assert baseline.parse(baseline.render(read)) == read


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "is empty"),
        ('{"version": 1,\n"models": {1}}', "not valid JSON at line 2"),
        ('{\n<<<<<<< HEAD\n"version": 1', "merge conflict"),
        ("[]", "no trt-otel baseline"),
        ('{"version": 4, "models": {}}', "has version 4"),
        (
            '{"version": 3, "models": {"N": {"engines": 1, "in_engines": {}}}}',
            "for the nodes of 'N'",
        ),
        ('{"version": 3, "models": {"N": [{"engines": 1}, {"engines": 2}]}}', "twice for one"),
        ('{"version": 2, "models": {"N": {"engines": 1, "untraced": {"a": 1}}}}', "needs a list"),
        ('{"version": 1, "models": {"N": {"engine": 1}}}', "'engine' in the model 'N'"),
        ('{"version": 1, "models": {"N": {"engines": NaN}}}', "whole number from 0 up"),
        ('{"version": 1, "models": {"N": {"engines": -1}}}', "whole number from 0 up"),
        ('{"version": 1, "models": {"N": {"engines": 1, "engines": 2}}}', "twice"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_a_broken_baseline_names_the_file_and_the_cause(content, cause, tmp_path):
    (tmp_path / "b.json").write_text(content)
    with pytest.raises(BaselineError, match=f"b.json .*{cause}"):
        baseline.read(tmp_path / "b.json")


def test_deleting_the_last_line_of_an_object_leaves_it_readable():
    lines = baseline.render({"a,}": SAMPLE["Net"]}).splitlines()
    edited = b"\n".join(line for line in lines if b"no_converter.a" not in line)
    assert baseline.parse(edited) == {"a,}": Allowance(2, {"excluded_op.b": 3})}


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "b.json"
    baseline.write(path, SAMPLE)

    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(BaselineError, match="No space left"):
        baseline.write(path, {})
    assert (baseline.read(path), list(tmp_path.iterdir())) == (SAMPLE, [path])
