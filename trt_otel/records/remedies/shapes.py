"""Empty tensors, dynamic sizes and the number of dimensions."""

from trt_otel.records.remedies.entry import FallsBack, Pair, Remedy, in_forward
from trt_otel.records.remedies.forms import (
    ANY_ROWS,
    FROM_2_14,
    FROM_2_15,
    MATRIX,
    UNTIL_2_14,
    missing,
    rejected,
    rewrite,
)

_EVEN_COLUMNS = (
    "torch_tensorrt.Input(min_shape=(4, 2, 4), opt_shape=(4, 2, 8), max_shape=(4, 2, 16))"
)

REMEDIES = (
    Remedy(
        name="empty_cat",
        problem="TensorRT cannot concatenate `torch.tensor([])` with tensors of more dimensions.",
        advice="Leave the empty tensor out of the list: start from `None` or from an empty list, "
        "and not from `torch.tensor([])`.",
        aliases=("cat", "concat"),
        validators=("cat_validator",),
        pairs=(
            rewrite(
                rejected("aten.cat"),
                "return torch.cat([torch.tensor([]), x.sin(), x.cos()])",
                "return torch.cat([x.sin(), x.cos()])",
                releases=UNTIL_2_14,
            ),
        ),
    ),
    Remedy(
        name="empty_result",
        problem="TensorRT refuses a `diagonal` or `as_strided` with no elements, and a `sort` or "
        "`topk` of a tensor with no dimensions.",
        advice="The call has nothing to compute. Check its arguments, and skip it with an `if` on "
        "the shape, which costs nothing once the model is traced.",
        aliases=("diagonal", "as_strided"),
        validators=(
            "zero_output_validator",
            "zero_diag_size_validator",
            "sort_validator",
            "topk_validator",
        ),
        pairs=(
            rewrite(
                rejected("aten.diagonal"),
                "return x + x.diagonal(8).sum()",
                "return x + (x.diagonal(8).sum() if x.shape[1] > 8 else 0.0)",
            ),
        ),
    ),
    Remedy(
        name="dynamic_split",
        problem="TensorRT must know the sizes of the pieces of a `split` at compile time.",
        advice="Take each piece with a slice, such as `x[:, :n]`, which may have dynamic bounds.",
        aliases=("split", "split_with_sizes", "chunk"),
        validators=("has_static_shapes_in_args",),
        pairs=(
            Pair(
                symptom=rejected("aten.split"),
                before="first, second = x.split(x.shape[1] // 2, dim=1)\nreturn first * second",
                after="n = x.shape[1] // 2\nreturn x[:, :n] * x[:, n : 2 * n]",
                program=in_forward({"x": MATRIX}, frontend="torch_compile").replace(
                    "options=", "dynamic=True, options="
                ),
            ),
        ),
    ),
    Remedy(
        name="dynamic_glu",
        problem="TensorRT must know at compile time the size of the dimension that `glu` halves.",
        advice="Slice the two halves yourself, and write `first * second.sigmoid()`.",
        aliases=("glu",),
        validators=("glu_validator",),
        pairs=(
            rewrite(
                rejected("aten.glu"),
                "return F.glu(x.flatten(1), dim=1)",
                "flat, n = x.flatten(1), x.shape[2]\nreturn flat[:, :n] * flat[:, n:].sigmoid()",
                x="torch.randn(4, 2, 8)",
                specs=_EVEN_COLUMNS,
                releases=FROM_2_14,
            ),
        ),
    ),
    Remedy(
        name="dynamic_cross",
        problem="TensorRT needs the dimension of a cross product to have the static size 3.",
        advice="No rewrite has been proven, because tracing fixes that size at 3 by itself.",
        aliases=("cross", "linalg_cross"),
        validators=("cross_validator",),
    ),
    Remedy(
        name="squeeze",
        problem="TensorRT has no converter for a `squeeze()` that names no dimension.",
        advice="Name the dimensions to drop, as in `x.squeeze(0)`.",
        operators=("aten.squeeze",),
        pairs=(
            rewrite(
                missing("aten.squeeze"),
                "return x.squeeze().sin()",
                "return x.squeeze(0).sin()",
                x="torch.randn(1, 8)",
            ),
        ),
    ),
    Remedy(
        name="too_many_dimensions",
        problem="A tensor in TensorRT has at most eight dimensions.",
        advice="Merge neighbouring dimensions, or drop those of size 1, so that no tensor has more "
        "than eight.",
        aliases=("repeat", "rank_limit"),
        validators=("repeat_validator",),
        pairs=(
            rewrite(
                FallsBack("", "aten.repeat"),
                "return x.repeat(2, 1, 1, 1, 1, 1, 1, 1, 1).flatten()",
                "return x.repeat(2, 1, 1).flatten()",
                releases=FROM_2_14,
            ),
        ),
    ),
    Remedy(
        name="dynamic_input_copy",
        problem="From 2.15, a copy of a dynamic input that is returned as it is must be contiguous "
        "and name no memory format.",
        advice="Leave `memory_format` out, and make the input contiguous before the model.",
        aliases=("clone", "contiguous"),
        validators=(
            "_clone_placeholder_validator",
            "_to_copy_placeholder_validator",
            "is_only_operator_on_placeholder",
            "the validator of aten_ops_clone_copy_dtype",
        ),
        pairs=(
            rewrite(
                rejected("aten._to_copy"),
                "return x.to(torch.int32, memory_format=torch.contiguous_format)",
                "return x.to(torch.int32)",
                specs=ANY_ROWS,
                releases=FROM_2_15,
            ),
        ),
    ),
    Remedy(
        name="broadcast_in_dim",
        problem="TensorRT takes `prims.broadcast_in_dim` only where each new dimension has size 1.",
        advice="No rewrite is known: only a decomposition makes this operator. Report the "
        "call that it came from to Torch-TensorRT.",
        validators=("broadcast_checker",),
    ),
)
