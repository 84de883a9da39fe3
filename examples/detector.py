"""A model with one known fallback, and the script that compiles it in production."""

import torch
from torch import nn


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.backbone = nn.Sequential(
            *(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()),
        )
        self.head = nn.Sequential(nn.Conv2d(32, 32, 1), nn.ReLU(), nn.Conv2d(32, 5, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = self.backbone(images)
        corners = features.cummax(dim=-1).values  # Corner pooling. TensorRT has no converter.
        return self.head(features + corners).sigmoid()


def main() -> None:
    import torch_tensorrt

    device = "cuda"
    model = Detector().eval().requires_grad_(False).to(device)
    torch_tensorrt.compile(model, inputs=[torch.randn(1, 3, 64, 64, device=device)])


if __name__ == "__main__":
    main()
