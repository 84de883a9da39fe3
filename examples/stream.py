"""A model that keeps state in a buffer, which Torch-TensorRT silently stops updating."""

import torch
import torch_tensorrt  # noqa: F401 (it registers the backend)


class Stream(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("total", torch.zeros(8))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self.total.add_(x)
        return (x + self.total).tanh()


device = "cuda"
compiled = torch.compile(Stream().to(device), backend="tensorrt", options={"min_block_size": 1})
compiled(torch.ones(8, device=device))
