"""Indexing with masks and with tensors of positions."""

from trt_otel.records.remedies.entry import Releases, Remedy
from trt_otel.records.remedies.forms import (
    ANY_ROWS,
    FROM_2_15,
    MATRIX,
    RTX,
    WITH_CUMSUM,
    missing,
    rejected,
    rewrite,
)

_READING = ("the validator of aten_ops_index", "the validator of aten_ops_index_bool")
_WRITING = (
    "the validator of aten_ops_index_put",
    "_index_put_accumulate_validator",
    "_index_put_scatter_elements_validator",
)
_KEEP_THE_SHAPE = (
    "Keep the tensor's shape and blank out what you do not want: `torch.where(mask, x, 0)`. If you "
    "need the shorter tensor itself, select it after the compiled model."
)

REMEDIES = (
    Remedy(
        name="boolean_index",
        problem="TensorRT-RTX cannot select by a mask or find nonzero elements, because the size "
        "of the result depends on the data.",
        advice=_KEEP_THE_SHAPE,
        aliases=("index", "nonzero", "argwhere"),
        validators=(*_READING, "nonzero_validator"),
        pairs=(
            rewrite(
                rejected("aten.index.Tensor"),
                "return x[x > 0].sum()",
                "return torch.where(x > 0, x, 0).sum()",
                releases=RTX,
            ),
        ),
    ),
    Remedy(
        name="masked_select",
        problem="TensorRT has no converter for `masked_select`.",
        advice=_KEEP_THE_SHAPE,
        operators=("aten.masked_select",),
        pairs=(
            rewrite(
                missing("aten.masked_select"),
                "return x.masked_select(x > 0).sum()",
                "return torch.where(x > 0, x, 0).sum()",
            ),
        ),
    ),
    Remedy(
        name="accumulating_index_put",
        problem="Adding into indexed places needs a plugin that TensorRT-RTX does not have. From "
        "2.15, standard TensorRT takes it only with integer indices on the leading dimensions.",
        advice="Multiply the values by a one-hot matrix of the indices, and add the product. That "
        "needs memory for the number of places times the number of indices.",
        aliases=("index_put", "index_add"),
        validators=_WRITING,
        pairs=(
            rewrite(
                rejected("aten.index_put"),
                "return x.index_put((rows,), values, accumulate=True)",
                """
                one_hot = torch.arange(x.shape[0], device=x.device)[:, None] == rows
                return x + one_hot.to(x.dtype) @ values
                """,
                x=MATRIX,
                rows="torch.tensor([0, 2, 2])",
                values="torch.randn(3, 8)",
                releases=Releases(first=(2, 12), rtx=True),
            ),
        ),
    ),
    Remedy(
        name="boolean_assignment",
        problem="TensorRT-RTX cannot assign through a mask, as in `x[mask] = value`. From 2.15, "
        "standard TensorRT refuses a mask with no dimensions beside other indices.",
        advice="Write `x = torch.where(mask, value, x)`, or `x = x.masked_fill(mask, value)`.",
        aliases=("index_put",),
        validators=_WRITING,
        pairs=(
            rewrite(
                rejected("aten.index_put"),
                "y, mask = x.sin(), x[:, 0] > 0\ny[mask] = x[0]\nreturn y",
                "y, mask = x.sin(), x[:, 0] > 0\nreturn torch.where(mask[:, None], x[0], y)",
                releases=RTX,
            ),
        ),
    ),
    Remedy(
        name="index_dtype",
        problem="TensorRT takes only indices of int32, int64 or bool.",
        advice="No rewrite has been proven, because tracing refuses such an index first.",
        validators=(*_READING, *_WRITING),
    ),
    Remedy(
        name="repeat_interleave",
        problem="TensorRT has no converter for `repeat_interleave` with a tensor of repeats.",
        advice="Fix the total, and find each output's source by comparing its position with the "
        "running sum of the repeats. No rewrite is known for a total that depends on the data.",
        operators=("aten.repeat_interleave",),
        pairs=(
            rewrite(
                missing("aten.repeat_interleave"),
                "return x.repeat_interleave(repeats, dim=0, output_size=7)",
                """
                places = torch.arange(7, device=x.device)
                return x[(places[:, None] >= repeats.cumsum(0)).sum(1)]
                """,
                x=MATRIX,
                repeats="torch.tensor([1, 3, 0, 3])",
                releases=WITH_CUMSUM,
            ),
        ),
    ),
    Remedy(
        name="gather",
        problem="From 2.15, `gather` needs an index that is never empty and has as many dimensions "
        "as the data.",
        advice="Give the index as many dimensions as the data, and give each of its dynamic "
        "dimensions a minimum size of at least 1.",
        validators=("gather_validator",),
        pairs=(
            rewrite(
                rejected("aten.gather"),
                "return x.gather(0, x.argmin())",
                "return x.gather(0, x.argmin()[None])[0]",
                x="torch.randn(8)",
                releases=FROM_2_15,
            ),
        ),
    ),
    Remedy(
        name="slice_assignment",
        problem="From 2.15, assigning to a slice of a dynamic dimension is refused.",
        advice="Join the new part and the rest with `torch.cat`.",
        aliases=("slice_scatter",),
        validators=("slice_scatter_validator",),
        pairs=(
            rewrite(
                rejected("aten.slice_scatter"),
                "y = x.sin()\ny[:1] = x[:1].cos()\nreturn y",
                "y = x.sin()\nreturn torch.cat([x[:1].cos(), y[1:]])",
                specs=ANY_ROWS,
                releases=FROM_2_15,
            ),
        ),
    ),
)
