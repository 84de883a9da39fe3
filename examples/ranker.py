"""A model with a graph break and a refused operator: `trt-otel run -- python ranker.py`."""

import torch
import torch_tensorrt  # noqa: F401 (it registers the backend)
from torch import nn


class Ranker(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 256))
        self.score = nn.Sequential(nn.Linear(256, 256), nn.GELU(), nn.Linear(256, 64))

    def forward(self, x):
        x = self.encode(x)
        x = x / x.abs().max().item()
        x = self.score(x).softmax(dim=1)
        return x.max(dim=1)


device = "cuda"
model, x = Ranker().eval().to(device), torch.randn(8, 64, device=device)
with torch.no_grad():
    torch.compile(model, backend="tensorrt")(x)
