"""Failures for which the compile call's arguments are to blame."""

from trt_otel.records.remedies.entry import Fails, Pair, Releases, Remedy
from trt_otel.records.remedies.known_failures.entry import KnownFailure
from trt_otel.records.remedies.known_failures.programs import (
    calling_the_compiler,
    compiling,
    with_forward,
)

_BATCH = "batch = torch_tensorrt.Input(min_shape=(1, 8), opt_shape=({}, 8), max_shape=(16, 8))\n"
_SMALL_CONVOLUTION = """
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.Softmax(1)).eval()
    x = torch.randn(1, 3, 32, 32)
"""

FAILURES = (
    KnownFailure(
        message=r"(?s)Constraints violated.*to be a constant \([01]\)",
        at_the_call=True,
        remedy=Remedy(
            name="dynamic_size_of_one",
            problem="A dimension that should vary was traced at a size of 1 (or 0), and PyTorch "
            "takes such a size for a constant. The model is not at fault.",
            advice="Give that dimension an `opt_shape` of 2 or more; `min_shape` can stay at 1. "
            "Under `torch.compile`, make the first call with a size of 2 or more.",
            pairs=(
                Pair(
                    symptom=Fails("traced at a size of 1"),
                    before=_BATCH.format(1) + compiling(inputs="batch"),
                    after=_BATCH.format(2) + compiling(inputs="batch"),
                    program=calling_the_compiler(),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"does not have a supported memory format",
        at_the_call=True,
        remedy=Remedy(
            name="non_contiguous_input",
            problem="An example input is not contiguous, as after a transpose or a strided slice.",
            advice="Pass `x.contiguous()` in `inputs`.",
            pairs=(
                Pair(
                    symptom=Fails("not contiguous"),
                    before=compiling(),
                    after=compiling(inputs="x.contiguous()"),
                    program=calling_the_compiler(
                        "model = nn.Linear(8, 8).eval()\nx = torch.randn(8, 2).t()"
                    ),
                    releases=Releases(last=(2, 14)),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"(?i)sparse \w* ?tensors do not have",
        at_the_call=True,
        remedy=Remedy(
            name="sparse_input",
            problem="An example input is a sparse tensor, and TensorRT takes only dense ones.",
            advice="Pass `x.to_dense()`, when you compile and when you call the result.",
            pairs=(
                Pair(
                    symptom=Fails("sparse tensor"),
                    before=compiling(),
                    after="x = x.to_dense()\n" + compiling(),
                    program=calling_the_compiler(
                        "model = nn.Linear(8, 8).eval()\nx = torch.randn(8).diag().to_sparse_csr()"
                    ),
                    releases=Releases(last=(2, 14)),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"Module is an unknown format$",
        at_the_call=True,
        remedy=Remedy(
            name="not_a_module",
            problem="What was given to compile is not an `nn.Module` or an exported program.",
            advice="Pass the module itself and not its `forward`. Wrap a function in a module.",
            pairs=(
                Pair(
                    symptom=Fails("not an `nn.Module`"),
                    before=compiling(model="model.forward"),
                    after=compiling(),
                    program=calling_the_compiler(),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"too many positional arguments|missing a required argument"
        r"|got an unexpected keyword argument",
        files=r"inspect\.py$",
        phase="export",
        at_the_call=True,
        remedy=Remedy(
            name="inputs_do_not_fit_forward",
            problem="The example inputs do not match the parameters of the model's `forward`.",
            advice="Give one entry of `inputs` for each positional parameter, and keywords in "
            "`kwarg_inputs`.",
            pairs=(
                Pair(
                    symptom=Fails("do not match the parameters"),
                    before=compiling(inputs="x, x"),
                    after=compiling(),
                    program=calling_the_compiler(),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"mismatch between the structure of `inputs` and `dynamic_shapes`",
        at_the_call=True,
        remedy=Remedy(
            name="forward_with_star_args",
            problem="Torch-TensorRT cannot match the inputs to the parameters of `forward`, as "
            "happens when it takes `*args`.",
            advice="Export the model yourself with `torch.export.export`, and pass the program to "
            "`torch_tensorrt.dynamo.compile`.",
            pairs=(
                Pair(
                    symptom=Fails(r"takes `\*args`"),
                    before=compiling(),
                    after="program = torch.export.export(model, (x,))\n"
                    "compiled = torch_tensorrt.dynamo.compile(program, [x], min_block_size=1)",
                    program=calling_the_compiler(
                        with_forward("return x[0].relu()").replace("self, x", "self, *x")
                    ),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"Input type <class '(?:list|tuple)'> is not a valid type",
        at_the_call=True,
        remedy=Remedy(
            name="list_as_an_input",
            problem="`torch_tensorrt.compile` cannot trace an argument that is a list of tensors.",
            advice="Export the model yourself with `torch.export.export`, and pass the program to "
            "`torch_tensorrt.dynamo.compile`.",
            pairs=(
                Pair(
                    symptom=Fails("a list of tensors"),
                    before=compiling(),
                    after="program = torch.export.export(model, (x,))\n"
                    "compiled = torch_tensorrt.dynamo.compile(program, [x], min_block_size=1)",
                    program=calling_the_compiler(
                        with_forward("return x[0] * x[1]", "list(torch.randn(2, 4, 8))")
                    ),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"use_explicit_typing was set to True, however found that enabled_precisions",
        at_the_call=True,
        remedy=Remedy(
            name="precisions_with_explicit_typing",
            problem="`enabled_precisions` cannot choose the precision, because the engine takes "
            "its dtypes from the model.",
            advice="Remove `enabled_precisions`, and call `.half()` on the model and its inputs.",
            pairs=(
                Pair(
                    symptom=Fails("cannot choose the precision"),
                    before=compiling("enabled_precisions={torch.half}"),
                    after="model, x = model.half(), x.half()\n" + compiling(),
                    program=calling_the_compiler(),
                    releases=Releases(last=(2, 11)),
                    tolerance=1e-2,
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"within workspace limit|(?i:insuff?icient workspace)",
        at_the_call=True,
        remedy=Remedy(
            name="workspace_too_small",
            problem="TensorRT found no way to run a layer within `workspace_size` bytes.",
            advice="Raise `workspace_size`, or leave it out, which sets no limit.",
            pairs=(
                Pair(
                    symptom=Fails("within `workspace_size`"),
                    before=compiling("workspace_size=1"),
                    after=compiling(),
                    program=calling_the_compiler(_SMALL_CONVOLUTION),
                ),
            ),
        ),
    ),
)
