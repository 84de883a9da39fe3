"""Fuzzes the line reader, the span decoder and every report, with atheris.

    pip install atheris
    python -m tests.fuzz.fuzz_report lines -max_total_time=120
    python -m tests.fuzz.fuzz_report spans -max_total_time=120

`lines` damages the bytes of a recording. `spans` keeps the JSON valid and damages what it says.
"""

import gzip
import io
import json
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["trt_otel"]):
    from trt_otel.compare import gate, measuring
    from trt_otel.report import changes, console, document, markdown, overview, page, selection
    from trt_otel.storage import lines, reading

from tests.report import samples

VALUES = [
    None,
    {},
    *({"intValue": str(n)} for n in (0, -1, 2**63 - 1, -(2**63), 2**64)),
    *({"doubleValue": x} for x in (0.0, -1.5, 1.7e308, -1.7e308, 5e-324, "NaN", "Infinity")),
    *({"stringValue": s} for s in ("", "nan", "inf", "9" * 400, "1e999", "a:1:", "\x1b[2J")),
    {"boolValue": True},
    {"kvlistValue": {}},
]
TIMES = ["0", "1", str(2**63 - 1), "-1", 1.5, None]


def check(file):
    """Nothing raises, and no control character gets out."""
    list(lines.requests([file], [], lines.parse_request))
    recording = reading.read([file])
    if not recording.runs:
        return
    out = io.StringIO()
    for form in (console, markdown, page):
        form.write(overview.report(recording, selection.PAGE), out)
    with suppress(measuring.UndecidableError):
        before, after = map(measuring.models, ([samples.compilation()], recording.events))
        console.write(changes.of_diff(gate.between(before, after), []), out)
    assert "\x1b" not in out.getvalue()
    out = io.StringIO()
    document.write(recording, out)
    json.dumps(json.loads(out.getvalue()), allow_nan=False)


def damage(spans, source):
    for _ in range(source.ConsumeIntInRange(1, 8)):
        span = source.PickValueInList(spans)
        holder = source.PickValueInList([span, *span.get("events", ())])
        choice = source.ConsumeIntInRange(0, 9)
        value = source.PickValueInList([*VALUES, {"stringValue": source.ConsumeUnicode(12)}])
        if choice == 0:
            field = source.PickValueInList(["startTimeUnixNano", "endTimeUnixNano"])
            span[field] = source.PickValueInList(TIMES)
        elif choice == 1:
            field = source.PickValueInList(["parentSpanId", "spanId", "name"])
            span[field] = source.PickValueInList(spans)["name" if field == "name" else "spanId"]
        elif holder.get("attributes"):
            pair = source.PickValueInList(holder["attributes"])
            pair["value"] = {"arrayValue": {"values": [value]}} if choice < 4 else value


def main(target, *options):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        file, corpus = folder / "input", folder / "corpus"
        seed = samples.record(corpus, samples.compilation(), *samples.all_hostile("x"))
        spans = json.dumps(samples.spans_in(seed))
        (corpus / "gzip").write_bytes(gzip.compress(seed.read_bytes()))
        (corpus / "utf-16").write_bytes(seed.read_text().encode("utf-16"))

        def one_input(data):
            if target == "spans":
                damage(damaged := json.loads(spans), atheris.FuzzedDataProvider(data))
                data = samples.line_of(damaged).encode()
            file.write_bytes(data)
            check(file)

        start = [str(corpus)] if target == "lines" else ["-len_control=0", "-max_len=256"]
        atheris.Setup([sys.argv[0], *start, *options], one_input)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
