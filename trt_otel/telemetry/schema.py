"""Every span, event, attribute and metric name. They are a promise: add, never rename.

This module needs only the standard library. The telemetry reference is generated from it.
"""

from dataclasses import dataclass

SCOPE = "trt_otel"
OVERFLOW = "_other"  # Stands for every label value past a cap.

# Spans

COMPILE_SPAN = "torchtrt.compile"
RECOMPILE_LIMIT_SPAN = "torchtrt.recompile_limit"
UNTRACED_SPAN = "torchtrt.untraced"
PROFILE_SPAN = "torchtrt.profile"
SAVE_SPAN = "torchtrt.save"  # With a model's name it stands alone, and without one it is a phase.
SPAN_PREFIX = "torchtrt."  # Then the phase, and for a step a dot and the step's slug.

PHASES = {
    "export": "`torch.export` of the module, when Torch-TensorRT calls it",
    "dynamo": "Dynamo's own tracing under `torch.compile`",
    "decompose": "Decomposition into ATen operators",
    "unlift": "Turning the exported program back into a module",
    "lift_buffers": "Turning buffers that the model updates into engine inputs, from 2.14",
    "lower": "Lowering, with a child `torchtrt.lower.<pass>` for each pass",
    "support": "The count of supported nodes",
    "partition": "One partitioner call",
    "prepare": "Working out an engine's inputs from its subgraph",
    "engine": "One engine. It has no length if the engine was not built",
    "cache": "A look-up in the engine cache, or an insertion",
    "convert": "Building the TensorRT network with the converters",
    "build": "TensorRT's builder, with its own phases nested as `torchtrt.build.<phase>`",
    "cleanup": "Garbage collection after a build",
    "refit": "Putting new weights into one engine",
    "save": "`torch_tensorrt.save`, or writing a cross-compiled program",
}

FALLBACK_EVENT = "torchtrt.fallback"  # A span event, and the event name of a log record.
UNTRACED_EVENT = "torchtrt.untraced"  # Of a log record.
FAILURE_EVENT = "torchtrt.failure"  # Of a log record.
OPERATOR_TIME_EVENT = "torchtrt.profile.operator"  # A span event.

# Attributes, by where they stand: name and meaning.

ATTRIBUTES: dict[str, dict[str, str]] = {}


def _attribute(place: str, name: str, meaning: str) -> str:
    ATTRIBUTES.setdefault(place, {})[name] = meaning
    return name


def _root(name: str, meaning: str) -> str:
    return _attribute("On `torchtrt.compile`", name, meaning)


def _event(name: str, meaning: str) -> str:
    return _attribute("On `torchtrt.fallback` events", name, meaning)


def _child(name: str, meaning: str) -> str:
    return _attribute("On the other spans", name, meaning)


def _site(name: str, meaning: str) -> str:
    return _attribute("On `torchtrt.untraced`", name, meaning)


def _profile(name: str, meaning: str) -> str:
    return _attribute("On `torchtrt.profile` and its events", name, meaning)


def _label(name: str, meaning: str) -> str:
    return _attribute("On metrics only", name, meaning)


