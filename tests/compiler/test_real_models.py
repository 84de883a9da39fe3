import itertools
import logging

import pytest
import torch

from tests.compiler import models
from tests.compiler.models import compile_model, deformable_resnet, engines_in, line_of
from tests.support import counts


def assert_the_phases_add_up(telemetry):
    root = telemetry.span()
    covered = sum(span.end_time - span.start_time for span in telemetry.children(root))
    unattributed = root.attributes["torchtrt.unattributed.duration"]
    assert covered / 1e9 + unattributed == pytest.approx(telemetry.only.seconds)


def boundaries(compilation):
    placements = [section.placement for section in compilation.sections]
    return sum(a != b for a, b in itertools.pairwise(placements))


def test_deformable_resnet(telemetry):
    model, image = deformable_resnet(), torch.randn(1, 3, 64, 64)
    compiled = compile_model(model, image, min_block_size=5)
    result = telemetry.only
    assert counts(result) == {"no_converter.torch.ops.torchvision.deform_conv2d.default": 2}
    assert len(result.engines) == len(engines_in(compiled)) == 3
    assert all(engine.size_bytes > 100_000 for engine in result.engines)
    (fallback,) = result.fallbacks
    assert fallback.file == models.__file__
    assert fallback.line == line_of(models.Deformable, "the deformable layer")
    assert fallback.module_path == "layer3.1.conv2.deform"
    assert_the_phases_add_up(telemetry)
    torch.testing.assert_close(compiled(image), model(image), atol=1e-4, rtol=1e-4)

    with torch.utils.flop_counter.FlopCounterMode(display=False) as counter:
        model(image)  # It does not see the deformable layers, which each have this many.
    deformable = 2 * 256 * 256 * 9 * 4 * 4
    share = counter.get_total_flops() / (counter.get_total_flops() + 2 * deformable)
    assert result.flops_coverage == pytest.approx(share, abs=0.005)

    compile_model(deformable_resnet(deform=False), image, min_block_size=5, dryrun=True)
    assert boundaries(result) - boundaries(telemetry.compilations[1]) == fallback.boundaries == 4


@pytest.mark.slow
def test_distilbert_is_full_and_silent(telemetry, caplog):
    from transformers import AutoModel

    model = AutoModel.from_pretrained("distilbert/distilbert-base-uncased", return_dict=False)
    with caplog.at_level(logging.INFO, "trt_otel"):
        compile_model(model.eval(), torch.randint(1000, (1, 32)), min_block_size=5)
    assert (telemetry.only.model_name, telemetry.only.outcome) == ("DistilBertModel", "full")
    assert telemetry.only.engines[0].size_bytes > 100_000_000
    assert [record for record in caplog.records if record.name == "trt_otel"] == []
    assert_the_phases_add_up(telemetry)
