"""The compiler's settings behind the general remedies of `reasons`."""

from trt_otel.records.remedies.entry import FallsBack, Releases, Remedy
from trt_otel.records.remedies.forms import ANY_ROWS, FROM_2_15, rewrite, setting

REMEDIES = (
    Remedy(
        name="min_block_size",
        problem="Torch-TensorRT makes no engine of fewer than `min_block_size` operators, which is "
        "5 by default.",
        advice="Lower `min_block_size`. A small engine may not be faster than PyTorch.",
        aliases=("block_too_small", "graph_too_small"),
        pairs=(
            setting(
                FallsBack("graph_too_small"), "", "min_block_size=2", forward="return x.sin().cos()"
            ),
        ),
    ),
    Remedy(
        name="assume_dynamic_shape_support",
        problem="A few converters are declared for static shapes only.",
        advice="Make the operator's shapes static, or write it out with simpler operators. "
        "`assume_dynamic_shape_support=True` only skips the check, so the engine may be wrong at "
        "other sizes.",
        aliases=("dynamic_shape", "gather", "log1p", "cdist", "diagonal", "index_copy"),
        # This one only chooses a fast path. What it passes over goes to a static converter.
        validators=("_index_copy_kv_eligible",),
        pairs=(
            rewrite(
                FallsBack("dynamic_shape", "aten._cdist_forward"),
                "return torch.cdist(x, x.sin(), p=1)",
                "return (x[:, None] - x.sin()).abs().sum(-1)",
                specs=ANY_ROWS,
            ),
        ),
    ),
    Remedy(
        name="torch_executed_ops",
        problem="An operator that `torch_executed_ops` names stays in PyTorch.",
        advice="Remove it from `torch_executed_ops` if that is no longer needed.",
        aliases=("excluded_op",),
        pairs=(
            setting(
                FallsBack("excluded_op", "aten.sin"),
                'torch_executed_ops={"torch.ops.aten.sin.default"}',
                "",
                forward="return x.sin().cos()",
            ),
        ),
    ),
    Remedy(
        name="torch_executed_modules",
        problem="From 2.15, a module that `torch_executed_modules` names stays in PyTorch.",
        advice="Remove it from `torch_executed_modules` if that is no longer needed.",
        aliases=("excluded_module",),
        pairs=(
            setting(
                FallsBack("excluded_module"),
                'torch_executed_modules=["torch.nn.modules.activation.Tanh"]',
                "",
                layers="self.squash = nn.Tanh()",
                forward="return self.squash(x).cos()",
                releases=FROM_2_15,
            ),
        ),
    ),
    Remedy(
        name="fallback_data_dependent_ops",
        problem="With `fallback_data_dependent_ops=True`, an operator whose output's shape depends "
        "on the data stays in PyTorch.",
        advice="Use a form of fixed size, such as a mask. TensorRT-RTX needs that in any case.",
        aliases=("data_dependent_shape",),
        pairs=(
            rewrite(
                FallsBack("data_dependent_shape", "aten.nonzero"),
                "return (x > 0).nonzero()[:, 1].sum()",
                "return ((x > 0) * torch.arange(8, device=x.device)).sum()",
                settings="fallback_data_dependent_ops=True",
                releases=Releases(first=(2, 13), last=(2, 14)),
            ),
        ),
    ),
    Remedy(
        name="producer_fell_back",
        problem="A `getitem` only picks one output of an operator, and stays in PyTorch with it.",
        advice="Fix the operator that makes the outputs, and the `getitem` follows.",
        aliases=("getitem", "parent_fallback"),
        validators=("getitem_validator",),
        pairs=(
            rewrite(
                FallsBack("parent_fallback"),
                "return x.kthvalue(1, dim=1).values",
                "return x.amin(dim=1)",
            ),
        ),
    ),
)