# A name that ends in a dot is a prefix.
FALLBACK_NODES_PREFIX = _root(
    "torchtrt.fallback.nodes.",
    "`<reason>.<operator>`: its nodes in PyTorch. Also on `torchtrt.partition`",
)
FALLBACK_REASONS_PREFIX = _root("torchtrt.fallback.reasons.", "`<reason>`: all of its nodes")
FALLBACK_HAS_PREFIX = _root("torchtrt.fallback.has.", "`<reason>`: true, for searching by reason")
MODEL_NAME = _root("torchtrt.model.name", "From `model()`, `TRT_OTEL_MODEL` or the module's class")
MODEL_VERSION = _root("torchtrt.model.version", "From `model()` or `TRT_OTEL_MODEL_VERSION`")
FRONTEND = _root(
    "torchtrt.frontend",
    "`export`, `torch_compile`, `serialized_engine`, `cross_compile`, `mutable`, `refit`, `fx`, "
    "`torchscript`, `save` for a failed save, or `partitioner` for one that was called directly",
)
OUTCOME = _root("torchtrt.outcome", "See the outcomes")
NODE_COUNT = _root("torchtrt.node.count", "The graph's nodes. Also on `torchtrt.partition`")
FALLBACK_COUNT = _root("torchtrt.fallback.count", "Nodes in PyTorch. Also on `torchtrt.partition`")
ENGINE_COUNT = _root("torchtrt.engine.count", "Engines. Also on `torchtrt.partition`")
FALLBACK_OMITTED = _root("torchtrt.fallback.omitted", "Pairs left off by the cap, if any were")
FLOPS_COVERAGE = _root("torchtrt.coverage.flops", "Estimated share of FLOPs in engines, 0 to 1")
ENGINE_FLOPS = _root("torchtrt.engine.flops", "Estimated FLOPs in engines, for the example inputs")
HALF_PRECISION_FLOPS = _root(
    "torchtrt.engine.half_precision_flops", "Those of them that are done in 16 bits or fewer"
)
UNCOUNTED_OPERATORS = _root(
    "torchtrt.coverage.uncounted", "Operators in PyTorch whose FLOPs that estimate cannot count"
)
SECTIONS = _root(
    "torchtrt.sections",
    "The graph in running order: `tensorrt:<nodes>:<engine id>` or `pytorch:<nodes>:<operator>`",
)
SECTIONS_OMITTED = _root("torchtrt.sections.omitted", "Sections left off the end, if any were")
DRY_RUN = _root("torchtrt.dry_run", "No engine was built")
NO_GPU = _root("torchtrt.no_gpu", "No-GPU mode was on")
UNATTRIBUTED = _root("torchtrt.unattributed.duration", "Seconds outside every child span")
PEAK_MEMORY = _root("torchtrt.host.memory.peak", "The process's peak resident bytes so far")
TORCH_VERSION = _root("torchtrt.torch.version", "torch's version")
TORCH_TENSORRT_VERSION = _root("torchtrt.torch_tensorrt.version", "Torch-TensorRT's version")
TENSORRT_VERSION = _root("torchtrt.tensorrt.version", "TensorRT's or TensorRT-RTX's version")
GPU = _root("torchtrt.gpu.name", "The target GPU")
SETTINGS_PREFIX = _root("torchtrt.settings.", "`<name>`: a setting that is not the default")
UNMATCHED_EXCLUSIONS = _root(
    "torchtrt.executed_ops.unmatched",
    "Entries of `torch_executed_ops` that matched nothing: `<entry>` or `<entry> -> <a>, <b>`",
)
IGNORED_SETTINGS = _root("torchtrt.ignored_settings", "Keywords that had no effect")
IGNORED_SETTINGS_REMEDIES = _root(
    "torchtrt.ignored_settings.remedies", "What works instead of each, in the same order"
)
CAVEATS = _root("torchtrt.no_gpu.caveats", "Where no-GPU mode had to guess what a GPU would do")
CALL_ID = _root(
    "torchtrt.dynamo.call_id", "The call of the model that set it off. Also on `torchtrt.untraced`"
)
SITES_WATCHED = _root(
    "torchtrt.dynamo.sites_watched", "Code that Dynamo kept from the compiler was looked for"
)
UNFIT_HOOKS = _root("torchtrt.dynamo.unfit_hooks", "The hooks for Dynamo that did not fit torch")
REUSED_FROM = _root(
    "torchtrt.dynamo.reused_from", "The model for which Dynamo had compiled this graph already"
)
ENDS_IN_A_BREAK = _root("torchtrt.dynamo.ends_in_a_break", "The graph ends at an untraced site")
COMPILE_ID = _root("torchtrt.dynamo.compile_id", "Dynamo's id, as in its logs")
RECOMPILATION = _root("torchtrt.dynamo.recompilation", "The frame was compiled before")
RECOMPILE_REASON = _root(
    "torchtrt.dynamo.recompile_reason", "The guard that failed, without its values"
)
ERROR_TYPE = _root("error.type", "The exception's class. Also on the spans that it ended")
FAILURE_CATEGORY = _root("torchtrt.failure.category", "See the failure categories")
FAILURE_PHASE = _root("torchtrt.failure.phase", "The phase that failed")
FAILURE_CAUSE = _root("torchtrt.failure.cause", "What went wrong, in plain words")
FAILURE_FILE = _root("torchtrt.failure.file.path", "The user's file at fault")
FAILURE_LINE = _root("torchtrt.failure.line.number", "The line in that file")
FAILURE_APPROXIMATE = _root("torchtrt.failure.approximate", "That line is an enclosing frame's")
FAILURE_MODULE_PATH = _root("torchtrt.failure.module.path", "The submodule at fault")
FAILURE_MESSAGE = _root("torchtrt.failure.message", "The exception's message, without your data")
FAILURE_OPERATORS = _root("torchtrt.failure.operators", "The operators at fault, where known")
FAILURE_TENSORRT_MESSAGE = _root("torchtrt.failure.tensorrt_message", "TensorRT's own errors")
FAILURE_REMEDY = _root("torchtrt.failure.remedy", "What to change")
FAILURE_SWALLOWED = _root("torchtrt.failure.swallowed", "`torch.compile` kept the error to itself")

