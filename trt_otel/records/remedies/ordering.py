"""Sorting, searching and counting."""

from trt_otel.records.remedies.entry import Remedy
from trt_otel.records.remedies.forms import (
    ANY_COLUMNS,
    INTEGERS,
    MATRIX,
    missing,
    rejected,
    rewrite,
)

REMEDIES = (
    *(
        Remedy(
            name=f"{name}_with_indices",
            problem=f"TensorRT computes the values of `{name}(dim)` but not its indices.",
            advice=f"Use `a{name}(dim)` for the values and `arg{name}(dim)` for the indices.",
            aliases=(name,),
            validators=("one_user_validator",),
            pairs=(
                rewrite(
                    rejected(f"aten.{name}.dim"),
                    f"return x.{name}(dim=1)",
                    f"return x.a{name}(dim=1), x.arg{name}(dim=1)",
                ),
            ),
        )
        for name in ("max", "min")
    ),
    Remedy(
        name="median",
        problem="TensorRT has no converter for `median` or `kthvalue`.",
        advice="Take the last of the k smallest values, from `topk(k, dim, largest=False)`. For "
        "the median of n values, k is `(n + 1) // 2`. TensorRT allows a k of up to 3,840.",
        operators=("aten.median", "aten.kthvalue"),
        pairs=(
            rewrite(
                missing("aten.median"),
                "return x.median(dim=1).values",
                "k = (x.shape[1] + 1) // 2\nreturn x.topk(k, dim=1, largest=False).values[:, -1]",
            ),
        ),
    ),
    Remedy(
        name="long_topk",
        problem="TensorRT's `topk` and `sort` return at most 3,840 values.",
        advice="Ask `topk` for at most 3,840 values, and use it in place of a `sort` of which you "
        "keep only the start. No rewrite is known that orders more values than that in an engine.",
        aliases=("topk", "sort", "argsort"),
        validators=("topk_validator", "sort_validator"),
        pairs=(
            rewrite(
                rejected("aten.sort"),
                "return x.sort(dim=1, descending=True).values[:, :100]",
                "return x.topk(100, dim=1).values",
                x="torch.randn(1, 4000)",
            ),
        ),
    ),
    Remedy(
        name="dynamic_topk",
        problem="TensorRT must know at compile time how many values `topk` or `sort` returns.",
        advice="Call `topk` with a constant k. If you need every value in order, pad the dimension "
        "to a fixed size before the compiled model.",
        aliases=("topk", "sort", "argsort"),
        validators=("topk_validator", "sort_validator"),
        pairs=(
            rewrite(
                rejected("aten.sort"),
                "return x.sort(dim=1, descending=True).values[:, :2]",
                "return x.topk(2, dim=1).values",
                specs=ANY_COLUMNS,
            ),
        ),
    ),
    Remedy(
        name="stable_sort",
        problem="TensorRT has no converter for a `sort` that is given `stable`.",
        advice="If you use only the sorted values, or no two are equal, leave `stable` out. No "
        "rewrite is known that keeps the indices of equal values in order.",
        aliases=("argsort",),
        operators=("aten.sort",),
        pairs=(
            rewrite(
                missing("aten.sort.stable"),
                "return x.sort(dim=1, stable=True).values",
                "return x.sort(dim=1).values",
            ),
        ),
    ),
    Remedy(
        name="searchsorted",
        problem="TensorRT has no converter for `searchsorted` or `bucketize`.",
        advice="Count the boundaries below each value: `(x[..., None] > boundaries).sum(-1)`, with "
        "`>=` for `right=True`. It compares every value with every boundary, so it suits short "
        "lists of boundaries.",
        operators=("aten.searchsorted", "aten.bucketize"),
        pairs=(
            rewrite(
                missing("aten.searchsorted"),
                "return torch.searchsorted(boundaries, x)",
                "return (x[..., None] > boundaries).sum(-1)",
                x=MATRIX,
                boundaries="torch.linspace(-1, 1, 5)",
            ),
        ),
    ),
    Remedy(
        name="isin",
        problem="TensorRT has no converter for `isin`.",
        advice="Compare with each wanted value: `(x[..., None] == wanted).any(-1)`.",
        operators=("aten.isin",),
        pairs=(
            rewrite(
                missing("aten.isin"),
                "return torch.isin(x, wanted)",
                "return (x[..., None] == wanted).any(-1)",
                x=INTEGERS,
                wanted="torch.arange(0, 100, 3)",
            ),
        ),
    ),
    Remedy(
        name="histogram",
        problem="TensorRT has no converter for `bincount`, nor for `histc` before 2.15. From then "
        "`histc` needs a constant number of bins between a constant `min` and `max`.",
        advice="Fix the number of bins, work out each value's bin as an integer, and count with "
        "`(bin[:, None] == torch.arange(bins)).sum(0)`.",
        operators=("aten.bincount", "aten.histc"),
        validators=("histc_validator",),
        pairs=(
            rewrite(
                missing("aten.bincount"),
                "return torch.bincount(x, minlength=10)",
                "return (x[:, None] == torch.arange(10, device=x.device)).sum(0)",
                x="torch.randint(0, 10, (32,))",
            ),
        ),
    ),
)
