"""Fuzzes the parsers of id lists and baselines, with atheris.

pip install atheris
python -m tests.fuzz.fuzz_settings -max_total_time=120
"""

import contextlib
import sys

import atheris

with atheris.instrument_imports(include=["trt_otel", "json"]):
    from trt_otel.settings.engine_ids import EngineIds
    from trt_otel.settings.environment import SettingError
    from trt_otel.storage import baseline

SAMPLE = baseline.render({"Net": [baseline.Allowance(engines=2, fallbacks={"no_converter.a": 1})]})
TOKENS = [
    b'"',
    b"{}",
    b"[]",
    b"null",
    b"true",
    b"1e999",
    b"NaN",
    b'"\\ud800"',
    b"\xff\xfe",
    b"9" * 5000,
]


def check(data):
    """Each parser refuses with its own error, or gives something that it reads back the same."""
    source = atheris.FuzzedDataProvider(data)
    with contextlib.suppress(SettingError):
        ids = EngineIds.parse(source.ConsumeUnicode(source.ConsumeIntInRange(0, 16)))
        assert EngineIds.parse(str(ids)) == ids
    content = bytearray(SAMPLE)
    for _ in range(source.ConsumeIntInRange(1, 4)):
        start = source.ConsumeIntInRange(0, len(content))
        patch = source.PickValueInList(TOKENS) if source.ConsumeBool() else source.ConsumeBytes(3)
        content[start : start + source.ConsumeIntInRange(0, 12)] = patch
    try:
        read = baseline.parse(bytes(content))
    except baseline.BaselineError:
        return
    assert baseline.parse(baseline.render(read.models)).models == read.models


if __name__ == "__main__":
    atheris.Setup(sys.argv, check)
    atheris.Fuzz()