OPERATOR = _event("torchtrt.operator.name", "The name that `torch_executed_ops` takes")
REASON = _event("torchtrt.fallback.reason", "See the reasons")
KIND = _event("torchtrt.fallback.kind", "The reason's kind")
_event(FALLBACK_COUNT, "The nodes of this operator and reason")
DETAIL = _event("torchtrt.fallback.detail", "The validator, the operator in a branch, the parent")
INPUT_DTYPES = _event("torchtrt.input.dtypes", "Of the first node")
INPUT_SHAPES = _event("torchtrt.input.shapes", "Of the first node. Also on `torchtrt.engine`")
MODULE_PATH = _event("torchtrt.module.path", "The submodule that holds the first node")
FILE = _event("code.file.path", "The user's file. On `torchtrt.compile`, the caller or the frame")
LINE = _event("code.line.number", "The line in that file")
APPROXIMATE = _event("torchtrt.location.approximate", "That line is an enclosing frame's")
CALL = _event("torchtrt.operator.call", "The call that the user wrote, such as `torch.stft`")
LOCATIONS = _event("torchtrt.locations", "The first few `file:line`. Also on `torchtrt.engine`")
BOUNDARIES = _event("torchtrt.cost.boundaries", "Estimate: boundaries that fixing it would remove")
SHARED_BOUNDARIES = _event(
    "torchtrt.cost.shared_boundaries", "Estimate: boundaries that other fallbacks cause as well"
)
BOUNDARY_BYTES = _event("torchtrt.cost.bytes", "Estimate: bytes that cross to and from engines")
STRANDED_NODES = _event("torchtrt.cost.stranded_nodes", "Estimate: collateral nodes charged to it")
CAUSED_BY = _event("torchtrt.fallback.caused_by", "For collateral, each `<reason>.<operator>`")
ROOT = _event("torchtrt.fallback.root", "The `<reason>.<operator>` that this refusal follows from")
EXPLANATION = _event("torchtrt.fallback.explanation", "Why, with this node's own values")
CONDITION = _event("torchtrt.fallback.condition", "The condition in the validator's source")
REMEDY = _event("torchtrt.fallback.remedy", "A remedy more specific than the catalogue's")
CPU_ARTIFACT = _event("torchtrt.fallback.cpu_artifact", "It comes from tracing on CPU tensors")

CAUSE = _site("torchtrt.untraced.cause", "A slug of Dynamo's own name for the cause")
FUNCTION = _site("code.function.name", "The function that holds the line")

