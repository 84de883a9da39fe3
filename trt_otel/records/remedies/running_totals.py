"""Cumulative sums, products and extremes."""

from trt_otel.records.remedies.entry import Releases, Remedy
from trt_otel.records.remedies.forms import WITH_CUMSUM, missing, rejected, rewrite

REMEDIES = (
    Remedy(
        name="cumsum",
        problem="`cumsum` is refused in a refittable engine by 2.11, and by 2.14 and later on "
        "TensorRT-RTX before 1.7. In 2.13, TensorRT-RTX refuses it always.",
        advice="Multiply by a triangle of ones: `x @ torch.ones(n, n).triu()` is the running sum "
        "over a last dimension of size n.",
        validators=("cumsum_validator", "refit_validator"),
        pairs=(
            rewrite(
                rejected("aten.cumsum"),
                "return x.cumsum(dim=1)",
                "return x @ torch.ones(8, 8, device=x.device).triu()",
                settings="immutable_weights=False",
                releases=Releases(last=(2, 14), rtx=True, but_not=(2, 12)),
            ),
        ),
    ),
    Remedy(
        name="cumprod",
        problem="TensorRT has no converter for `cumprod`.",
        advice="If the values are positive, write `x.log().cumsum(dim).exp()`. Otherwise spread "
        "them over a triangular mask filled with ones and take `prod`, which needs memory for the "
        "square of the length.",
        operators=("aten.cumprod",),
        pairs=(
            rewrite(
                missing("aten.cumprod"),
                "return x.cumprod(dim=1)",
                "return x.log().cumsum(dim=1).exp()",
                x="torch.rand(4, 8) + 0.1",
                releases=WITH_CUMSUM,
            ),
            rewrite(
                missing("aten.cumprod"),
                "return x.cumprod(dim=1)",
                """
                steps = torch.arange(x.shape[1], device=x.device)
                return torch.where(steps <= steps[:, None], x[:, None, :], 1.0).prod(-1)
                """,
            ),
        ),
    ),
    Remedy(
        name="cummax",
        problem="TensorRT has no converter for `cummax` or `cummin`.",
        advice="Spread the values over a triangular mask filled with infinity, and take `amax` or "
        "`amin`. That needs memory for the square of the length.",
        operators=("aten.cummax", "aten.cummin"),
        pairs=(
            rewrite(
                missing("aten.cummax"),
                "return x.cummax(dim=1).values",
                """
                steps = torch.arange(x.shape[1], device=x.device)
                return torch.where(steps <= steps[:, None], x[:, None, :], -torch.inf).amax(-1)
                """,
            ),
        ),
    ),
    Remedy(
        name="logcumsumexp",
        problem="TensorRT has no converter for `logcumsumexp`.",
        advice="Spread the values over a triangular mask filled with `-inf`, and take `logsumexp`. "
        "That needs memory for the square of the length.",
        operators=("aten.logcumsumexp",),
        pairs=(
            rewrite(
                missing("aten.logcumsumexp"),
                "return x.logcumsumexp(dim=1)",
                """
                steps = torch.arange(x.shape[1], device=x.device)
                return torch.where(steps <= steps[:, None], x[:, None, :], -torch.inf).logsumexp(-1)
                """,
                x="torch.randn(4, 8) * 100",
            ),
        ),
    ),
)
