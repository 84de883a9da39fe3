"""A model that crashes the compiler: `trt-otel reduce -- python spectral.py`."""

import torch
import torch_tensorrt
from torch import nn


class Spectral(nn.Module):
    def __init__(self):
        super().__init__()
        self.before, self.middle = nn.Conv2d(8, 8, 1), nn.Conv2d(16, 16, 1)

    def forward(self, maps):
        spectrum = torch.fft.rfft2(self.before(maps))
        parts = self.middle(torch.cat([spectrum.real, spectrum.imag], 1))
        return torch.fft.irfft2(torch.complex(parts[:, :8], parts[:, 8:]), s=(16, 16))


device = "cuda"
model, maps = Spectral().eval().to(device), torch.randn(1, 8, 16, 16, device=device)
with torch.no_grad():
    torch_tensorrt.compile(model, ir="dynamo", inputs=[maps], opt_level=5)
