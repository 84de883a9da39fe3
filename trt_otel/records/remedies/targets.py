"""What depends on the target GPU, on a branch's contents or on a plugin."""

from trt_otel.records.remedies.entry import FallsBack, Pair, Releases, Remedy
from trt_otel.records.remedies.forms import MATRIX, UNTIL_2_14, rejected, rewrite

_ON_RTX = Releases(first=(2, 15), rtx=True)
_IN_PLACE = """
class Writes(nn.Module):
    def forward(self, x):
        return x.add_(1)

class Returns(nn.Module):
    def forward(self, x):
        return x + 1

x = torch.randn(4, 8)
CHANGE
"""

REMEDIES = (
    Remedy(
        name="turing_float32",
        problem="From 2.15, TensorRT-RTX refuses float32 matrix products, attention and 3-D "
        "transposed convolutions when a Turing GPU (compute capability 7.5) is a target.",
        advice="Compute it in float16, or build for newer GPUs only.",
        aliases=("matmul", "mm", "bmm", "addmm", "linear", "turing"),
        validators=(
            "gemm_capability_validator",
            "convolution_capability_validator",
            "scaled_dot_product_attention_validator",
            "scaled_dot_product_flash_attention_validator",
            "scaled_dot_product_efficient_attention_validator",
            "scaled_dot_product_cudnn_attention_validator",
        ),
        pairs=(
            rewrite(
                rejected("aten.m"),
                "return x @ x.T",
                "return (x.half() @ x.half().T).float()",
                releases=_ON_RTX,
                target_gpu="7.5",
                tolerance=0.01,
            ),
        ),
    ),
    Remedy(
        name="turing_bfloat16",
        problem="A Turing GPU has no bfloat16.",
        advice="Use float16 or float32, or build for newer GPUs only.",
        aliases=("bf16_unsupported", "bfloat16", "turing"),
        pairs=(
            rewrite(
                FallsBack("bf16_unsupported"),
                "return x.bfloat16().sin().float()",
                "return x.half().sin().float()",
                releases=_ON_RTX,
                target_gpu="7.5",
                tolerance=0.02,
            ),
        ),
    ),
    Remedy(
        name="turing_cdist",
        problem="From 2.15, TensorRT-RTX refuses a Euclidean `cdist` that would use a matrix "
        "product when a Turing GPU is a target.",
        advice="Write it out: `(x[:, None] - y).square().sum(-1).sqrt()`.",
        aliases=("cdist", "_cdist_forward", "turing"),
        validators=("cdist_forward_capability_validator",),
        pairs=(
            rewrite(
                rejected("aten._cdist_forward"),
                "return torch.ops.aten._cdist_forward(x, y, 2.0, 1)",
                "return (x[:, None] - y).square().sum(-1).sqrt()",
                x=MATRIX,
                y=MATRIX,
                releases=_ON_RTX,
                target_gpu="7.5",
            ),
        ),
    ),
    Remedy(
        name="turing_conv3d",
        problem="From 2.15, TensorRT-RTX refuses 3-D convolutions when a Turing GPU is a target.",
        advice="No rewrite is known. They convert when every target GPU is newer than Turing.",
        aliases=("conv3d", "convolution", "conv_asym_pad", "turing"),
        validators=("convolution_capability_validator", "conv_asym_pad_capability_validator"),
    ),
    Remedy(
        name="cond",
        problem="TensorRT has no converter for `torch.cond` before 2.15. From 2.15 it needs every "
        "operator in both branches to convert.",
        advice="Compute both branches and choose with `torch.where`. Then only an operator that "
        "TensorRT refuses stays in PyTorch, and not the whole of both branches.",
        operators=("higher_order.cond",),
        validators=("cond_capability_validator",),
        pairs=(
            rewrite(
                FallsBack("no_converter", "cond"),
                "return torch.cond(x.sum() > 0, lambda t: t.sin(), lambda t: t.cos(), (x,))",
                "return torch.where(x.sum() > 0, x.sin(), x.cos())",
                releases=UNTIL_2_14,
            ),
        ),
    ),
    Remedy(
        name="write_back",
        problem="The model changes one of its inputs or buffers in place, and the copy back into "
        "it runs in PyTorch.",
        advice="Return the new value, and store it in the input or the buffer yourself, outside "
        "the compiled model.",
        aliases=("copy_",),
        operators=("aten.copy_",),
        validators=("_is_aliased_writeback",),
        pairs=(
            Pair(
                symptom=FallsBack("", "aten.copy_"),
                before="""
                compiled = torch_tensorrt.compile(Writes(), inputs=[x], min_block_size=1)
                result = compiled(x)
                """,
                after="""
                compiled = torch_tensorrt.compile(Returns(), inputs=[x], min_block_size=1)
                result = x.copy_(compiled(x))
                """,
                program=_IN_PLACE,
            ),
        ),
    ),
    Remedy(
        name="in_place_plugin",
        problem="From 2.15, a custom operator that changes its arguments converts only if it is a "
        "TensorRT plugin that changes whole tensors, and not views or lists of them.",
        advice="No rewrite has been proven. Torch-TensorRT logs a warning that names the argument.",
        aliases=("auto_functionalized_v2",),
        validators=("wrapper_wraps_plugin_op",),
    ),
)
