"""A model that is slow to compile, because its LSTM is written out for each of 32 steps."""

import torch
import torch_tensorrt
from torch import nn


class Tagger(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.rnn, self.out = nn.LSTM(16, 16, batch_first=True), nn.Linear(16, 4)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        states, _ = self.rnn(x)
        return self.out(states).softmax(-1)


device = "cuda"
with torch.no_grad():
    torch_tensorrt.compile(Tagger().eval().to(device), inputs=[torch.randn(1, 32, 16).to(device)])
