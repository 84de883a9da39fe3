"""What to write in place of a setting that the compiler drops."""

from trt_otel.records.remedies.entry import Ignored, Pair, Releases, Remedy
from trt_otel.records.remedies.known_failures.programs import calling_the_compiler, compiling

PRECISION = Remedy(
    name="precision_setting",
    problem="No keyword lowers the precision any more: an engine computes in the model's dtypes.",
    advice="The engine computes in the model's own dtypes. For float16, call `.half()` on the "
    "model and its inputs; for INT8 or FP8, quantize the model first.",
    aliases=("enabled_precisions",),
    pairs=(
        Pair(
            symptom=Ignored("enabled_precisions"),
            before=compiling("enabled_precisions={torch.half}"),
            after="model, x = model.half(), x.half()\n" + compiling(),
            program=calling_the_compiler(),
            releases=Releases(first=(2, 13)),
            tolerance=1e-2,
        ),
    ),
)
DYNAMIC_SHAPES = Remedy(
    name="dynamic_shapes_setting",
    problem="`torch_tensorrt.compile` takes the range of shapes from its inputs alone.",
    advice="Give the range as `torch_tensorrt.Input(min_shape=..., opt_shape=..., max_shape=...)` "
    "in `inputs`.",
    pairs=(
        Pair(
            symptom=Ignored("dynamic_shapes"),
            before=compiling('dynamic_shapes=[{0: torch.export.Dim("batch", max=16)}]'),
            after="batch = torch_tensorrt.Input(min_shape=(1, 8), opt_shape=(2, 8), "
            "max_shape=(16, 8))\n" + compiling(inputs="batch"),
            program=calling_the_compiler(),
        ),
    ),
)
MISSPELT = Remedy(
    name="misspelt_setting",
    problem="Torch-TensorRT drops a keyword that it does not know, and says nothing.",
    advice="Torch-TensorRT has no such setting here.",
    pairs=(
        Pair(
            symptom=Ignored("opt_level"),
            before=compiling("opt_level=2"),
            after=compiling("optimization_level=2"),
            program=calling_the_compiler(),
        ),
    ),
)
ENGINE_CACHE = Remedy(
    name="engine_cache_setting",
    problem="The engine cache is skipped for engines whose weights cannot be replaced.",
    advice="The engine cache works only together with `immutable_weights=False`. Before 2.15 its "
    "key leaves out the operators' arguments, so use a new `engine_cache_dir` for each version of "
    "a model.",
    aliases=("cache_built_engines", "reuse_cached_engines"),
    pairs=(
        Pair(
            symptom=Ignored("reuse_cached_engines"),
            before=compiling("reuse_cached_engines=True, engine_cache_dir=folder.name"),
            after=compiling(
                "reuse_cached_engines=True, engine_cache_dir=folder.name, immutable_weights=False"
            ),
            program=calling_the_compiler(
                """
                model, x = nn.Linear(8, 8).eval(), torch.randn(2, 8)
                folder = tempfile.TemporaryDirectory()
                """
            ),
        ),
    ),
)

REMEDIES = (PRECISION, DYNAMIC_SHAPES, MISSPELT, ENGINE_CACHE)
