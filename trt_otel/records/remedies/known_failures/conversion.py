"""Failures in the converters and in TensorRT's builder."""

from trt_otel.records.remedies.entry import Fails, Pair, Releases, Remedy, in_forward
from trt_otel.records.remedies.known_failures.entry import KnownFailure
from trt_otel.records.remedies.known_failures.programs import (
    calling_the_compiler,
    compiling,
    with_forward,
)

_X = {"x": "torch.randn(2, 8)"}
_TWO_TYPES = (
    r"must have (?:the )?same (?:input )?types?\. "
    r"`\w+` is of type (?P<first>\w+) and `\w+` \w+ of type (?P<second>\w+)"
)
_UNDER_AUTOCAST = """
    CHANGE
    model = nn.Sequential(nn.Conv3d(1, 4, 1), norm, nn.ConvTranspose3d(4, 4, 2)).eval()
    x = torch.randn(1, 1, 4, 4, 4)
    with torch.no_grad(), torch.autocast(x.device.type, dtype=torch.float16):
        compiled = torch.compile(model, backend="tensorrt", options={"min_block_size": 1})
        result = compiled(x)
"""

FAILURES = (
    KnownFailure(
        message=r"(?:DE)?CONVOLUTION\].*is of type (?P<first>Float) and `\w+` \w+ of type "
        r"(?P<second>Half|BFloat16)",
        operators=r"instance_norm",
        detail="Here the input is {first} and the weights are {second}.",
        remedy=Remedy(
            name="instance_norm_under_autocast",
            problem="Under autocast, an InstanceNorm's result stays in float32, so the "
            "convolution after it gets an input of another dtype than its weights.",
            advice="Replace `InstanceNorm` with `GroupNorm(channels, channels)`, and give it the "
            "same `eps`, `weight` and `bias`. No rewrite is known with `track_running_stats=True`.",
            aliases=("nn.InstanceNorm3d",),
            pairs=(
                Pair(
                    symptom=Fails("InstanceNorm's result"),
                    before="norm = nn.InstanceNorm3d(4, affine=True)",
                    after="norm = nn.GroupNorm(4, 4)",
                    program=_UNDER_AUTOCAST,
                    tolerance=1e-2,
                    releases=Releases(last=(2, 14)),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=_TWO_TYPES,
        detail="They are {first} and {second}.",
        remedy=Remedy(
            name="mixed_dtypes",
            problem="This layer gets tensors of two dtypes, and TensorRT converts neither.",
            advice="Cast the input to the dtype of the weights before this line, as in "
            "`x.to(self.layer.weight.dtype)`, or give the model and its inputs one dtype.",
            pairs=(
                Pair(
                    symptom=Fails("two dtypes"),
                    before=compiling(inputs="x.half()"),
                    after=compiling(),
                    program=calling_the_compiler(),
                ),
            ),
        ),
    ),
    KnownFailure(
        phase="convert",
        line=r"quantile\(",
        remedy=Remedy(
            name="quantile",
            problem="`quantile` is lowered to a sort and to float64 positions, on which the "
            "converters fail.",
            advice="Take the two neighbouring values from `topk`, and interpolate between them.",
            aliases=("torch.quantile", "torch.nanquantile"),
            pairs=(
                Pair(
                    symptom=Fails("`quantile` is lowered"),
                    before="return torch.quantile(x.sin(), 0.9)",
                    after="""
                    position = (1 - 0.9) * (x.numel() - 1)  # counted from the largest value
                    top = x.sin().reshape(1, -1).topk(int(position) + 2, dim=1).values
                    return (top[:, -2] + (top[:, -1] - top[:, -2]) * (position % 1)).sum()
                    """,
                    program=in_forward(_X),
                    releases=Releases(first=(2, 14), last=(2, 14)),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"does not support float64|truncate_double=True",
        remedy=Remedy(
            name="float64_in_a_converter",
            problem="TensorRT has no float64, and this line, or what it is lowered to, uses it. "
            "A constant that comes from NumPy is float64 unless you say otherwise.",
            advice="Pass `truncate_double=True`, which computes it in float32.",
            pairs=(
                Pair(
                    symptom=Fails("no float64"),
                    before=compiling(),
                    after=compiling("truncate_double=True"),
                    program=calling_the_compiler(
                        with_forward("return x * torch.ones(8, dtype=torch.float64)")
                    ),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"unsupported data type as a data type for translation.*got: torch\.(?P<dtype>\w+)",
        detail="It is {dtype}.",
        remedy=Remedy(
            name="dtype_that_tensorrt_lacks",
            problem="A tensor that enters or leaves an engine has a dtype that TensorRT lacks.",
            advice="Use int32 or int64 for integers, and two real tensors for complex numbers.",
            pairs=(
                Pair(
                    symptom=Fails("It is int16"),
                    before="return (x.to(torch.int16) + 1).float()",
                    after="return (x.to(torch.int32) + 1).float()",
                    program=in_forward(_X),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"has type UInt8 but must have type",
        excludable=True,
        remedy=Remedy(
            name="uint8_in_a_layer",
            problem="This line works on a uint8 tensor, and TensorRT can only cast those.",
            advice="Call `.float()` on the tensor before anything else is done with it.",
            pairs=(
                Pair(
                    symptom=Fails("uint8 tensor"),
                    before="return x.permute(1, 0).float() / 255",
                    after="return x.float().permute(1, 0) / 255",
                    program=in_forward({"x": "torch.randint(255, (2, 8), dtype=torch.uint8)"}),
                    releases=Releases(last=(2, 14)),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"only available in non TensorRT-RTX environments",
        excludable=True,
        remedy=Remedy(
            name="not_in_tensorrt_rtx",
            problem="Only standard TensorRT can convert this operator, and this is TensorRT-RTX.",
            advice="It cannot be a part of an engine, so name it in `torch_executed_ops`.",
            pairs=(
                Pair(
                    symptom=Fails("Only standard TensorRT"),
                    before=compiling(),
                    after=compiling('torch_executed_ops={"torch.ops.aten.nonzero.default"}'),
                    program=calling_the_compiler(with_forward("return x.relu().nonzero()")),
                    releases=Releases(last=(2, 14), rtx=True),
                    leaves=("excluded_op",),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"(?s)incompatible function arguments.*Dims.*Invoked with:.*[(\[](?:-?\d+, ){8}",
        remedy=Remedy(
            name="more_than_eight_dimensions",
            problem="This line makes a tensor of more than 8 dimensions, which TensorRT lacks.",
            advice="Merge neighbouring dimensions that stay together, and drop those of size 1.",
            pairs=(
                Pair(
                    symptom=Fails("more than 8 dimensions"),
                    before="return x.reshape(2, 2, 2, 2, 1, 1, 1, 1, 1).sum(1).flatten()",
                    after="return x.reshape(2, 2, 4).sum(1).flatten()",
                    program=in_forward(_X),
                    releases=Releases(last=(2, 14)),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"SOFTMAX\].*at least 2 dimensions are required",
        excludable=True,
        remedy=Remedy(
            name="softmax_of_a_vector",
            problem="TensorRT's softmax needs two dimensions or more, and this tensor has one.",
            advice="Add a dimension for it: `x[None].softmax(-1)[0]`.",
            pairs=(
                Pair(
                    symptom=Fails("two dimensions or more"),
                    before="return x.softmax(-1)",
                    after="return x[None].softmax(-1)[0]",
                    program=in_forward({"x": "torch.randn(8)"}),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"(?s)Deconvolution layer is None.*kernelSize\)\.nbDims",
        excludable=True,
        remedy=Remedy(
            name="conv_transpose1d_with_weight_input",
            problem="A 1-D transposed convolution cannot be converted when its weight is an input "
            "of the engine, as every weight is under `torch.compile`.",
            advice="Write it as a 2-D one, with a height of 1.",
            pairs=(
                Pair(
                    symptom=Fails("1-D transposed"),
                    before="return F.conv_transpose1d(x, weight)",
                    after="return F.conv_transpose2d(x[:, :, None], weight[:, :, None])[:, :, 0]",
                    program=in_forward(
                        {"x": "torch.randn(1, 2, 4)", "weight": "torch.randn(2, 2, 3)"}
                    ),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"can't be both input and output at network level",
        remedy=Remedy(
            name="engine_returns_its_input",
            problem="An operator that changes nothing, such as a write to a whole slice, leaves "
            "an engine returning its own input, which TensorRT forbids.",
            advice="Leave that operator out. To return a copy of an input, multiply it by 1.",
            pairs=(
                Pair(
                    symptom=Fails("its own input"),
                    before="return x.slice_scatter(y, 0, 0, 2)",
                    after="return y * 1",
                    program=in_forward({**_X, "y": "torch.randn(2, 8)"}),
                    releases=Releases(first=(2, 14), last=(2, 14)),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"Could not find any implementation for node",
        remedy=Remedy(
            name="no_implementation",
            problem="TensorRT fused some layers and then found no kernel for them. Its users most "
            "often report this where the GPU's memory or `workspace_size` is too small.",
            advice="No rewrite is known to work. `trt-otel reduce -- COMMAND` finds the few lines "
            "that set it off, whose operators you can then name in `torch_executed_ops`.",
        ),
    ),
)
