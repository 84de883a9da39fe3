import itertools
import logging
from pathlib import Path

import pytest
import torch

from tests.compiler import models
from tests.compiler.models import (
    compile_model,
    deformable_resnet,
    engines_in,
    line_of,
    torch_compile,
)
from tests.compiler.test_whole_model import assert_one_trace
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


@pytest.mark.slow
def test_mask_r_cnn_is_one_trace_and_names_its_breaks(telemetry, no_build):
    from torchvision.models import detection, resnet18
    from torchvision.models.detection.backbone_utils import _resnet_fpn_extractor

    backbone = _resnet_fpn_extractor(resnet18(), trainable_layers=0, returned_layers=[3, 4])
    anchors = detection.rpn.AnchorGenerator(((16,), (32,), (64,)), ((1.0,),) * 3)
    model = detection.MaskRCNN(
        backbone,
        2,
        min_size=64,
        max_size=64,
        rpn_anchor_generator=anchors,
        rpn_post_nms_top_n_test=4,
    )
    with torch.no_grad():
        torch_compile(model.eval(), min_block_size=5)([torch.rand(3, 64, 64)])
    assert len(telemetry.compilations) > 10
    assert_one_trace(telemetry.spans())
    sites = telemetry.sites
    assert {record.model_name for record in (*sites, *telemetry.compilations)} == {"MaskRCNN"}
    assert {"rpn.py", "roi_heads.py"} <= {Path(site.file).name for site in sites}
    assert all("torchvision" in site.file and site.remedy for site in sites)
    assert len({(site.location, site.key) for site in sites}) == len(sites)


def test_wav2vec2_has_the_same_lines_under_both_front_ends(telemetry, no_build):
    import transformers

    convolutions = {"conv_dim": (8, 8), "conv_stride": (5, 2), "conv_kernel": (10, 3)}
    config = transformers.Wav2Vec2Config(
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        **convolutions,
    )
    model, audio = transformers.Wav2Vec2Model(config).eval(), torch.randn(1, 400)
    excluded = {f"torch.ops.aten.{name}.default" for name in ("gelu", "convolution")}
    with torch.no_grad():
        compile_model(model, audio, torch_executed_ops=excluded, dryrun=True)
        torch_compile(model, torch_executed_ops=excluded, dryrun=True)(audio)
    exported, jitted = (
        {f.key: (f.locations, f.approximate) for f in compilation.fallbacks}
        for compilation in telemetry.compilations
    )
    assert exported.items() <= jitted.items()  # Only torch.compile keeps the weight norm.
    assert not any("generic.py" in place for places, _ in jitted.values() for place in places)
    assert (
        "modeling_wav2vec2.py" in exported["excluded_op.torch.ops.aten.convolution.default"][0][0]
    )


def test_generate_has_the_name_of_the_models_class(telemetry, no_build):
    import transformers

    sizes = {"hidden_size": 16, "intermediate_size": 16, "vocab_size": 32, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=1, **sizes))
    model.forward = torch_compile(model.forward, dryrun=True)
    with torch._dynamo.config.patch(recompile_limit=1):
        model.eval().generate(
            torch.ones(1, 4, dtype=torch.long), max_new_tokens=2, min_new_tokens=2
        )
    (site,) = telemetry.sites
    assert {telemetry.only.model_name, site.model_name} == {"LlamaForCausalLM"}
    assert (site.reason, Path(site.file).name) == ("recompile_limit", "modeling_llama.py")
