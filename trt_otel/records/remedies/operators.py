"""Operators that have no converter."""

from trt_otel.records.remedies.entry import FallsBack, Pair, Remedy, in_forward

REMEDIES = (
    Remedy(
        name="hypot",
        problem="TensorRT has no converter for `hypot`.",
        advice="Write `(x * x + y * y).sqrt()`.",
        aliases=("torch.hypot",),
        pairs=(
            Pair(
                symptom=FallsBack("no_converter", "aten.hypot"),
                before="return torch.hypot(x, y)",
                after="return (x * x + y * y).sqrt()",
                program=in_forward({"x": "torch.randn(4, 8)", "y": "torch.randn(4, 8)"}),
            ),
        ),
    ),
)
