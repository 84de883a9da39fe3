"""The names of spans, events and metrics, and of the attributes that are no record's field.

They are a promise: add, and never rename. The telemetry reference is generated from them.
"""

from dataclasses import dataclass
from typing import get_args

from trt_otel.records import (
    Compilation,
    Dynamo,
    Engine,
    Event,
    Failure,
    Fallback,
    Hazard,
    Partition,
    Phase,
    Profile,
    SlowCause,
    UntracedSite,
)
from trt_otel.records.declaring import Attribute
from trt_otel.records.job import Job
from trt_otel.telemetry.codec import name_of

SCOPE = "trt_otel"
OVERFLOW = "_other"  # Stands for every label value past a cap.
# Raise it when a stored span would be misread, and have `storage.migrations` mend the older ones.
FORMAT_VERSION = 4

# Spans

COMPILE_SPAN = Compilation.SPAN
UNTRACED_SPAN = UntracedSite.SPAN
PROFILE_SPAN = Profile.SPAN
RECOMPILE_LIMIT_SPAN = "torchtrt.recompile_limit"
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
    "verify": "Copying the inputs, and comparing the graph that came out with the one that went in",
    "refit": "Putting new weights into one engine",
    "save": "`torch_tensorrt.save`, or writing a cross-compiled program",
}

JOB_PHASES = {
    "import": "An import that took 50 ms or more, with all that it imported in turn",
    "export": "Your own call of `torch.export.export`, once `torch_tensorrt` has been imported",
    "unattributed": "Time in which nothing was seen, such as loading weights or calling the model",
}

FALLBACK_EVENT = name_of(Compilation, "fallbacks")  # It is the event name of a log record too.
HAZARD_EVENT = name_of(Compilation, "hazards")  # So is this.
OPERATOR_TIME_EVENT = name_of(Profile, "pytorch")
UNTRACED_EVENT = "torchtrt.untraced"  # Of a log record.
FAILURE_EVENT = "torchtrt.failure"  # Of a log record.

# Fields that are also labels, or that other code has to find on a span.

MODEL_NAME = name_of(Compilation, "model_name")
MODEL_VERSION = name_of(Compilation, "model_version")
FRONTEND = name_of(Compilation, "frontend")
OUTCOME = name_of(Compilation, "outcome")
NODE_COUNT = name_of(Compilation, "node_count")
DRY_RUN = name_of(Compilation, "dry_run")
NO_GPU = name_of(Compilation, "no_gpu")
GPU = name_of(Compilation, "gpu")
FILE = name_of(Compilation, "file")
LINE = name_of(Compilation, "line")
FALLBACK_OMITTED = name_of(Compilation, "omitted_fallbacks")
TORCH_TENSORRT_VERSION = name_of(Compilation, "versions").format("torch_tensorrt")
TENSORRT_VERSION = name_of(Compilation, "versions").format("tensorrt")
OPERATOR = name_of(Fallback, "operator")
REASON = name_of(Fallback, "reason")
CAUSE = name_of(UntracedSite, "cause")
HAZARD_CAUSE = name_of(Hazard, "cause")
SLOW_CAUSE = name_of(SlowCause, "cause")
ERROR_TYPE = name_of(Failure, "error_type")
RECOMPILATION = name_of(Dynamo, "recompilation")
RECOMPILE_REASON = name_of(Dynamo, "recompile_reason")
CACHE_RESULT = name_of(Engine, "cache_result")

# Attributes that are worked out from a record, by the record. None stands for the metrics.

DERIVED: dict[type | None, list[Attribute]] = {}


def _derived(name: str, description: str, *records: type | None) -> str:
    for record in records:
        DERIVED.setdefault(record, []).append(Attribute(name, description))
    return name


FALLBACK_NODES_PREFIX = _derived(
    "torchtrt.fallback.nodes.", "`<reason>.<operator>`: its nodes in PyTorch", Compilation, Phase
)
FALLBACK_REASONS_PREFIX = _derived(
    "torchtrt.fallback.reasons.", "`<reason>`: all of its nodes", Compilation
)
FALLBACK_HAS_PREFIX = _derived(
    "torchtrt.fallback.has.", "`<reason>`: true, for searching by reason", Compilation, UntracedSite
)
HAZARD_HAS_PREFIX = _derived(
    "torchtrt.hazard.has.", "`<cause>`: true, for searching by a hazard's cause", Compilation
)
SLOW_CAUSE_HAS_PREFIX = _derived(
    "torchtrt.slow_cause.has.", "`<cause>`: true, for searching by a slow cause", Compilation
)
FALLBACK_COUNT = _derived(name_of(Fallback, "count"), "The nodes in PyTorch", Compilation, Phase)
ENGINE_COUNT = _derived(name_of(Partition, "engine_count"), "The engines", Compilation)
SECTIONS_OMITTED = _derived("torchtrt.sections.omitted", "Sections left off the end", Compilation)
UNATTRIBUTED = _derived(
    "torchtrt.unattributed.duration", "Seconds outside every child span", Compilation
)
KIND = _derived("torchtrt.fallback.kind", "The reason's kind", Fallback, UntracedSite)
FORMAT = _derived("torchtrt.format.version", "The version of this layout", *get_args(Event), Job)

PLACEMENT = _derived("torchtrt.placement", "`tensorrt` or `pytorch`", None)
PHASE = _derived("torchtrt.phase", "A phase, or `unattributed`", None)
TRIAL = _derived("torchtrt.trial", "`no_gpu` or `dry_run`. It is absent in production", None)
HOOK = _derived("torchtrt.hook", "The hook that failed or did not fit", None)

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
HAZARDS = _metric(
    "torchtrt.hazards",
    "counter",
    "{hazard}",
    "Lines at which a compilation changed what the model computes",
    *(MODEL_NAME, HAZARD_CAUSE),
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
SLOW_CAUSE_TIME = _metric(
    "torchtrt.slow_cause.time",
    "counter",
    "s",
    "Compile time that a slow cause cost",
    *(MODEL_NAME, SLOW_CAUSE),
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