PROFILE_CALLS = _profile("torchtrt.profile.calls", "The calls that were profiled")
GPU_MS = _profile("torchtrt.profile.gpu_ms", "The GPU's busy time in one call, or an operator's")
GPU_SHARE = _profile("torchtrt.profile.gpu_share", "The share of that time in engines, 0 to 1")
WORK_SHARE = _profile("torchtrt.profile.work_share", "The share of multiply-adds in engines")
ENGINE_CALLS = _profile("torchtrt.profile.engine_calls", "Engine calls in one call of the model")
BOUND_BY = _profile("torchtrt.profile.bound_by", "`gpu` or `host`")
LATENCY_MS = _profile("torchtrt.profile.latency_ms", "The median latency, without the profiler")
LATENCY_SPREAD_MS = _profile("torchtrt.profile.latency_spread_ms", "How much the latency varied")
EAGER_MS = _profile("torchtrt.profile.eager_ms", "The median latency of the eager model")
OUTPUT_DIFFERENCE = _profile(
    "torchtrt.profile.max_output_difference", "The largest difference from the eager outputs"
)
PROFILE_NOTES = _profile("torchtrt.profile.notes", "What could not be known, and why")
TRACED_MS = _profile("torchtrt.profile.traced_ms", "How long a call took under the profiler")
CUDA_GRAPH = _profile("torchtrt.profile.cuda_graph", "The call replays a CUDA graph")
OPERATOR_RUNS = _profile("torchtrt.profile.operator.runs", "How often an operator runs in a call")
CHARGED_TO = _profile("torchtrt.profile.charged_to", "For collateral, the key of its cause")
HOST_MS = _profile("torchtrt.profile.host_ms", "An operator's host time, hand-overs included")
GAIN_MS = _profile("torchtrt.profile.gain_ms", "Estimate: what removing the operator would save")

SAVED_SIZE = _child("torchtrt.save.size", "The bytes that `torch_tensorrt.save` wrote")
STEP = _child("torchtrt.step.name", "The lowering pass or builder phase, as upstream spells it")
STEPS_OMITTED = _child("torchtrt.steps.omitted", "Builder phases left off by the cap")
PARTITIONER = _child("torchtrt.partitioner", "`fast`, `global`, `resource`, `hierarchical`, `fx`")
SUPPORTED_OPERATORS = _child("torchtrt.operators.supported", "FX splitter: `name(input dtypes)`")
UNSUPPORTED_OPERATORS = _child("torchtrt.operators.unsupported", "The same, for those it refused")
ENGINE_ID = _child("torchtrt.engine.id", "The id that `TRT_OTEL_FORCE_FALLBACK` takes")
ENGINE_NAME = _child("torchtrt.engine.name", "The submodule's name")
ENGINE_NODES = _child("torchtrt.engine.node.count", "The engine's nodes")
ENGINE_SIZE = _child("torchtrt.engine.size", "Bytes, serialized")
ENGINE_OPERATORS = _child("torchtrt.engine.operators", "Its first few distinct operators")
ENGINE_DTYPES = _child("torchtrt.engine.dtypes", "The dtypes that it computes in")
ENGINE_FORCED = _child("torchtrt.engine.forced", "It was kept in PyTorch, and is not counted")
CACHE_RESULT = _child("torchtrt.cache.result", "`hit`, `miss` or `off`")
SLOWEST_OPERATORS = _child("torchtrt.convert.slowest.operators", "The slowest converters")
SLOWEST_DURATIONS = _child("torchtrt.convert.slowest.durations", "Their seconds, in that order")

PLACEMENT = _label("torchtrt.placement", "`tensorrt` or `pytorch`")
PHASE = _label("torchtrt.phase", "A phase, or `unattributed`")
TRIAL = _label(
    "torchtrt.trial", "`no_gpu` or `dry_run` on every metric with a model, and absent in production"
)
HOOK = _label("torchtrt.hook", "The hook that failed or did not fit")

VERSIONS = {
    "torch": TORCH_VERSION,
    "torch_tensorrt": TORCH_TENSORRT_VERSION,
    "tensorrt": TENSORRT_VERSION,
}

# Metrics

DURATION_BUCKETS = (
    *(0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 30.0),
    *(60.0, 120.0, 300.0, 600.0, 1200.0, 1800.0, 3600.0, 7200.0, 14400.0),
)


@dataclass(frozen=True)
class Metric:
    name: str
    type: str  # "counter", "histogram" or "gauge"
    unit: str
    description: str
    attributes: tuple[str, ...]

    @property
    def prometheus_name(self) -> str:
        unit = "_seconds" if self.unit == "s" else ""
        return prometheus_label(self.name) + unit + ("_total" if self.type == "counter" else "")


def prometheus_label(attribute: str) -> str:
    return attribute.replace(".", "_")


METRICS: dict[str, Metric] = {}


def _metric(name: str, type: str, unit: str, description: str, *attributes: str) -> Metric:
    attributes += (TRIAL,) if MODEL_NAME in attributes else ()
    METRICS[name] = Metric(name, type, unit, description, attributes)
    return METRICS[name]


