"""Fills the stack from real compilations of small models, in no-GPU mode.

A no-GPU run raises no alert and is hidden on the dashboards, unless it asks to be treated as
production. This one does, so do not point it at a stack that watches a real fleet.
"""

# mypy: allow-subclassing-any

import argparse
import os
import tempfile
from typing import Any

import torch
from torch import nn

import trt_otel
from deploy.generate.runs import TREAT_AS_PRODUCTION


class Detector(nn.Module):
    """Torch-TensorRT has a converter for the pool, whose validator refuses ceil_mode."""

    def __init__(self, ceil_mode: bool) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU())
        self.head = nn.Sequential(nn.Conv2d(8, 4, 3), nn.Sigmoid())
        self.ceil_mode = ceil_mode

    def forward(self, image: torch.Tensor) -> Any:
        features = nn.functional.avg_pool2d(self.stem(image), 2, ceil_mode=self.ceil_mode)
        return self.head(features)


class Forecaster(nn.Module):
    """lgamma has no converter."""

    def __init__(self) -> None:
        super().__init__()
        self.rate = nn.Sequential(nn.Linear(16, 16), nn.Softplus())

    def forward(self, history: torch.Tensor) -> torch.Tensor:
        return torch.lgamma(self.rate(history)).neg().exp()


def build(name: str, version: str, model: nn.Module, *shape: int, **settings: Any) -> None:
    import torch_tensorrt  # Only after no-GPU mode is on.

    with trt_otel.model(name, version=version):
        torch_tensorrt.compile(
            model.eval(), inputs=[torch.randn(shape)], min_block_size=1, **settings
        )


def build_fleet() -> None:
    build("detector", "1", Detector(ceil_mode=False), 1, 3, 33, 33)
    build("forecaster", "1", Forecaster(), 4, 16)
    ranker = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 1))
    with tempfile.TemporaryDirectory() as folder:
        cache = {"cache_built_engines": True, "reuse_cached_engines": True}
        for _ in ("miss", "hit"):
            build(
                "ranker",
                "1",
                ranker,
                8,
                32,
                immutable_weights=False,
                engine_cache_dir=folder,
                **cache,
            )


def announce(compilation: trt_otel.Compilation) -> None:
    fallbacks = ", ".join(f"{each.operator} ({each.reason})" for each in compilation.fallbacks)
    print(
        f"{compilation.model_name} {compilation.model_version}: {compilation.outcome} in "
        f"{compilation.seconds:.1f} s; in PyTorch: {fallbacks or 'nothing'}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m deploy.fill", description=__doc__)
    parser.add_argument(
        "--new-reason",
        action="store_true",
        help="compile only a second version of one model, which falls back for a new reason",
    )
    new_reason = parser.parse_args().new_reason
    os.environ.setdefault("OTEL_EXPORTER_OTLP_ENDPOINT", "http://localhost:4318")
    # Of two values for one attribute the later is used, so the user's own come last.
    attributes = (f"{TREAT_AS_PRODUCTION}=true", os.environ.get("OTEL_RESOURCE_ATTRIBUTES"))
    os.environ["OTEL_RESOURCE_ATTRIBUTES"] = ",".join(filter(None, attributes))
    trt_otel.enable_no_gpu()
    telemetry = trt_otel.configure()
    trt_otel.on_compilation(announce)
    if new_reason:
        build("detector", "2", Detector(ceil_mode=True), 1, 3, 33, 33)
    else:
        build_fleet()
    print(f"Telemetry: {'; '.join(telemetry.destinations)}")
    print(f"Resource attributes: {os.environ['OTEL_RESOURCE_ATTRIBUTES']}")


if __name__ == "__main__":
    main()
