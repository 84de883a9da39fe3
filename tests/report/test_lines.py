import codecs
import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trt_otel.storage import lines

GOOD = '{"resourceSpans": []}'
ENCODINGS = {
    "utf-8": b"",
    "utf-8-sig": b"",
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
}
seeded = settings(max_examples=150, derandomize=True, database=None, deadline=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("lines") / "input"

    def write_and_read(data):
        file.write_bytes(data.encode() if isinstance(data, str) else data)
        skipped = []
        found = lines.requests([file], skipped, lines.parse_request)
        return {place.line: value for place, value in found}, {s.line: s.cause for s in skipped}

    return write_and_read


@seeded
@given(
    rows=st.lists(st.tuples(st.sampled_from(["good", "torn", "foreign", "blank"]), st.text())),
    encoding=st.sampled_from(list(ENCODINGS)),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    last_newline=st.booleans(),
    zipped=st.booleans(),
)
def test_every_line_is_read_or_named(read, rows, encoding, newline, last_newline, zipped):
    texts, good, bad = [], {}, set()
    for number, (kind, words) in enumerate(rows, 1):
        request = {"resourceSpans": [words]}
        whole = json.dumps(request, ensure_ascii=False)
        torn = whole[: 1 + len(words)]
        texts.append({"good": whole, "torn": torn, "foreign": ascii(words), "blank": " "}[kind])
        if kind == "good":
            good[number] = request
        elif kind != "blank":
            bad.add(number)
    data = ENCODINGS[encoding] + (newline.join(texts) + newline * last_newline).encode(encoding)
    found, skipped = read(gzip.compress(data) if zipped else data)
    assert (found, set(skipped)) == (good, bad)


@seeded
@given(st.binary())
def test_no_bytes_spoil_the_lines_around_them(read, noise):
    found, _ = read(GOOD.encode() + b"\n" + noise + b"\n" + GOOD.encode())
    assert list(found.values()) == [json.loads(GOOD)] * 2


def test_joined_files_have_marks_in_the_middle(read):
    assert list(read(f"\ufeff{GOOD}\n\ufeff{GOOD}\n\0\0\0{GOOD}")[0]) == [1, 2, 3]


def test_gzip_that_is_cut_short_gives_what_came_before(read):
    data = gzip.compress("".join(f'{{"resourceSpans": [{n}]}}\n' for n in range(5000)).encode())
    found, skipped = read(data[: len(data) // 2])
    assert len(found) > 2000
    assert skipped == {len(found) + 1: "the gzip data is cut short or damaged from here on"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"resourceSpans": ' + b"[" * 500_000, "nested deeper"),
        (b'{"resourceSpans": "' + b"x" * 3_000_000 + b'"}', "over 1,000,000 characters"),
        (b'{"resourceSpans": ["caf\xe9"]}', "not UTF-8"),
        (GOOD.encode("utf-16-le"), "with a byte-order mark"),
        (b"{\n" + b' "a": 1,\n' * 200_000 + b"}", "over 1,000,000 characters"),
        (b'{"resourceSpans": [{"a', "torn or malformed"),
        (b"{", "torn or malformed"),
        (b'[{"resourceSpans": []}]', "a JSON array"),
        (b"INFO starting", "not an OTLP"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named_and_the_next_line_read(read, monkeypatch, line, cause):
    monkeypatch.setattr(lines, "MAX_LINE_LENGTH", 1_000_000)
    found, skipped = read(line + b"\n" + GOOD.encode())
    assert list(found) == [2 + line.count(b"\n")]
    assert cause in skipped[1]


def test_a_folder_gives_its_json_files_at_any_depth(tmp_path):
    wanted = ["a.jsonl", "b.JSON", "c.jsonl.1", "deep/d.ndjson", "e.json.2.gz"]
    (tmp_path / "deep").mkdir()
    for name in [*wanted, "report.html", "._a.jsonl", "weights.tar.gz"]:
        (tmp_path / name).touch()
    assert lines.find_files([tmp_path, tmp_path / "a.jsonl"]) == [tmp_path / n for n in wanted]


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(lines.InputError, match="absent does not exist"):
        lines.find_files([tmp_path / "absent"])
