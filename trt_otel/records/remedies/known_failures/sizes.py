"""Failures of export where a size is declared as dynamic."""

from trt_otel.records.remedies.entry import Fails, Pair, Remedy
from trt_otel.records.remedies.known_failures.entry import KnownFailure

_DYNAMIC_BATCH = """
    class Model(nn.Module):
        def forward(self, x):
            CHANGE

    x = torch.randn(2, 8)
    batch = torch_tensorrt.Input(min_shape=(1, 8), opt_shape=(2, 8), max_shape=(16, 8))
    compiled = torch_tensorrt.compile(Model().eval(), inputs=[batch], min_block_size=1)
    result = compiled(x)
"""
_DOWN_AND_UP = """
    class Model(nn.Module):
        def forward(self, x):
            return x + F.interpolate(F.max_pool2d(x, 2), scale_factor=2.0)

    model = Model().eval()
    x = torch.randn(1, 2, 8, 2 * torch.randint(4, 17, ()))
    images = torch_tensorrt.Input(
        min_shape=(1, 2, 8, 8), opt_shape=(1, 2, 8, 16), max_shape=(1, 2, 8, 32)
    )
    CHANGE
    result = compiled(x)
"""
_IN_STEPS = Remedy(
    name="dynamic_size_in_steps",
    problem="The model needs a dynamic size to go in steps, as when it halves an image and doubles "
    "it again, and a `torch_tensorrt.Input` allows every size in its range.",
    advice="Export the model yourself, with that size as a multiple of a `torch.export.Dim`, such "
    'as `2 * Dim("half", min=8, max=32)` for the even sizes from 16 to 64. Pass the program to '
    "`torch_tensorrt.dynamo.compile`, and pad any input of another size.",
    aliases=("torch.export.Dim",),
    pairs=(
        Pair(
            symptom=Fails(r"must be `2 \* Dim"),
            before="compiled = torch_tensorrt.compile(model, inputs=[images], min_block_size=1)",
            after="""
            width = 2 * torch.export.Dim("half", min=4, max=16)
            program = torch.export.export(model, (x,), dynamic_shapes=({3: width},))
            compiled = torch_tensorrt.dynamo.compile(program, [images], min_block_size=1)
            """,
            program=_DOWN_AND_UP,
        ),
    ),
)

FAILURES = (
    KnownFailure(
        message=r"(?s)Constraints violated.*to be a constant \((?P<size>\d+)\)",
        detail="It can only be {size}.",
        remedy=Remedy(
            name="dynamic_size_made_constant",
            problem="The model fixes a dimension that the inputs declare as dynamic.",
            advice="Write `x.shape[0]` or `-1` in place of a number, `len(x)` or `int(...)`. If "
            "the size really is fixed, as the length is for an RNN, give it one value in "
            "`min_shape`, `opt_shape` and `max_shape`.",
            pairs=(
                Pair(
                    symptom=Fails("fixes a dimension"),
                    before="return x.relu().reshape(len(x), 2, 4)",
                    after="return x.relu().reshape(x.shape[0], 2, 4)",
                    program=_DYNAMIC_BATCH,
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"(?s)Constraints violated.*Suggested fixes.*?= (?P<step>\d+)\*\w+"
        r"(?P<offset>(?: [-+] \d+)?)",
        detail="Here it must be `{step} * Dim(...){offset}`.",
        remedy=_IN_STEPS,
    ),
    KnownFailure(message=r"(?s)Constraints violated.*guard [^\n]*% \d+\)* ==", remedy=_IN_STEPS),
    KnownFailure(
        message=r"Constraints violated",
        remedy=Remedy(
            name="dynamic_range_too_wide",
            problem="The model treats only a part of a dynamic dimension's range in the same way, "
            "and one graph must hold for all of it.",
            advice="Narrow `min_shape` and `max_shape` to the range under `Suggested fixes` in the "
            "message, and compile again for any other range. If the test of the size is only an "
            "assertion that you do not need, remove it.",
            pairs=(
                Pair(
                    symptom=Fails("only a part"),
                    before="assert x.shape[0] <= 4\nreturn x.relu()",
                    after="return x.relu()",
                    program=_DYNAMIC_BATCH,
                ),
            ),
        ),
    ),
)
