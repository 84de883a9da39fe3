"""Models and ways to compile them, for more than one test module."""

import inspect
import json

import torch
import torch_tensorrt

LGAMMA = "no_converter.torch.ops.aten.lgamma.default"


class Gamma(torch.nn.Module):
    def forward(self, x):
        x = x.relu().sin()
        x = torch.lgamma(x + 2)  # the cut
        return x.cos().tanh()


class Chain(torch.nn.Module):
    """This many engines, with one refused node between each and the next."""

    def __init__(self, engines):
        super().__init__()
        self.engines = engines

    def forward(self, x):
        for _ in range(self.engines - 1):
            x = torch.lgamma(x.sigmoid() + 2)
        return x.sin().cos()


def convolution():
    layers = (torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Softmax(1))
    return torch.nn.Sequential(*layers).eval().requires_grad_(False)


class Deformable(torch.nn.Module):
    def __init__(self, channels, deform):
        from torchvision.ops import DeformConv2d

        super().__init__()
        self.offsets = torch.nn.Conv2d(channels, 18, 3, padding=1)
        self.deform = DeformConv2d(channels, channels, 3, padding=1) if deform else None

    def forward(self, x):
        offsets = self.offsets(x)
        if self.deform is None:
            return x + offsets.mean()
        return self.deform(x, offsets)  # the deformable layer


def deformable_resnet(deform=True):
    import torchvision

    model = torchvision.models.resnet18(weights=None)
    model.layer3[1].conv2 = Deformable(256, deform)
    model.layer4[1].conv2 = Deformable(512, deform)
    return model.eval().requires_grad_(False)


def example():
    return torch.randn(4, 8)


def line_of(source, marker):
    lines, first = inspect.getsourcelines(source)
    return first + next(index for index, line in enumerate(lines) if marker in line)


def compile_model(model, *inputs, **settings):
    settings = {"min_block_size": 1} | settings
    return torch_tensorrt.compile(model, inputs=list(inputs or [example()]), **settings)


def torch_compile(model, **settings):
    options = {"min_block_size": 1} | settings
    return torch.compile(model, backend="tensorrt", dynamic=False, options=options)


def compile_case(case, **settings):
    program = torch.export.export(case.model, case.inputs, dynamic_shapes=case.dynamic_shapes)
    settings = case.settings | settings
    return torch_tensorrt.dynamo.compile(program, arg_inputs=list(case.inputs), **settings)


def engines_in(module):
    return [m for m in module.modules() if type(m).__name__.endswith("TorchTensorRTModule")]


def structure(module):
    """The code of every graph in a compiled module, those inside its engines included."""
    graphs = [child.code for child in module.modules() if isinstance(child, torch.fx.GraphModule)]
    return graphs + [code_of(engine) for engine in engines_in(module)]


def code_of(engine):
    return json.loads(engine._no_gpu_program.text)["code"]
