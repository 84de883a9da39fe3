"""`trt-otel explain`."""

import textwrap

import pytest

from tests.support import python
from trt_otel.advice import catalogue, lookup
from trt_otel.cli.main import main

SPELLINGS = {
    "median": [
        *("median", "MEDIAN", "torch.median", "x.median(dim=1)", "Tensor.median", "aten::median"),
        *("aten.median.dim", "torch.ops.aten.median.default", "kthvalue"),
        "no_converter.torch.ops.aten.median.dim",
    ],
    "max_with_indices": ["max", "aten.max.dim", "one_user_validator"],
    "adaptive_max_pool": ["nn.AdaptiveMaxPool2d", "F.adaptive_max_pool1d", "adaptive-max-pool"],
    "avg_pool_ceil_mode": ["avg_pool", "nn.AvgPool3d", "avg_pool_param_validator"],
    "pooling_with_indices": ["max_pool2d_with_indices", "MaxUnpool2d"],
    "searchsorted": ["bucketize", "torch.ops.aten.bucketize.Tensor"],
    "stft": ["torch.stft", "STFT"],
    "fft": ["torch.fft.rfft2", "rfft", "aten._fft_r2c.default"],
    "nms": ["torchvision.ops.nms", "torch.ops.torchvision.nms.default", "torchvision::nms"],
    "roi_align": ["RoIAlign"],
    "deformable_convolution": ["torchvision.ops.DeformConv2d", "deform_conv2d"],
    "grid_sample_3d": ["F.grid_sample", "aten.grid_sampler_3d.default"],
    "matrix_decompositions": ["torch.linalg.eigh", "aten._linalg_eigh.default", "linalg.qr"],
    "integer_bitwise": ["x & y", "aten.bitwise_xor.Tensor"],
    "boolean_assignment": ["x[index] = value", "the validator of aten_ops_index_put"],
    "min_block_size": ["block_too_small"],
}


@pytest.mark.parametrize(("name", "spellings"), SPELLINGS.items())
def test_every_usual_spelling_is_found(name, spellings):
    missed = [s for s in spellings if name not in [remedy.name for remedy in lookup.find(s)]]
    assert not missed


def test_explain_prints_every_remedy_with_its_pairs(capsys):
    assert main(["explain"]) == 0
    listed = capsys.readouterr().out
    for remedy in catalogue.remedies().values():
        assert remedy.name in listed
        assert main(["explain", remedy.name]) == 0
        out = capsys.readouterr().out
        assert remedy.advice in out
        for pair in remedy.pairs:
            for change in pair.change:
                assert textwrap.indent(change, "    ") in out


def test_an_operator_with_no_entry_gets_its_reasons_remedy(capsys):
    assert main(["explain", "no_converter.torch.ops.aten.gcd.default"]) == 0
    assert catalogue.reasons()["no_converter"].remedy in capsys.readouterr().out


@pytest.mark.parametrize(
    ("query", "words"), [("meddian", "Did you mean median?"), ("...", "no remedy")]
)
def test_an_unknown_name_is_an_error(query, words, capsys):
    assert main(["explain", query]) == 2
    assert words in capsys.readouterr().err


def test_explain_needs_no_compiler(tmp_path):
    code = "import sys; sys.modules['torch'] = None; from trt_otel.cli.main import main"
    done = python(f"{code}; sys.exit(main(['explain', 'torch.hypot']))", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "(x * x + y * y).sqrt()" in done.stdout
