"""Failures between tracing and conversion: in decomposition, lowering and partitioning."""

from trt_otel.records.remedies.entry import Fails, Pair, Releases, Remedy, in_forward
from trt_otel.records.remedies.known_failures.entry import KnownFailure
from trt_otel.records.remedies.known_failures.programs import (
    calling_the_compiler,
    compiling,
    with_forward,
)

_X = {"x": "torch.randn(2, 8)"}
_SPECTRAL = """
    class Spectral(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.Linear(10, 10)

        def forward(self, x):
            spectrum = torch.fft.rfft(x)
            parts = self.mix(torch.cat([spectrum.real, spectrum.imag], 1))
            return torch.fft.irfft(torch.complex(parts[:, :5], parts[:, 5:]))

    model, x = Spectral().eval(), torch.randn(2, 8)
    with torch.no_grad():
        CHANGE
        result = model(x)
"""
_STREAM = """
    class Stream(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.Linear(8, 8)
            self.register_buffer("total", torch.zeros(2, 8))

        def forward(self, x):
            self.total.add_(self.mix(x))
            return self.total

    model, x = Stream().eval(), torch.randn(2, 8)
    with torch.no_grad():
        CHANGE
        result = model(x)
"""
_COMPLEX = r"complex_graph_rewrite\.py|complex_decomposition"
_FFT = Remedy(
    name="fft_in_complex_lowering",
    problem="Torch-TensorRT's rewriting of complex numbers fails on this model's FFTs, which "
    "TensorRT cannot run in any case.",
    advice="Keep the FFTs out of the compiled model: compile the modules before, between and "
    "after them one by one, with real tensors going in and out. `torch_executed_ops` does not "
    "help, because it applies after this step.",
    aliases=("torch.fft.irfft", "torch.fft.ifft", "_fft_c2r", "_fft_c2c"),
    pairs=(
        Pair(
            symptom=Fails("this model's FFTs"),
            before="model = torch_tensorrt.compile(model, inputs=[x], min_block_size=1)",
            after="parts = torch.randn(2, 10)\n"
            "model.mix = torch_tensorrt.compile(model.mix, inputs=[parts], min_block_size=1)",
            program=_SPECTRAL,
            releases=Releases(first=(2, 14)),
        ),
    ),
)

FAILURES = (
    KnownFailure(
        message=r"Tried to erase Node copy_\w* but it still had",
        files=r"_buffer_lifting\.py",
        remedy=Remedy(
            name="returned_buffer",
            problem="The model updates a buffer in place and also returns that buffer.",
            advice="Keep the update out of the compiled code: compile only the modules that work "
            "out the new value. Returning `self.buffer.clone()` is no fix, because the model then "
            "compiles and loses the update.",
            pairs=(
                Pair(
                    symptom=Fails("also returns that buffer"),
                    before="model = torch_tensorrt.compile(model, inputs=[x], min_block_size=1)",
                    after="model.mix = torch_tensorrt.compile(model.mix, inputs=[x], "
                    "min_block_size=1)",
                    program=_STREAM,
                    releases=Releases(first=(2, 14)),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"include_self False for scatter reduce",
        remedy=Remedy(
            name="scatter_reduce_without_self",
            problem="Torch-TensorRT cannot decompose `scatter_reduce` with `include_self=False`.",
            advice="Overwrite the indexed places with the reduction's neutral value first (0 for "
            "a sum, 1 for a product, `-inf` for `amax`), and leave `include_self` on. For a mean, "
            "divide the sum by the count.",
            aliases=("include_self",),
            pairs=(
                Pair(
                    symptom=Fails("include_self=False"),
                    before='return x.scatter_reduce(0, index, source, "sum", include_self=False)',
                    after="cleared = x.scatter(0, index, torch.zeros_like(source))\n"
                    'return cleared.scatter_reduce(0, index, source, "sum")',
                    program=in_forward(
                        {
                            "x": "torch.randn(3)",
                            "index": "torch.tensor([0, 0])",
                            "source": "torch.randn(2)",
                        }
                    ),
                ),
            ),
        ),
    ),
    KnownFailure(message=r"view_as_complex is only", operators=r"[ih]r?fft|_c2[rc]", remedy=_FFT),
    KnownFailure(phase="lower", operators=r"fft", files=_COMPLEX, remedy=_FFT),
    KnownFailure(phase="lower", operators=r"fft", message=r"(?i)complex", remedy=_FFT),
    KnownFailure(
        phase="lower",
        files=_COMPLEX,
        operators=r"complex|polar",
        remedy=Remedy(
            name="complex_lowering",
            problem="Torch-TensorRT's rewriting of complex numbers into pairs of real ones fails "
            "on this line.",
            advice="Keep the real and the imaginary part in two real tensors.",
            pairs=(
                Pair(
                    symptom=Fails("pairs of real ones"),
                    before="return torch.view_as_real(torch.complex(x, x.sum()))",
                    after="return torch.stack([x, x.sum().expand_as(x)], -1)",
                    program=in_forward(_X),
                    releases=Releases(first=(2, 14)),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"node_name: (?:true|false)_graph_\d+ does not exist",
        operators=r"cond$",
        remedy=Remedy(
            name="cond_with_the_global_partitioner",
            problem="The global partitioner takes the branches of `torch.cond` for engines.",
            advice="Leave `use_fast_partitioner` on.",
            pairs=(
                Pair(
                    symptom=Fails("branches of `torch.cond`"),
                    before=compiling("use_fast_partitioner=False"),
                    after=compiling(),
                    program=calling_the_compiler(
                        with_forward(
                            "return torch.cond(x.sum() > 0, lambda x: x + 1, lambda x: x * 2, (x,))"
                        )
                    ),
                    leaves=("no_converter", "parent_fallback"),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"'(?:NoneType|int|float|bool|str)' object has no attribute 'target'"
        r"|Cannot convert None to TRT constant\s+While executing return",
        remedy=Remedy(
            name="output_that_is_no_tensor",
            problem="One of the outputs is `None` or a Python value, and not a tensor.",
            advice="Return only tensors from the module that you compile.",
            pairs=(
                Pair(
                    symptom=Fails("not a tensor"),
                    before="return x.relu(), None",
                    after="return (x.relu(),)",
                    program=in_forward(_X) + "[0]",
                    releases=Releases(last=(2, 14)),
                ),
            ),
        ),
    ),
)
