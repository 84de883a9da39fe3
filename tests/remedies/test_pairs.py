"""Proves every remedy on the real compiler. One alone: `pytest tests/remedies -k NAME`."""

import pytest
import torch
from torch.utils._pytree import tree_leaves

from tests.compiler import RELEASE, RTX
from tests.remedies import proof
from trt_otel.records.remedies.catalogue import REMEDIES
from trt_otel.records.remedies.entry import Fails

PAIRS = [
    pytest.param(remedy, pair, id=f"{remedy.name}-{number}")
    for remedy in REMEDIES
    for number, pair in enumerate(remedy.pairs, 1)
    if pair.releases.include(RELEASE, RTX)
]


@pytest.mark.parametrize(("remedy", "pair"), PAIRS)
def test_the_remedy_works(remedy, pair, telemetry, tmp_path):
    first, second = pair.script(pair.before), pair.script(pair.after)
    for package in ("torchvision", "transformers"):
        if f"import {package}" in first:
            pytest.importorskip(package)

    fails = isinstance(pair.symptom, Fails)
    before = proof.compiled(first, tmp_path / "before.py", build=fails, target_gpu=pair.target_gpu)
    assert before.showing(pair.symptom), f"before: {before}"

    after = proof.compiled(second, tmp_path / "after.py", build=True, target_gpu=pair.target_gpu)
    if after.error:
        raise after.error
    left = [found for found in after.fallbacks + after.sites if found.reason not in pair.leaves]
    assert not (left or after.failures or after.ignored), f"after: {after}"
    assert not after.showing(pair.symptom), f"after: {after}"
    assert any(engine.size_bytes for c in after.compilations for engine in c.engines)

    expected = tree_leaves(proof.eager(first, tmp_path / "eager.py"))
    assert expected
    torch.testing.assert_close(
        tree_leaves(after.result),
        expected,
        rtol=pair.tolerance,
        atol=pair.tolerance,
        check_dtype=False,
    )
