"""Libraries and files that name the GPU."""

import io
import zipfile

import pytest
import torch
from torch import nn

from tests.compiler import torch_tensorrt
from tests.compiler.models import compile_model, example
from trt_otel.analysis import source


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    import transformers

    folder = tmp_path_factory.mktemp("bert")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=8, intermediate_size=8, **sizes)
    transformers.BertForSequenceClassification(config).save_pretrained(folder)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "fine"]
    transformers.BertTokenizer({w: i for i, w in enumerate(words)}).save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("device_map", ["cuda", "cuda:0", 0, "auto", {"": 0}])
def test_the_device_map_of_transformers(device_map, checkpoint, telemetry, no_build):
    import transformers

    load = transformers.AutoModelForSequenceClassification.from_pretrained
    tokens = transformers.AutoTokenizer.from_pretrained(checkpoint)("fine", return_tensors="pt")
    logits = load(checkpoint, device_map=device_map)(**tokens.to("cuda")).logits
    torch.testing.assert_close(logits, load(checkpoint)(**tokens).logits)
    compile_model(nn.ReLU())
    (guess,) = telemetry.only.caveats
    assert guess.startswith(f"At {__file__}:")
    assert "CUDA kernels from the Hugging Face Hub" in guess


@pytest.mark.parametrize("device", [None, 0, "cuda"])
def test_the_device_of_a_pipeline(device, checkpoint):
    import transformers

    classify = transformers.pipeline("text-classification", checkpoint, device=device)
    assert classify("fine")[0]["score"] >= 0.5


@pytest.mark.parametrize("device", [0, "cuda"])
def test_the_device_of_safetensors(device, checkpoint):
    from safetensors.torch import load_file

    assert load_file(f"{checkpoint}/model.safetensors", device)["classifier.bias"].is_cpu


class Shifted(nn.Linear):
    def forward(self, x):
        return super().forward(x) + torch.arange(8, device=x.device)


def test_a_program_that_was_exported_on_a_gpu(telemetry, no_build):
    model, saved, moved = Shifted(8, 8), io.BytesIO(), io.BytesIO()
    torch.export.save(torch.export.export(model, (example(),)), saved)
    cpu, gpu = b'"type": "cpu", "index": null', b'"type": "cuda", "index": 0'
    with zipfile.ZipFile(saved) as old, zipfile.ZipFile(moved, "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(cpu, gpu))
    assert gpu in moved.getvalue()
    program, x = torch.export.load(io.BytesIO(moved.getvalue())), example()
    compiled = torch_tensorrt.dynamo.compile(program, inputs=[x], min_block_size=1)
    torch.testing.assert_close(compiled(x), model(x))
    assert (telemetry.only.outcome, telemetry.only.caveats) == ("full", ())


def test_a_scripted_module_has_a_name():
    assert source.class_name(torch.jit.trace(nn.ReLU(), example()))