COMPILATIONS = _metric(
    "torchtrt.compilations",
    "counter",
    "{compilation}",
    "Finished compilations",
    *(MODEL_NAME, FRONTEND, OUTCOME, ERROR_TYPE),
)
FALLBACK_NODES = _metric(
    "torchtrt.fallback.nodes",
    "counter",
    "{node}",
    "Nodes left in PyTorch",
    *(MODEL_NAME, OPERATOR, REASON, KIND),
)
GRAPH_NODES = _metric(
    "torchtrt.graph.nodes", "counter", "{node}", "Nodes by where they run", MODEL_NAME, PLACEMENT
)
VERSION_NODES = _metric(
    "torchtrt.version.nodes",
    "counter",
    "{node}",
    "Nodes by where they run, and by the version of the model and the compiler",
    *(MODEL_NAME, MODEL_VERSION, TORCH_TENSORRT_VERSION, TENSORRT_VERSION, PLACEMENT),
)
ENGINES = _metric("torchtrt.engines", "counter", "{engine}", "Engines", MODEL_NAME, CACHE_RESULT)
RECOMPILATIONS = _metric(
    "torchtrt.recompilations",
    "counter",
    "{compilation}",
    "Compilations of a frame that Dynamo had compiled before",
    MODEL_NAME,
)
RECOMPILE_LIMIT_HITS = _metric(
    "torchtrt.recompile_limit.hits",
    "counter",
    "{frame}",
    "Frames that reached Dynamo's recompile limit",
    MODEL_NAME,
)
UNTRACED_SITES = _metric(
    "torchtrt.untraced.sites",
    "counter",
    "{site}",
    "Lines at which `torch.compile` left work in PyTorch. A site counts once in a process",
    *(MODEL_NAME, REASON, CAUSE),
)
UNTRACED_CHECKS = _metric(
    "torchtrt.untraced.checks",
    "counter",
    "{check}",
    "Compilations and sites from a process that looks for sites, so that having none is known",
    MODEL_NAME,
)
COMPILE_DURATION = _metric(
    "torchtrt.compile.duration",
    "histogram",
    "s",
    "Time of a compilation",
    *(MODEL_NAME, OUTCOME, DRY_RUN),
)
PHASE_DURATION = _metric(
    "torchtrt.phase.duration",
    "histogram",
    "s",
    "Time that a compilation spent in a phase, over all of its engines",
    *(MODEL_NAME, PHASE),
)
COMPILE_ELAPSED = _metric(
    "torchtrt.compile.elapsed",
    "gauge",
    "s",
    "Time since a running compilation started, by its current phase; 0 once it has moved on",
    *(MODEL_NAME, PHASE),
)
PROFILE_GPU_SHARE = _metric(
    "torchtrt.profile.gpu_share",
    "gauge",
    "{share}",
    "In the latest profile, the share of the GPU's busy time in engines",
    MODEL_NAME,
)
PROFILE_WORK_SHARE = _metric(
    "torchtrt.profile.work_share",
    "gauge",
    "{share}",
    "In the latest profile, the share of the multiply-adds in engines",
    MODEL_NAME,
)
PROFILE_SPEEDUP = _metric(
    "torchtrt.profile.speedup",
    "gauge",
    "{factor}",
    "In the latest profile, the eager model's latency over the compiled one's",
    MODEL_NAME,
)
PROFILE_FALLBACK_GPU_TIME = _metric(
    "torchtrt.profile.fallback.gpu_time",
    "gauge",
    "s",
    "In the latest profile, the GPU's time in one call for an operator in PyTorch",
    *(MODEL_NAME, OPERATOR, REASON),
)
PROFILE_FALLBACK_GAIN = _metric(
    "torchtrt.profile.fallback.gain",
    "gauge",
    "s",
    "In the latest profile, an estimate of what removing that fallback would save a call",
    *(MODEL_NAME, OPERATOR, REASON),
)
INSTRUMENTATION_ERRORS = _metric(
    "torchtrt.instrumentation.errors",
    "counter",
    "{error}",
    "Faults in trt_otel or a callback, and hooks that did not fit",
    HOOK,
)
