"""A program that knows nothing of trt_otel, and leaves two `lgamma` nodes in PyTorch."""

import torch
import torch_tensorrt


class Gamma(torch.nn.Module):
    def forward(self, x):
        return torch.lgamma(torch.lgamma(x.relu() + 1).abs() + 1) * 2


def build():
    inputs = (torch.rand(2, 8),)
    program = torch.export.export(Gamma().eval(), inputs)
    return torch_tensorrt.dynamo.compile(program, inputs, min_block_size=1)


if __name__ == "__main__":
    build()
