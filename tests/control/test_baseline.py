import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import ROOT
from trt_otel.storage import baseline
from trt_otel.storage.baseline import Allowance, BaselineError, Work

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)
names = st.text(max_size=12).map(str.strip)
counts = st.integers(0, 10**15)
allowances = st.builds(
    Allowance,
    command=names,
    engines=st.integers(0, 99),
    fallbacks=st.dictionaries(names, st.integers(0, 99), max_size=4),
    untraced=st.none() | st.dictionaries(names, st.lists(names, max_size=2).map(tuple), max_size=2),
    in_engines=st.none() | st.builds(Work, counts, st.none() | counts, counts, names),
)
for_each_command = st.lists(allowances, min_size=1, max_size=2, unique_by=lambda a: a.command)
in_order = for_each_command.map(lambda entries: sorted(entries, key=lambda a: a.command))
baselines = st.dictionaries(names, in_order, max_size=4)
SAMPLE = {"Net": [Allowance(engines=2, fallbacks={"no_converter.a": 1, "excluded_op.b": 3})]}
STORED = ROOT / "tests/contract/stored"


def reversed_keys(value):
    return (
        {k: reversed_keys(value[k]) for k in reversed(value)} if isinstance(value, dict) else value
    )


@seeded
@given(
    baselines, st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.sampled_from(["\n", "\r\n"])
)
def test_a_baseline_reads_the_same_however_it_was_saved(original, encoding, newline):
    assert baseline.parse(baseline.render(original)).models == original
    edited = json.dumps(reversed_keys(json.loads(baseline.render(original))), indent="\t")
    read = baseline.parse(edited.replace("\n", newline).encode(encoding))
    assert baseline.render(read.models) == baseline.render(original)


@seeded
@given(st.data())
def test_a_damaged_baseline_is_read_or_refused(data):
    content = bytearray(baseline.render(SAMPLE))
    start = data.draw(st.integers(0, len(content)))
    content[start : start + data.draw(st.integers(0, 9))] = data.draw(st.binary(max_size=4))
    try:
        read = baseline.parse(bytes(content))
    except BaselineError as error:
        assert str(error).startswith(("is ", "has ", "gives "))
    else:
        assert baseline.parse(baseline.render(read.models)).models == read.models


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "is empty"),
        ('{"version": 1,\n"models": {1}}', "not valid JSON at line 2"),
        ('{\n<<<<<<< HEAD\n"version": 1', "merge conflict"),
        ("[]", "no trt-otel baseline"),
        ('{"version": 5, "models": {}}', "has version 5"),
        (
            '{"version": 3, "models": {"N": {"engines": 1, "in_engines": {}}}}',
            "the model 'N': .*missing required field `nodes`",
        ),
        ('{"version": 3, "models": {"N": [{"engines": 1}, {"engines": 2}]}}', "twice for one"),
        (
            '{"version": 2, "models": {"N": {"engines": 1, "untraced": {"a": 1}}}}',
            "'a' of the model 'N': Expected `array`",
        ),
        (
            '{"version": 1, "models": {"N": {"engine": 1}}}',
            "the model 'N': .*unknown field `engine`",
        ),
        ('{"version": 1, "models": {"N": {"fallbacks": {"a": "x"}}}}', "'a' of the model 'N'"),
        ('{"version": 1, "models": {"N": []}}', "the model 'N': Expected `object`"),
        ('{"version": 1, "model": {}}', "top level: .*unknown field `model`"),
        (r'{"version": 1, "models": {"N": {"\ud800": 1}}}', "the model 'N'"),
        ('{"version": 1, "models": {"N": {"engines": NaN}}}', "'N': Expected `int`.*engines"),
        ('{"version": 1, "models": {"N": {"engines": -1}}}', "'N': Expected `int` >= 0.*engines"),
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
    assert baseline.parse(edited).models == {
        "a,}": [Allowance(engines=2, fallbacks={"excluded_op.b": 3})]
    }


def test_a_count_that_was_typed_in_another_way_is_read():
    edited = b'{"version": "3", "models": {"N ": {"engines": " 2", "fallbacks": {"a": 1.0}}}}'
    assert baseline.parse(edited).models == {"N": [Allowance(engines=2, fallbacks={"a": 1})]}


@pytest.mark.parametrize("version", range(1, baseline.VERSION + 1))
def test_a_stored_baseline_is_written_back_with_all_that_it_held(version):
    stored = (STORED / f"baseline-{version}.json").read_bytes()
    expected = stored.replace(b'"version": %d' % version, b'"version": %d' % baseline.VERSION)
    assert baseline.render(baseline.parse(stored).models) == expected


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "b.json"
    baseline.write(path, SAMPLE)

    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(BaselineError, match="No space left"):
        baseline.write(path, {})
    assert (baseline.read(path).models, list(tmp_path.iterdir())) == (SAMPLE, [path])
