"""The demo's model: a small keyword spotter, with four causes of fallback that real ones have."""

import torch
from torch import nn

SAMPLE_RATE = 16_000


class Spectrogram(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(400))

    def forward(self, audio: torch.Tensor) -> torch.Tensor:
        audio = audio - audio.mean(dim=-1, keepdim=True)
        audio = audio / (audio.abs().amax(dim=-1, keepdim=True) + 1e-6)
        spectrum = torch.stft(audio, 400, 160, window=self.window, return_complex=True)
        power = torch.view_as_real(spectrum).square().sum(dim=-1)
        return (power + 1e-6).log()


class ConvBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(inputs, outputs, kernel_size=5, padding=2)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return nn.functional.gelu(self.norm(self.convolution(features)))


class KeywordSpotter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.spectrogram = Spectrogram()
        self.stem = nn.Sequential(ConvBlock(201, 128), ConvBlock(128, 128))
        self.encoder = nn.Sequential(ConvBlock(128, 256), ConvBlock(256, 256), ConvBlock(256, 256))
        self.head = nn.Linear(256, 12)

    def forward(self, audio: torch.Tensor) -> torch.Tensor:
        features = self.stem(self.spectrogram(audio))
        noise_floor = features.median(dim=-1, keepdim=True).values
        features = self.encoder((features - noise_floor).relu())
        features = nn.functional.avg_pool1d(features, 4, ceil_mode=True)
        return self.head(features.amax(dim=-1)).softmax(dim=-1)

    def split_off_spectrogram(self) -> nn.Module:
        """Returns the front end, whose output the model takes from now on."""
        spectrogram, self.spectrogram = self.spectrogram, nn.Identity()
        return spectrogram


def example_audio() -> torch.Tensor:
    return torch.randn(2, SAMPLE_RATE)
