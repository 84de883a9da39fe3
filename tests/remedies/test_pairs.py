"""Proves every remedy on the real compiler. One alone: `pytest tests/remedies -k NAME`."""

import pytest

from tests.compiler import RELEASE, RTX
from tests.remedies import calls, proof
from trt_otel.advice import catalogue
from trt_otel.advice.entries import ChangesAnswer, Fails, FallsBack, Slow


def applies_here(releases):
    first, last, but_not = (
        tuple(map(int, version.split("."))) if version else None
        for version in (releases.first, releases.last, releases.but_not)
    )
    within = (first or RELEASE) <= RELEASE <= (last or RELEASE)
    return within and but_not != RELEASE and releases.rtx in (None, RTX)


EXPLAINED = ("no_converter", "converter_rejected", "complex_dtype", "dynamic_shape")
PAIRS = [
    pytest.param(
        remedy,
        pair,
        id=f"{remedy.name}-{number}",
        marks=[pytest.mark.slow] if "transformers." in pair.program else [],
    )
    for remedy in catalogue.remedies().values()
    for number, pair in enumerate(remedy.pairs, 1)
    if applies_here(pair.releases)
]


@pytest.mark.parametrize(("remedy", "pair"), PAIRS)
def test_the_remedy_works(remedy, pair, telemetry, tmp_path):
    first, second = pair.scripts
    for package in ("torchvision", "transformers"):
        if f"import {package}" in first:
            pytest.importorskip(package)

    fails = isinstance(pair.symptom, Fails)
    times = calls.CALLS if isinstance(pair.symptom, ChangesAnswer) else 1
    build = fails or pair.symptom == Slow("cache_miss")
    before = proof.compiled(
        first, tmp_path / "before.py", build=build, target_gpu=pair.target_gpu, times=times
    )
    assert before.showing(pair.symptom), f"before: {before}"
    if isinstance(pair.symptom, FallsBack):
        own = remedy.reasons if remedy.operators or remedy.calls else ()
        explained = (*EXPLAINED, *remedy.default_for, *own)
        advised = [f for f in before.showing(pair.symptom) if f.reason in explained]
        assert all(f.explanation for f in advised)
        assert not advised or any(remedy.advice in f.remedy for f in advised)
    else:
        assert any(remedy.advice in given for given in before.advice), f"given: {before.advice}"

    after = proof.compiled(second, tmp_path / "after.py", build=True, target_gpu=pair.target_gpu)
    if after.error:
        raise after.error
    left = [found for found in after.fallbacks + after.sites if found.reason not in pair.leaves]
    assert not (left or after.failures or after.ignored or after.hazards), f"after: {after}"
    assert not after.showing(pair.symptom), f"after: {after}"
    assert any(engine.size_bytes for c in after.compilations for engine in c.engines)

    if isinstance(pair.symptom, Slow):
        assert not after.slow_causes and after.work < before.work / 1.9

    eager = proof.eager(first, tmp_path / "eager.py")
    calls.assert_same(after.calls, eager, pair.tolerance)
    if isinstance(pair.symptom, ChangesAnswer):
        with pytest.raises(AssertionError, match="not close"):
            calls.assert_same(before.calls, eager, pair.tolerance)


STATEFUL = """
import torch

model, x = torch.nn.Module(), torch.randn(2)
model.register_buffer("total", torch.zeros(2))
model.steps = 0

def step(x):
    {}
    return x * 0 + torch.rand(2)

result = step(x)
"""


@pytest.mark.parametrize("update", ["model.total.add_(x)", "model.steps += 1", "x.add_(1)"])
def test_the_proof_misses_no_lost_update(update, tmp_path):
    kept, lost = (calls.run(STATEFUL.format(line), tmp_path / "a.py") for line in (update, "pass"))
    calls.assert_same(kept, kept, 0)
    with pytest.raises(AssertionError):
        calls.assert_same(lost, kept, 0)
