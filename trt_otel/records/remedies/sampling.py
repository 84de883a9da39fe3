"""Resizing, sampling and the operators of detection models."""

from trt_otel.records.remedies.entry import Pair, Remedy, in_forward
from trt_otel.records.remedies.forms import (
    FROM_2_15,
    IMAGE,
    UNTIL_2_14,
    missing,
    rejected,
    rewrite,
    setting,
)

_ANTIALIASED = 'return F.interpolate(x, (3, 3), mode="bilinear", antialias=True)'

_DETECTOR = """
class Model(nn.Module):
    def __init__(self, suppresses):
        super().__init__()
        self.suppresses = suppresses

    def forward(self, x):
        boxes, scores = torch.cat([x[:, :2], x[:, :2] + x[:, 2:4].exp()], 1), x[:, 4].sigmoid()
        return torchvision.ops.nms(boxes, scores, 0.1) if self.suppresses else (boxes, scores)

x = torch.randn(16, 5)
settings = dict(ir="dynamo", min_block_size=1)
with torch.no_grad():
    CHANGE
"""

REMEDIES = (
    Remedy(
        name="antialiased_resize",
        problem="TensorRT has no converter for `interpolate(antialias=True)` before 2.15. From "
        "2.15 it has one for floating-point images of a static size, which is off by default.",
        advice="From 2.15, set `convert_antialiased_resize=True`. Before that, resize an identity "
        "matrix once to get the weights, and multiply by them on each side.",
        aliases=("interpolate", "resize"),
        operators=("aten._upsample_bilinear2d_aa", "aten._upsample_bicubic2d_aa"),
        validators=("antialiased_upsample_validator",),
        pairs=(
            setting(
                rejected("aten._upsample_bilinear2d_aa"),
                "",
                "convert_antialiased_resize=True",
                forward=_ANTIALIASED,
                x=IMAGE,
                releases=FROM_2_15,
            ),
            rewrite(
                missing("aten._upsample_bilinear2d_aa"),
                _ANTIALIASED,
                "return self.weights.T @ x @ self.weights",
                layers="""
                identity = torch.eye(8)[None, None]
                resized = F.interpolate(identity, (8, 3), mode="bilinear", antialias=True)
                self.register_buffer("weights", resized[0, 0])
                """,
                x=IMAGE,
                releases=UNTIL_2_14,
            ),
        ),
    ),
    Remedy(
        name="grid_sample_3d",
        problem="TensorRT has no converter for `grid_sample` on a volume.",
        advice="Stack the volume's slices into one tall image, sample the slices on either side of "
        "each point with the 2-D `grid_sample`, and blend the two. That is exact with "
        "`align_corners=True` and points inside the volume. No rewrite is known for others.",
        aliases=("grid_sample",),
        operators=("aten.grid_sampler_3d",),
        pairs=(
            rewrite(
                missing("aten.grid_sampler_3d"),
                "return F.grid_sample(x, grid, align_corners=True)",
                """
                depth, height = x.shape[2:4]
                u, v, w = grid.flatten(1, 2).unbind(-1)
                row, level = (v + 1) / 2 * (height - 1), (w + 1) / 2 * (depth - 1)

                def sample(index):
                    tall = (index * height + row) / (depth * height - 1) * 2 - 1
                    points = torch.stack([u, tall], -1)
                    return F.grid_sample(x.flatten(2, 3), points, align_corners=True)

                near, far = sample(level.floor()), sample(level.ceil())
                blend = near + (far - near) * (level - level.floor())[:, None]
                return blend.unflatten(2, grid.shape[1:3])
                """,
                x="torch.randn(1, 2, 4, 5, 6)",
                grid="torch.rand(1, 2, 3, 3, 3) * 2 - 1",
            ),
        ),
    ),
    Remedy(
        name="nms",
        problem="TensorRT has no converter for non-maximum suppression, whose output's size "
        "depends on the data.",
        advice="No exact rewrite is known. End the compiled model at the boxes and scores and call "
        "`nms` on its outputs, so that it no longer cuts the model in two.",
        aliases=("batched_nms",),
        operators=("torchvision.nms",),
        pairs=(
            Pair(
                symptom=missing("torchvision.nms"),
                before="""
                compiled = torch_tensorrt.compile(Model(suppresses=True), inputs=[x], **settings)
                result = compiled(x)
                """,
                after="""
                compiled = torch_tensorrt.compile(Model(suppresses=False), inputs=[x], **settings)
                boxes, scores = compiled(x)
                result = torchvision.ops.nms(boxes, scores, 0.1)
                """,
                program=_DETECTOR,
            ),
        ),
    ),
    Remedy(
        name="roi_align",
        problem="TensorRT has no converter for `roi_align`.",
        advice="With a fixed `sampling_ratio` and boxes inside the image, it is a `grid_sample` at "
        "evenly spaced points of each box, followed by average pooling. No rewrite is known for "
        "other boxes, or for the adaptive `sampling_ratio=-1`.",
        aliases=("MultiScaleRoIAlign",),
        operators=("torchvision.roi_align",),
        pairs=(
            rewrite(
                missing("torchvision.roi_align"),
                "return torchvision.ops.roi_align(x, [boxes], 3, sampling_ratio=2, aligned=True)",
                """
                side = 3 * 2  # The output's size times the sampling ratio.
                steps = (torch.arange(side, device=x.device) + 0.5) / side
                left, top, right, bottom = boxes[:, :, None, None].unbind(1)
                u = (left + (right - left) * steps) / x.shape[3] * 2 - 1
                v = (top + (bottom - top) * steps[:, None]) / x.shape[2] * 2 - 1
                grid = torch.stack(torch.broadcast_tensors(u, v), -1)
                images = x.expand(boxes.shape[0], -1, -1, -1)
                points = F.grid_sample(images, grid, padding_mode="border", align_corners=False)
                return F.avg_pool2d(points, 2)
                """,
                x=IMAGE,
                boxes="torch.tensor([[0.0, 1.0, 5.0, 6.5], [2.5, 2.0, 8.0, 7.0]])",
            ),
        ),
    ),
    Remedy(
        name="deformable_convolution",
        problem="TensorRT has no converter for deformable convolution.",
        advice="Sample the input at each of the kernel's shifted positions with `grid_sample`, and "
        "mix the samples with a 1x1 convolution that has the same weights.",
        operators=("torchvision.deform_conv2d",),
        pairs=(
            Pair(
                symptom=missing("torchvision.deform_conv2d"),
                before="return self.deform(x, offsets)",
                after="""
                batch, _, height, width = x.shape
                taps = torch.arange(9, device=x.device)[:, None, None]
                rows = torch.arange(height, device=x.device)[:, None] + taps // 3 - 1
                columns = torch.arange(width, device=x.device) + taps % 3 - 1
                v = (rows + offsets[:, 0::2] + 0.5) / height * 2 - 1
                u = (columns + offsets[:, 1::2] + 0.5) / width * 2 - 1
                grid = torch.stack([u, v], -1).flatten(1, 2)
                samples = F.grid_sample(x, grid, align_corners=False)
                weight = self.deform.weight.flatten(1)[..., None, None]
                return F.conv2d(samples.reshape(batch, -1, height, width), weight, self.deform.bias)
                """,
                program=in_forward(
                    {"x": IMAGE, "offsets": "torch.randn(1, 18, 8, 8)"},
                    layers="self.deform = torchvision.ops.DeformConv2d(2, 4, 3, padding=1)",
                ),
            ),
        ),
    ),
)
