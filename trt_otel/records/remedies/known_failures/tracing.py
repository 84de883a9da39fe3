"""Failures while the model is traced into a graph."""

from trt_otel.records.remedies.entry import Fails, Pair, Remedy, in_forward
from trt_otel.records.remedies.known_failures.entry import KnownFailure
from trt_otel.records.remedies.known_failures.programs import calling_the_compiler, compiling

_X = {"x": "torch.randn(2, 8)"}
_WITH_AN_OBJECT = """
    class Output:
        def __init__(self, scores):
            self.scores = scores

    class Model(nn.Module):
        def forward(self, x):
            CHANGE

    x = torch.randn(2, 8)
    compiled = torch_tensorrt.compile(Model().eval(), inputs=[x], min_block_size=1)
    result = getattr(output := compiled(x), "scores", output)
"""
_DECODER = """
    sizes = dict(num_hidden_layers=1, hidden_size=16, intermediate_size=16, vocab_size=32)
    config = transformers.LlamaConfig(**sizes, num_attention_heads=2, attn_implementation="eager")
    model = transformers.LlamaModel(config).eval()
    x = torch.randint(32, (1, 4))
"""
# What export says with `strict=False`, and with `strict=True`.
_UNKNOWN_OUTPUT = (
    r"(?:Found <class '|unrecognized type \w+\()(?P<kind>[\w.<>]*{})"
    r"(?:'> in output, which is not a known type|\) at output)"
)
_QUANTIZED = Remedy(
    name="torch_ao_quantization",
    problem="The model was quantized or prepared with `torch.ao.quantization`, whose modules are "
    "made for PyTorch's CPU kernels and cannot be exported.",
    advice="Compile the model as it was before quantization. For INT8 or FP8 engines, "
    "Torch-TensorRT expects a model that was quantized with NVIDIA's Model Optimizer.",
    aliases=("torch.ao", "quantize_dynamic"),
    pairs=(
        Pair(
            symptom=Fails("torch.ao.quantization"),
            before="model = torch.ao.quantization.quantize_dynamic(model)\n" + compiling(),
            after=compiling(),
            program=calling_the_compiler(),
            tolerance=5e-2,
        ),
    ),
)

FAILURES = (
    KnownFailure(message=r"torch\.classes\.quantized\.\w+PackedParams", remedy=_QUANTIZED),
    KnownFailure(phase="export", files=r"torch/ao/(?:nn/)?quantiz", remedy=_QUANTIZED),
    KnownFailure(
        message=r"Could not extract specialized integer",
        line=r"one_hot\(",
        remedy=Remedy(
            name="one_hot_without_classes",
            problem="`one_hot` reads the number of classes from the values, which tracing lacks.",
            advice="Pass `num_classes`.",
            pairs=(
                Pair(
                    symptom=Fails("number of classes"),
                    before="return F.one_hot(labels)",
                    after="return F.one_hot(labels, num_classes=3)",
                    program=in_forward({"labels": "torch.randperm(3)"}),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"GuardOnDataDependentSymNode|Data-dependent branching|data-dependent expression"
        r"|DataDependentOutputException",
        remedy=Remedy(
            name="value_needed_while_tracing",
            problem="This line needs a tensor's value in Python, for an `if`, a loop or a size, "
            "and tracing knows only shapes.",
            advice="Keep the value in a tensor: choose with `torch.where`, and mask in place of "
            "slicing. Or else move the decision out of the module that you compile.",
            pairs=(
                Pair(
                    symptom=Fails("needs a tensor's value"),
                    before="return x if x.sum() > 0 else -x",
                    after="return torch.where(x.sum() > 0, x, -x)",
                    program=in_forward(_X),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=r"\.numpy\(\) is not supported for tensor subclasses",
        remedy=Remedy(
            name="numpy_in_forward",
            problem="This line hands a tensor to NumPy, which export cannot follow.",
            advice="Use the `torch` function that does the same.",
            pairs=(
                Pair(
                    symptom=Fails("to NumPy"),
                    before="return torch.from_numpy(x.numpy().clip(0, 1))",
                    after="return x.clamp(0, 1)",
                    program=in_forward(_X),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=_UNKNOWN_OUTPUT.format("Cache"),
        detail="Its class is `{kind}`.",
        remedy=Remedy(
            name="cache_in_the_output",
            problem="The model returns a cache object, which export cannot take apart.",
            advice="For a model of transformers, load it with `use_cache=False`, or set "
            "`model.config.use_cache = False`. If the cache is your own, return its tensors.",
            aliases=("transformers", "use_cache", "DynamicCache", "EncoderDecoderCache"),
            pairs=(
                Pair(
                    symptom=Fails("returns a cache object"),
                    before=compiling(),
                    after="model.config.use_cache = False\n" + compiling(),
                    program=calling_the_compiler(_DECODER, "compiled(x).last_hidden_state"),
                ),
            ),
        ),
    ),
    KnownFailure(
        message=_UNKNOWN_OUTPUT.format(""),
        detail="Its class is `{kind}`.",
        remedy=Remedy(
            name="output_of_unknown_type",
            problem="The model returns an object that export cannot take apart.",
            advice="Return tensors, or tuples, lists or dicts of them.",
            pairs=(
                Pair(
                    symptom=Fails("cannot take apart"),
                    before="return Output(x.relu())",
                    after="return x.relu()",
                    program=_WITH_AN_OBJECT,
                ),
            ),
        ),
    ),
    KnownFailure(
        phase="export|dynamo",
        message=r"Input type \(.*\) and \w+ type \(.*\) should be the same"
        r"|must have the same dtype|expected scalar type \w+ but found",
        remedy=Remedy(
            name="input_dtype_differs",
            problem="A layer's input has another dtype than its weights. A "
            "`torch_tensorrt.Input` with no `dtype` is float32.",
            advice="Give the inputs the model's dtype, such as `dtype=torch.half`.",
            pairs=(
                Pair(
                    symptom=Fails("another dtype than its weights"),
                    before=compiling(inputs="torch_tensorrt.Input(x.shape)"),
                    after=compiling(inputs="torch_tensorrt.Input(x.shape, dtype=torch.half)"),
                    program=calling_the_compiler(
                        """
                        model = nn.Conv2d(4, 4, 1).half().eval()
                        x = torch.randn(1, 4, 4, 4).half()
                        """
                    ),
                    tolerance=1e-2,
                ),
            ),
        ),
    ),
)
