"""Models from transformers and torchvision, built small from their configurations."""

import torch
import torch_tensorrt
import torchvision
import transformers

LENGTH, PADDING = 16, 5
_SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
}
_TEXT = {
    "vocab_size": 64,
    "initializer_range": 0.2,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
_CONFIGURATIONS = {
    "BERT": lambda: transformers.BertConfig(**_SIZES, **_TEXT),
    "RoBERTa": lambda: transformers.RobertaConfig(**_SIZES, **_TEXT),
    "T5": lambda: transformers.T5Config(
        vocab_size=64, d_model=32, d_kv=16, d_ff=64, num_layers=2, num_heads=2
    ),
    "GPT-2": lambda: transformers.GPT2Config(n_embd=32, n_layer=2, n_head=2, **_TEXT),
    "Llama": lambda: transformers.LlamaConfig(**_SIZES, **_TEXT),
    "Whisper": lambda: transformers.WhisperConfig(
        **dict.fromkeys(("encoder_layers", "decoder_layers"), 2),
        **dict.fromkeys(("encoder_attention_heads", "decoder_attention_heads"), 2),
        **dict.fromkeys(("encoder_ffn_dim", "decoder_ffn_dim"), 64),
        **{"d_model": 32, "num_mel_bins": 8, "max_source_positions": 24, "init_std": 0.2},
        **{"vocab_size": 64, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0},
        **{"decoder_start_token_id": 1, "begin_suppress_tokens": None},
    ),
    "ViT": lambda: transformers.ViTConfig(**_SIZES, image_size=32, patch_size=8),
}
NAMES = (*_CONFIGURATIONS, "ResNet")
TAKES_TEXT = NAMES[:6]


class Stock(torch.nn.Module):
    """Returns the last hidden state, with zeros at the padding, whose values nobody reads."""

    def __init__(self, name):
        super().__init__()
        torch.manual_seed(0)
        self.name = name
        if name == "ResNet":
            self.inner = torchvision.models.resnet18()
        else:
            self.inner = transformers.AutoModel.from_config(_CONFIGURATIONS[name]())
        self.eval().requires_grad_(False)

    def forward(self, first, mask=None, audio=None):
        if self.name == "ResNet":
            return self.inner(first)
        if self.name == "ViT":
            return self.inner(first).last_hidden_state
        given = {"input_ids": first, "attention_mask": mask, "use_cache": False}
        decoded = {"decoder_input_ids": first, "decoder_attention_mask": mask}
        if self.name == "T5":
            given |= decoded
        elif self.name == "Whisper":
            given = decoded | {"input_features": audio, "use_cache": False}
        hidden = self.inner(**given).last_hidden_state  # the library's call
        return torch.where(mask[..., None] > 0, hidden, 0.0)


def inputs_of(name, padding):
    """`padding` is "left" or "right"."""
    if name not in TAKES_TEXT:
        return [torch.randn(2, 3, 32, 32)]
    mask = torch.ones(2, LENGTH, dtype=torch.int64)
    mask[1, slice(PADDING) if padding == "left" else slice(-PADDING, None)] = 0
    tokens = torch.randint(3, 64, (2, LENGTH)) * mask
    return [tokens, mask] + [torch.randn(2, 8, 48)] * (name == "Whisper")


def largest_error(name, frontend, padding, **settings):
    """Compiles it, and measures the result against plain PyTorch with no help from trt_otel."""
    torch._dynamo.reset()
    model, inputs = Stock(name), inputs_of(name, padding)
    with torch.no_grad():
        if frontend == "export":
            compiled = torch_tensorrt.compile(model, inputs=inputs, **settings)
        else:
            compiled = torch.compile(model, backend="tensorrt", options=settings)
        return float((compiled(*inputs) - model(*inputs)).abs().max())
