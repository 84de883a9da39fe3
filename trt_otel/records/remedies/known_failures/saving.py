"""Failures of `torch_tensorrt.save`."""

from trt_otel.records.remedies.entry import Fails, Pair, Remedy
from trt_otel.records.remedies.known_failures.entry import KnownFailure
from trt_otel.records.remedies.known_failures.programs import calling_the_compiler, compiling

_PROGRAM = calling_the_compiler(
    """
    model = nn.Sequential(nn.Linear(8, 8), nn.ReLU()).eval()
    x = torch.randn(2, 8)
    folder = tempfile.TemporaryDirectory()
    """
)
_SAVE = '\ntorch_tensorrt.save(compiled, f"{folder.name}/model.pt2", inputs=[x])'

FAILURES = (
    KnownFailure(
        phase="save",
        message=r"Saving nn.Module directly is not supported",
        remedy=Remedy(
            name="saving_torch_compile",
            problem="What `torch.compile` returns cannot be saved, and neither can a module that "
            "has not been compiled.",
            advice='Compile with `torch_tensorrt.compile(model, ir="dynamo", inputs=...)`, and '
            "save the module that it returns.",
            pairs=(
                Pair(
                    symptom=Fails("cannot be saved"),
                    before='compiled = torch.compile(model, backend="tensorrt")' + _SAVE,
                    after=compiling('ir="dynamo"') + _SAVE,
                    program=_PROGRAM,
                ),
            ),
        ),
    ),
    KnownFailure(
        phase="save",
        message=r"retrace is True, however.*(?:inputs|arg_inputs)",
        remedy=Remedy(
            name="saving_without_inputs",
            problem="`torch_tensorrt.save` traces the module again, and has no inputs for that.",
            advice="Pass it the `inputs` that you compiled with.",
            pairs=(
                Pair(
                    symptom=Fails("no inputs for that"),
                    before=compiling() + _SAVE.replace(", inputs=[x]", ""),
                    after=compiling() + _SAVE,
                    program=_PROGRAM,
                ),
            ),
        ),
    ),
    KnownFailure(
        phase="save",
        message=r"Parent directory (?P<folder>.*) does not exist",
        detail="It is {folder}.",
        remedy=Remedy(
            name="saving_to_a_missing_folder",
            problem="The folder to save in does not exist.",
            advice="Create the folder first, or save in one that exists.",
            pairs=(
                Pair(
                    symptom=Fails("does not exist"),
                    before=compiling() + _SAVE.replace("/model", "/missing/model"),
                    after=compiling() + _SAVE,
                    program=_PROGRAM,
                ),
            ),
        ),
    ),
    KnownFailure(
        phase="save",
        message=r"trt_otel\.nogpu",
        remedy=Remedy(
            name="saving_with_no_gpu",
            problem="No-GPU mode loads no engine, so it has none to save in this format.",
            advice="Save on a machine with a GPU.",
        ),
    ),
)
