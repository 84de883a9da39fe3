"""Convolution, normalisation, dropout and embedding layers."""

from trt_otel.records.remedies.entry import Releases, Remedy
from trt_otel.records.remedies.forms import IMAGE, missing, rejected, rewrite

_TRANSPOSED = ("convolution", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d")

REMEDIES = (
    Remedy(
        name="strided_dilated_deconvolution",
        problem="TensorRT-RTX has no kernel for a transposed convolution with both a stride and a "
        "dilation.",
        advice="Put the dilation into the weights: spread them out with zeros in between, and use "
        "`dilation=1`.",
        aliases=_TRANSPOSED,
        validators=("convolution_capability_validator",),
        pairs=(
            rewrite(
                rejected("aten.convolution"),
                "return F.conv_transpose2d(x, self.weight, stride=2, dilation=2)",
                "return F.conv_transpose2d(x, self.spread, stride=2)",
                layers="""
                self.weight = nn.Parameter(torch.randn(2, 2, 3, 3))
                self.register_buffer("spread", torch.zeros(2, 2, 5, 5))
                self.spread[..., ::2, ::2] = self.weight.detach()
                """,
                x=IMAGE,
                releases=Releases(first=(2, 13), rtx=True),
            ),
        ),
    ),
    Remedy(
        name="grouped_convolution",
        problem="In 2.12, TensorRT-RTX refuses a grouped 3-D transposed convolution, and a "
        "depthwise convolution in bfloat16.",
        advice="No rewrite has been proven. The releases after 2.12 have no such check.",
        aliases=(*_TRANSPOSED, "conv2d"),
        validators=("convolution_capability_validator",),
    ),
    Remedy(
        name="norm_statistics",
        problem="TensorRT computes the output of a batch or group normalisation, but does not "
        "return its mean and deviation.",
        advice="Use the normalised output alone, and work out the statistics yourself with `mean`.",
        aliases=("batch_norm", "group_norm", "native_batch_norm", "native_group_norm"),
        validators=("one_user_validator",),
        pairs=(
            rewrite(
                rejected("aten.native_group_norm"),
                "return torch.native_group_norm(x, None, None, 1, 2, 64, 2, 1e-5)[:2]",
                "return F.group_norm(x, 2), x.reshape(1, 2, -1).mean(-1)",
                x=IMAGE,
            ),
        ),
    ),
    Remedy(
        name="training_mode",
        problem="TensorRT runs dropout and batch normalisation only in evaluation mode.",
        advice="Call `model.eval()` before you compile, and pass `training=self.training` to "
        "`F.dropout` and `F.batch_norm`: `F.dropout` trains by default.",
        aliases=("dropout", "native_dropout", "batch_norm", "batch_norm2d"),
        operators=(
            "aten._native_batch_norm_legit_functional",
            "aten._batch_norm_with_update_functional",
        ),
        validators=("dropout_inference_validator",),
        pairs=(
            rewrite(
                rejected("aten.native_dropout"),
                "return F.dropout(x, 1e-9).relu()  # A rate so small that the outputs can agree.",
                "return F.dropout(x, 1e-9, training=self.training).relu()",
            ),
        ),
    ),
    Remedy(
        name="embedding_bag",
        problem="TensorRT takes `embedding_bag` only with 1-D indices, in an engine that is not "
        "refittable, and with weights that require gradients.",
        advice="For bags of one length, look the rows up with `F.embedding` and reduce them with "
        "`mean`, `sum` or `amax`.",
        aliases=("_embedding_bag",),
        operators=("aten._embedding_bag_forward_only",),
        validators=("embedding_bag_validator",),
        pairs=(
            rewrite(
                rejected("embedding_bag"),
                "return self.bag(ids)",
                "return F.embedding(ids, self.bag.weight).mean(1)",
                layers='self.bag = nn.EmbeddingBag(10, 4, mode="mean")',
                settings="immutable_weights=False",
                ids="torch.randint(0, 10, (4, 3))",
            ),
        ),
    ),
    Remedy(
        name="fold",
        problem="TensorRT has no converter for `fold`.",
        advice="Use a transposed convolution whose weights are an identity matrix.",
        calls=("fold", "col2im"),
        pairs=(
            rewrite(
                missing(""),
                "return F.fold(x, (5, 5), kernel_size=2)",
                """
                weight = torch.eye(8, device=x.device).reshape(8, 2, 2, 2)
                return F.conv_transpose2d(x.unflatten(2, (4, 4)), weight)
                """,
                x="torch.randn(1, 8, 16)",
            ),
        ),
    ),
)
