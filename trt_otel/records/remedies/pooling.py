"""Pooling."""

from trt_otel.records.remedies.entry import Remedy
from trt_otel.records.remedies.forms import FROM_2_15, IMAGE, UNTIL_2_14, missing, rejected, rewrite

_ANY_WIDTH = (
    "torch_tensorrt.Input(min_shape=(1, 2, 8, 4), opt_shape=(1, 2, 8, 8), max_shape=(1, 2, 8, 16))"
)
_AVERAGE = ("avg_pool1d", "avg_pool2d", "avg_pool3d")
_MAXIMUM = ("max_pool1d", "max_pool2d", "max_pool3d")

REMEDIES = (
    Remedy(
        name="avg_pool_ceil_mode",
        problem="TensorRT's average pooling does not take `ceil_mode=True`.",
        advice="Drop `ceil_mode` if the windows fit the input exactly. Otherwise pad the end with "
        "zeros, pool, and divide by the same pooling of a padded tensor of ones.",
        aliases=_AVERAGE,
        validators=("avg_pool_param_validator",),
        pairs=(
            rewrite(
                rejected("aten.avg_pool2d"),
                "return F.avg_pool2d(x, 3, ceil_mode=True)",
                """
                share = F.avg_pool2d(F.pad(torch.ones_like(x), (0, 1, 0, 1)), 3)
                return F.avg_pool2d(F.pad(x, (0, 1, 0, 1)), 3) / share
                """,
                x=IMAGE,
            ),
        ),
    ),
    Remedy(
        name="avg_pool_divisor",
        problem="TensorRT's average pooling does not take `divisor_override`.",
        advice="Pool without it, and multiply by the window's size over the divisor.",
        aliases=_AVERAGE,
        validators=("avg_pool_param_validator",),
        pairs=(
            rewrite(
                rejected("aten.avg_pool2d"),
                "return F.avg_pool2d(x, 2, divisor_override=3)",
                "return F.avg_pool2d(x, 2) * (2 * 2 / 3)",
                x=IMAGE,
            ),
        ),
    ),
    Remedy(
        name="max_pool_dilation",
        problem="TensorRT's max pooling does not take a `dilation`.",
        advice="Take the `torch.maximum` of shifted slices of the input, one for each position in "
        "the window.",
        aliases=_MAXIMUM,
        validators=("max_pool_param_validator",),
        pairs=(
            rewrite(
                rejected("aten.max_pool2d"),
                "return F.max_pool2d(x, 2, stride=1, dilation=2)",
                """
                rows = torch.maximum(x[:, :, :-2], x[:, :, 2:])
                return torch.maximum(rows[..., :-2], rows[..., 2:])
                """,
                x=IMAGE,
            ),
        ),
    ),
    Remedy(
        name="max_pool_ceil_mode",
        problem="TensorRT's max pooling does not take `ceil_mode=True`.",
        advice="Pad the end of each pooled dimension with `-inf` until the last window fits, and "
        "pool without `ceil_mode`.",
        aliases=_MAXIMUM,
        validators=("max_pool_param_validator",),
        pairs=(
            rewrite(
                rejected("aten.max_pool2d"),
                "return F.max_pool2d(x, 3, stride=2, ceil_mode=True)",
                "return F.max_pool2d(F.pad(x, (0, 1, 0, 1), value=-torch.inf), 3, stride=2)",
                x=IMAGE,
            ),
        ),
    ),
    Remedy(
        name="pooling_with_indices",
        problem="TensorRT's max pooling does not return indices, and it has no `max_unpool`.",
        advice="Drop `return_indices=True`. To unpool windows that do not overlap, upsample the "
        "pooled values and keep, in each window, the first place where they equal the input.",
        aliases=_MAXIMUM,
        calls=("max_unpool1d", "max_unpool2d", "max_unpool3d"),
        operators=(
            "aten.max_pool2d_with_indices",
            "aten.max_pool3d_with_indices",
            "aten.max_unpool2d",
            "aten.max_unpool3d",
        ),
        pairs=(
            rewrite(
                missing("aten.max_pool2d_with_indices"),
                """
                pooled, indices = F.max_pool2d(x, 2, return_indices=True)
                return F.max_unpool2d(pooled.tanh(), indices, 2)
                """,
                """
                pooled = F.max_pool2d(x, 2)
                rank = torch.tensor([[4.0, 3.0], [2.0, 1.0]], device=x.device).repeat(4, 4)
                rank = rank * (x == F.interpolate(pooled, scale_factor=2.0))
                chosen = rank == F.interpolate(F.max_pool2d(rank, 2), scale_factor=2.0)
                return F.interpolate(pooled.tanh(), scale_factor=2.0) * chosen
                """,
                x=f"{IMAGE}.round()  # Rounded, so that windows have ties.",
            ),
        ),
    ),
    Remedy(
        name="adaptive_max_pool",
        problem="TensorRT has no converter for adaptive max pooling before 2.15. From 2.15 it "
        "needs static sizes, no indices and, on TensorRT-RTX, an output no larger than the input.",
        advice="For an output size of 1, use `amax` over the pooled dimensions, which takes "
        "dynamic sizes too. Where the output size divides the input's, use plain max pooling with "
        "their ratio as the kernel.",
        aliases=("adaptive_max_pool1d",),
        operators=("aten.adaptive_max_pool2d", "aten.adaptive_max_pool3d"),
        validators=("adaptive_max_pool_validator",),
        pairs=(
            rewrite(
                missing("aten.adaptive_max_pool2d"),
                "return F.adaptive_max_pool2d(x, 1), F.adaptive_max_pool2d(x, 2)",
                "return x.amax((2, 3), keepdim=True), F.max_pool2d(x, x.shape[-1] // 2)",
                x=IMAGE,
                releases=UNTIL_2_14,
            ),
            rewrite(
                rejected("aten.adaptive_max_pool2d"),
                "return F.adaptive_max_pool2d(x, 1)",
                "return x.amax((2, 3), keepdim=True)",
                x=IMAGE,
                specs=_ANY_WIDTH,
                releases=FROM_2_15,
            ),
        ),
    ),
)
