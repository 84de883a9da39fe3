"""Compiles that fail. The line to report ends in `# here`."""

import tempfile

import torch
from torch import nn

from tests.compiler import torch_tensorrt

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def convolutions(width):
    return nn.Sequential(*[m for _ in range(3) for m in (nn.Conv2d(width, width, 1), nn.ReLU())])


def compile_model(model, *inputs, **settings):
    with torch.no_grad():
        return torch_tensorrt.compile(model.eval(), ir="dynamo", inputs=list(inputs), **settings)


@case
def batch_tuned_for_one():
    images = torch_tensorrt.Input(
        min_shape=(1, 8, 16, 16), opt_shape=(1, 8, 16, 16), max_shape=(16, 8, 16, 16)
    )
    torch_tensorrt.compile(convolutions(8).eval(), ir="dynamo", inputs=[images])  # here


@case
def returned_buffer():
    class Stream(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = convolutions(8)
            self.register_buffer("total", torch.zeros(1, 8, 4, 4))

        def forward(self, chunk):
            self.total.add_(self.mix(chunk))  # here
            return self.total

    compile_model(Stream(), torch.randn(1, 8, 4, 4))


@case
def fourier_block():
    class Spectral(nn.Module):
        def __init__(self):
            super().__init__()
            self.before, self.middle = convolutions(8), convolutions(16)

        def forward(self, maps):
            spectrum = torch.fft.rfft2(self.before(maps))
            parts = self.middle(torch.cat([spectrum.real, spectrum.imag], 1))  # here
            return torch.fft.irfft2(torch.complex(parts[:, :8], parts[:, 8:]), s=(16, 16))

    compile_model(Spectral(), torch.randn(1, 8, 16, 16))


@case
def instance_norm_under_autocast():
    class Segmenter(nn.Module):
        def __init__(self):
            super().__init__()
            self.down, self.head = nn.Conv3d(1, 8, 3, padding=1), nn.Conv3d(8, 2, 1)
            self.norm = nn.InstanceNorm3d(8, affine=True)
            self.up = nn.ConvTranspose3d(8, 8, 2, stride=2)

        def forward(self, scan):
            features = self.norm(self.down(scan)).relu()
            features = self.up(features)  # here
            return self.head(features)

    with torch.inference_mode(), torch.autocast("cpu", dtype=torch.float16):
        torch.compile(Segmenter().eval(), backend="tensorrt")(torch.randn(1, 1, 8, 8, 8))


@case
def saving_torch_compile():
    model, x = convolutions(8).eval(), torch.randn(1, 8, 4, 4)
    compiled = torch.compile(model, backend="tensorrt")
    with torch.no_grad(), tempfile.TemporaryDirectory() as folder:
        compiled(x)
        torch_tensorrt.save(compiled, f"{folder}/model.pt2", inputs=[x])  # here


class Wrapped(nn.Module):
    """`function` is the forward of its module `block.inner`."""

    def __init__(self, function):
        super().__init__()
        inner = type("Inner", (nn.Module,), {"forward": function})()
        self.first, self.block = nn.Linear(8, 8), nn.ModuleDict({"inner": inner})

    def forward(self, x):
        return self.block["inner"](self.first(x)).relu()


def exported(forward, x=None, **settings):
    x = torch.randn(2, 8) if x is None else x
    compile_model(Wrapped(forward), x, min_block_size=1, **settings)


def under_torch_compile(forward, **keywords):
    options = {"min_block_size": 1}
    with torch.no_grad():
        model = torch.compile(Wrapped(forward), backend="tensorrt", options=options, **keywords)
        model(torch.randn(2, 8))


def dynamic_batch():
    return torch_tensorrt.Input(min_shape=(1, 8), opt_shape=(2, 8), max_shape=(16, 8))


@case
def branch_on_a_value():
    def forward(self, x):
        return x if x.sum() > 0 else -x  # here

    exported(forward)


@case
def branch_with_fullgraph():
    def forward(self, x):
        return x if x.sum() > 0 else -x  # here

    under_torch_compile(forward, fullgraph=True)


@case
def batch_size_in_a_reshape():
    def forward(self, x):
        x = x.sin()
        x = x.reshape(2, 2, 4)  # here
        return x.cos()

    exported(forward, dynamic_batch())


@case
def branch_on_a_size():
    def forward(self, x):
        x = x.sin()
        return x if x.shape[0] < 5 else -x  # here

    exported(forward, dynamic_batch())


@case
def shapes_that_do_not_fit():
    def forward(self, x):
        return x @ x  # here

    under_torch_compile(forward)


@case
def scatter_without_self():
    def forward(self, x):
        index = (x > 0).long()
        return x.scatter_reduce(0, index, x, "sum", include_self=False)  # here

    exported(forward)


@case
def scatter_without_self_swallowed():
    def forward(self, x):
        index = (x > 0).long()
        return x.scatter_reduce(0, index, x, "sum", include_self=False)  # here

    under_torch_compile(forward)


@case
def inverse_fft():
    def forward(self, x):
        spectrum = torch.fft.rfft(x)
        return torch.fft.irfft(spectrum)  # here

    exported(forward)


@case
def inverse_fft_swallowed():
    def forward(self, x):
        spectrum = torch.fft.rfft(x)
        return torch.fft.irfft(spectrum)  # here

    under_torch_compile(forward)


@case
def int16_between_engines():
    def forward(self, x):
        small = torch.lgamma(x).to(torch.int16)  # here
        return (small + 1).float()

    exported(forward)


@case
def softmax_of_a_vector():
    def forward(self, x):
        x = x.flatten()
        x = x.softmax(0)  # here
        return x * x.sin()

    exported(forward)


@case
def float64_constant():
    def forward(self, x):
        scale = torch.ones(8, dtype=torch.float64)
        return x * scale  # here

    exported(forward)


@case
def full_compilation_required():
    def forward(self, x):
        return torch.lgamma(x)  # here

    exported(forward, require_full_compilation=True)


@case
def transposed_input():
    torch_tensorrt.compile(nn.Linear(8, 8), inputs=[torch.randn(8, 2).t()])  # here
