"""Casts, and operators that TensorRT takes in some dtypes only."""

from trt_otel.records.remedies.entry import FallsBack, Remedy
from trt_otel.records.remedies.forms import FROM_2_15, IMAGE, INTEGERS, missing, rejected, rewrite

_CASTS = ("to_copy_dtype_validator", "_to_copy_placeholder_validator")

REMEDIES = (
    Remedy(
        name="float64",
        problem="TensorRT does not compute in float64.",
        advice="Compute in float32: write `.float()` in place of `.double()` or "
        "`dtype=torch.float64`. If the precision matters, leave that part in PyTorch.",
        aliases=("double", "to", "_to_copy", "copy", "log1p"),
        validators=(
            *_CASTS,
            "_clone_placeholder_validator",
            "_copy_validator",
            "adaptive_max_pool_validator",
            "antialiased_upsample_validator",
            "cat_validator",
            "cumsum_validator",
            "gather_validator",
            "log1p_validator",
        ),
        pairs=(
            rewrite(
                rejected("aten._to_copy"),
                "return x.double().softmax(1).float()",
                "return x.float().softmax(1)",
            ),
        ),
    ),
    Remedy(
        name="small_integers",
        problem="TensorRT cannot cast to uint8, int16 and other rare dtypes, and takes few "
        "operators on 8-bit integers.",
        advice="Keep the values in int32 or a float type inside the compiled model, and cast its "
        "inputs and outputs outside it.",
        aliases=("to", "_to_copy", "byte", "short", "select", "log1p", "uint8_tensor"),
        validators=(
            *_CASTS,
            "cumsum_validator",
            "gather_validator",
            "log1p_validator",
            "select_validator",
        ),
        pairs=(
            rewrite(
                FallsBack("", "aten._to_copy"),
                "return (x.sigmoid() * 255).to(torch.uint8)",
                "return (x.sigmoid() * 255).to(torch.int32)",
            ),
        ),
    ),
    Remedy(
        name="copy_without_cast",
        problem="TensorRT takes `Tensor.to` only as a change of dtype, and not as a change of "
        "device or memory format.",
        advice="Take the call out of the compiled model. TensorRT chooses memory formats itself, "
        "and an engine's tensors stay on its GPU.",
        aliases=("to", "_to_copy", "cpu", "cuda", "device_transfer"),
        validators=_CASTS,
        pairs=(
            rewrite(
                rejected("aten._to_copy"),
                "return torch.ops.aten._to_copy(x.sin(), memory_format=torch.channels_last).cos()",
                "return x.sin().cos()",
                x=IMAGE,
            ),
        ),
    ),
    Remedy(
        name="integer_bitwise",
        problem="TensorRT takes `&`, `|`, `^` and `~` only on bool tensors.",
        advice="If the integers are masks of 0 and 1, call `.bool()` on both sides first. "
        "Otherwise use arithmetic: `x & 7` is `x % 8`, and `~x` is `-1 - x`. No rewrite is known "
        "for two arbitrary integers.",
        aliases=("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"),
        validators=("bitwise_type_validator", "bitwise_not_type_validator"),
        pairs=(
            rewrite(
                rejected("aten.bitwise_"),
                "return mask & mask.flip(1), x & 7, ~x",
                "return mask.bool() & mask.flip(1).bool(), x % 8, -1 - x",
                x=INTEGERS,
                mask="torch.randint(0, 2, (4, 8))",
            ),
        ),
    ),
    Remedy(
        name="scalar_bitwise",
        problem="From 2.15, `&` and `|` are refused with a right side that has no dimensions, as "
        "are `mask & False` and `mask | True`.",
        advice="Expand the single value to the mask's shape first.",
        aliases=("bitwise_and", "bitwise_or"),
        validators=("bitwise_type_validator",),
        pairs=(
            rewrite(
                rejected("aten.bitwise_and"),
                "return (x > 0) & (x.sum() > 0)",
                "return (x > 0) & (x.sum() > 0).expand_as(x)",
                releases=FROM_2_15,
            ),
        ),
    ),
    Remedy(
        name="bit_shift",
        problem="TensorRT has no converter for `<<` or `>>`.",
        advice="Multiply or floor-divide by a power of two: `x << 2` is `x * 4`, and `x >> 2` is "
        "`x // 4`.",
        operators=(
            "aten.bitwise_left_shift",
            "aten.bitwise_right_shift",
            "aten.__lshift__",
            "aten.__rshift__",
        ),
        pairs=(
            rewrite(missing("shift"), "return x << 2, x >> 2", "return x * 4, x // 4", x=INTEGERS),
        ),
    ),
)
