"""What to do about the common causes for which Dynamo keeps code from the compiler."""

from trt_otel.records.remedies.entry import Pair, Remedy, Untraced, in_forward

_PROGRAM = in_forward(
    {"x": "torch.randn(4, 8)"}, layers="self.layer = nn.Linear(8, 8)", frontend="torch_compile"
)


def _in_forward(cause: str, before: str, after: str) -> tuple[Pair, ...]:
    return (Pair(symptom=Untraced(cause), before=before, after=after, program=_PROGRAM),)


BRANCH = Remedy(
    name="branch_on_data",
    problem="The line branches on a tensor's value, which is not known while Dynamo traces.",
    advice="Compute both sides and choose with `torch.where(condition, a, b)`, or make the "
    "decision outside the compiled model.",
    aliases=("data_dependent_branching", "if", "while"),
    pairs=_in_forward(
        "data_dependent_branching",
        """
        if x.sum() > 0:
            x = self.layer(x)
        return x.tanh()
        """,
        """
        x = torch.where(x.sum() > 0, self.layer(x), x)
        return x.tanh()
        """,
    ),
)
PRINTING = Remedy(
    name="printing",
    problem="The line prints, logs or warns, which cannot be part of a graph.",
    advice="Remove it, or put it under `if not torch.compiler.is_compiling():`.",
    aliases=("print", "logging", "logging_logger_method_not_supported_for_non_export"),
    pairs=_in_forward(
        "graph_break",
        """
        x = self.layer(x)
        print("features", x.shape)
        return x.tanh()
        """,
        """
        x = self.layer(x)
        if not torch.compiler.is_compiling():
            print("features", x.shape)
        return x.tanh()
        """,
    ),
)
ITEM = Remedy(
    name="tensor_to_number",
    problem="The line turns a tensor into a Python number or list, which waits for its value.",
    advice="Keep the value as a tensor: drop `.item()`, `.tolist()`, `int()` or `float()`, and "
    "compute with the tensor itself.",
    aliases=("item", "tolist", "unsupported_tensor_item_call_with_capture_scalar"),
    pairs=_in_forward(
        "graph_break",
        "return self.layer(x) / x.abs().max().item()",
        "return self.layer(x) / x.abs().max()",
    ),
)
SHAPE = Remedy(
    name="shape_from_data",
    problem="The size of the line's result depends on a tensor's values, as it does with "
    "`x[mask]`, `nonzero` and `unique`.",
    advice="Keep the size fixed: mask with `torch.where(mask, x, 0)`, or take a fixed number with "
    "`topk`. Otherwise move the line after the compiled model.",
    aliases=("dynamic_shape_operator",),
    pairs=_in_forward(
        "dynamic_shape_operator",
        "x = self.layer(x)\nreturn x[x > 0].sum()",
        "x = self.layer(x)\nreturn torch.where(x > 0, x, 0).sum()",
    ),
)
RECURRENT = Remedy(
    name="recurrent_layer",
    problem="`torch.compile` does not trace `nn.RNN`, `nn.GRU` or `nn.LSTM`.",
    advice='Compile ahead of time with `torch_tensorrt.compile(model, ir="dynamo", ...)`, which '
    "unrolls the layer for a fixed sequence length. Pass any hidden state in and return it: an "
    "exported model keeps none from call to call.",
    aliases=("attempted_to_wrap_rnn_gru_or_lstm", "rnn", "gru", "lstm"),
    pairs=(
        Pair(
            symptom=Untraced("attempted_to_wrap_rnn_gru_or_lstm"),
            before='compiled = torch.compile(model, backend="tensorrt")',
            after='compiled = torch_tensorrt.compile(model, ir="dynamo", inputs=[x])',
            program="""
            class Model(nn.Module):
                def __init__(self):
                    super().__init__()
                    self.memory = nn.GRU(8, 8)

                def forward(self, x):
                    return self.memory(x)[0].tanh()

            model, x = Model().eval(), torch.randn(2, 4, 8)
            with torch.no_grad():
                CHANGE
                result = compiled(x)
            """,
        ),
    ),
)
IN_A_LOOP = Remedy(
    name="break_in_a_loop",
    problem="Dynamo cannot resume inside a loop, so the whole function runs in PyTorch.",
    advice="If the line must stay, move it out of the loop.",
    aliases=("graph_break_in_loop",),
    pairs=_in_forward(
        "graph_break_in_loop",
        """
        for step in range(2):
            x = self.layer(x).tanh()
            print("step", step)
        return x
        """,
        """
        for step in range(2):
            x = self.layer(x).tanh()
        return x
        """,
    ),
)
IN_A_BLOCK = Remedy(
    name="break_in_a_try",
    problem="Dynamo cannot resume inside this `try` or `with` block, so the rest of the function "
    "runs in PyTorch.",
    advice="If the line must stay, move it out of the block.",
    aliases=("try", "graph_break_under_genericcontextwrappingvariable"),
    pairs=_in_forward(
        "frame_skipped",
        """
        try:
            print("starting")
            return self.layer(x).tanh()
        except ValueError:
            return x
        """,
        """
        try:
            return self.layer(x).tanh()
        except ValueError:
            return x
        """,
    ),
)
CHANGING_SHAPES = Remedy(
    name="changing_shapes",
    problem="Each new input shape compiles the function again, until Dynamo's limit is reached.",
    advice="Leave out `dynamic=False`, and give the range of each size that changes with "
    "`torch._dynamo.mark_dynamic(x, dimension, min=..., max=...)`. Or pad inputs to a few sizes.",
    aliases=("dynamo_recompile_limit_exceeded", "dynamic=False"),
    pairs=(
        Pair(
            symptom=Untraced("recompile_limit"),
            before="""
            compiled = torch.compile(model, backend="tensorrt", dynamic=False, options=options)
            """,
            after="""
            compiled = torch.compile(model, backend="tensorrt", options=options)
            torch._dynamo.mark_dynamic(batches[0], 0, min=2, max=16)
            """,
            program="""
            def model(x):
                return x.sin().tanh()

            options = {"min_block_size": 1}
            batches = [torch.randn(rows, 8) for rows in (2, 3, 4)]
            CHANGE
            with torch.no_grad(), torch._dynamo.config.patch(recompile_limit=2):
                result = [compiled(batch) for batch in batches][-1]
            """,
        ),
    ),
)
DISABLED = Remedy(
    name="disabled_code",
    problem="The line calls something under `torch.compiler.disable`, which runs in PyTorch.",
    advice="Remove `torch.compiler.disable` if it is no longer needed, or put it round less code.",
    aliases=("torch.compiler.disable", "skip_calling_torch_compiler_disable_d_function"),
    pairs=_in_forward(
        "compiler_disabled",
        "return torch.compiler.disable(self.layer)(x).tanh()",
        "return self.layer(x).tanh()",
    ),
)

REMEDIES = (
    *(BRANCH, PRINTING, ITEM, SHAPE, RECURRENT),
    *(IN_A_LOOP, IN_A_BLOCK, CHANGING_SHAPES, DISABLED),
)
