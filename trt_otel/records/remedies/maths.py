"""Elementwise functions, linear algebra and random numbers."""

import re

from trt_otel.records.remedies.entry import FallsBack, Pair, Remedy, in_forward
from trt_otel.records.remedies.forms import ANY_ROWS, MATRIX, missing, rejected, rewrite

_NOISY = """
class Draws(nn.Module):
    def forward(self, x):
        return x.sin() + torch.rand(4, 8, dtype=x.dtype, device=x.device)

class Takes(nn.Module):
    def forward(self, x, noise):
        return x.sin() + noise

x = torch.randn(4, 8)
CHANGE
compiled = torch_tensorrt.compile(model, ir="dynamo", inputs=inputs, min_block_size=1)
result = compiled(*inputs)
"""


def _formula(name: str, call: str, formula: str, caution: str = "") -> Remedy:
    examples = {"x": MATRIX, "y": f"{MATRIX}.round()", "mask": f"{MATRIX} > -1.5"}
    inputs = {word: examples[word] for word in re.findall(r"\w+", call) if word in examples}
    return Remedy(
        name=name,
        problem=f"TensorRT has no converter for `{name}`.",
        advice=f"Write `{formula}` in place of `{call}`. {caution}".strip(),
        operators=(f"aten.{name}",),
        pairs=(
            Pair(
                symptom=missing(f"aten.{name}"),
                before=f"return {call}",
                after=f"return {formula}",
                program=in_forward(inputs),
            ),
        ),
    )


REMEDIES = (
    _formula(
        "hypot",
        "torch.hypot(x, y)",
        "(x * x + y * y).sqrt()",
        "In float16 the squares overflow above 255, so compute them in float32.",
    ),
    _formula("all", "mask.all(1)", "~(~mask).any(1)"),
    _formula("std_mean", "torch.std_mean(x, 1)", "x.std(1), x.mean(1)"),
    _formula("exp2", "torch.exp2(x)", "2.0**x"),
    _formula(
        "erfc",
        "torch.erfc(x)",
        "1 - x.erf()",
        "If you divide by the result or take its logarithm, keep `erfc` and call it outside the "
        "compiled model, because in float32 the difference is 0 from about x = 4.",
    ),
    _formula(
        "copysign", "torch.copysign(x, y)", "torch.where((y < 0) | (1 / y < 0), -x.abs(), x.abs())"
    ),
    Remedy(
        name="exported_item",
        problem="An engine cannot hand a tensor's value to Python, as `.item()` asks.",
        advice="Drop `.item()`, `float()` or `int()`, and compute with the tensor itself.",
        aliases=("item",),
        operators=("aten._local_scalar_dense",),
        pairs=(
            rewrite(
                missing("aten._local_scalar_dense"),
                "return x * x.sum().item()",
                "return x * x.sum()",
            ),
        ),
    ),
    Remedy(
        name="special_functions",
        problem="TensorRT has no gamma, Bessel or inverse error functions.",
        advice="No exact rewrite is known. Apply the function before or after the compiled model, "
        "so that it does not cut the model in two.",
        operators=tuple(
            f"aten.{name}"
            for name in (
                *("lgamma", "digamma", "polygamma", "igamma", "igammac", "erfinv", "i0"),
                *("special_i0e", "special_i1", "special_i1e", "special_ndtri", "special_zeta"),
            )
        ),
    ),
    Remedy(
        name="matrix_decompositions",
        problem="TensorRT cannot invert, solve or decompose a matrix.",
        advice="No general rewrite is known. If the matrix does not depend on the input, compute "
        "the result once in `__init__`. Otherwise do it before or after the compiled model.",
        aliases=("inverse", "inv", "solve", "det", "svd", "eigh", "cholesky", "pinv", "lu"),
        operators=tuple(
            f"aten.{name}"
            for name in (
                *("linalg_inv_ex", "_linalg_solve_ex", "_linalg_det", "_linalg_slogdet"),
                *("_linalg_svd", "_linalg_eigh", "linalg_eig", "linalg_qr", "linalg_pinv"),
                *("linalg_cholesky_ex", "cholesky_solve", "linalg_lstsq", "linalg_lu_factor_ex"),
                *("linalg_solve_triangular", "linalg_matrix_exp"),
            )
        ),
    ),
    Remedy(
        name="data_dependent_values",
        problem="TensorRT has no converter for `unique`, `mode` or `nanmedian`.",
        advice="No rewrite is known. Call it before or after the compiled model, so that it does "
        "not cut the model in two.",
        aliases=("unique",),
        operators=(
            "aten._unique2",
            "aten.unique_dim",
            "aten.unique_consecutive",
            "aten.mode",
            "aten.nanmedian",
        ),
    ),
    Remedy(
        name="random_numbers",
        problem="TensorRT does not draw random numbers. Where Torch-TensorRT accepts `rand`, "
        "`randn` or `randperm`, it draws them once, at compile time.",
        advice="Draw the numbers outside the compiled model, and pass them in as an input.",
        validators=("rand_validator", "randperm_validator"),
        operators=tuple(
            f"aten.{name}"
            for name in (
                *("rand", "randn", "randperm", "randint", "rand_like", "randn_like"),
                *("randint_like", "bernoulli", "multinomial", "normal", "normal_functional"),
                *("uniform", "exponential", "poisson"),
            )
        ),
        pairs=(
            Pair(
                symptom=FallsBack("", "aten.rand"),
                before="model, inputs = Draws(), [x]",
                after="model, inputs = Takes(), [x, torch.rand_like(x)]",
                program=_NOISY,
            ),
        ),
    ),
    Remedy(
        name="uninitialised_tensor",
        problem="TensorRT takes `torch.empty` only with no device, layout or memory format, and "
        "tracing always adds a device.",
        advice="Build the result from its parts with `torch.stack` or `torch.cat`, and not by "
        "filling an empty tensor.",
        aliases=("empty", "new_empty", "empty_like"),
        validators=("empty_validator",),
        pairs=(
            rewrite(
                rejected("aten.empty"),
                """
                y = torch.empty(2, x.shape[0], 8, device=x.device)
                y[0], y[1] = x.sin(), x.cos()
                return y
                """,
                "return torch.stack([x.sin(), x.cos()])",
                specs=ANY_ROWS,
            ),
        ),
    ),
)
