"""Counts compilations. Past a cap, a label becomes `_other` and the totals stay exact."""

from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, Counter, Histogram, Meter, Observation

from trt_otel import events
from trt_otel.records import Compilation, Fallback, reasons
from trt_otel.telemetry import limits, schema


class MetricWriter:
    def __init__(self, meter: Meter, caps: limits.Limits) -> None:
        self._models = limits.Quota(caps.models)
        self._versions = limits.Quota(caps.models * 4)
        self._operators = limits.Quota(caps.operators)
        self._fallback_series = limits.Quota(caps.fallback_series)
        self._error_types = limits.Quota(limits.ERROR_TYPES)
        self._elapsed_series: set[tuple[str, str]] = set()
        self._counters: dict[schema.Metric, Counter] = {}
        self._histograms: dict[schema.Metric, Histogram] = {}
        for metric in schema.METRICS.values():
            self._create(meter, metric)

    def write(self, compilation: Compilation, context: Context) -> None:
        model = self._model(compilation.model_name)
        outcome = model | {schema.OUTCOME: compilation.outcome}
        failure = compilation.failure
        error = self._error(failure.error_type) if failure else {}
        self._counters[schema.COMPILATIONS].add(
            1, outcome | {schema.FRONTEND: compilation.frontend} | error, context
        )
        if compilation.dynamo and compilation.dynamo.recompilation:
            self._counters[schema.RECOMPILATIONS].add(1, model, context)
        self._histograms[schema.COMPILE_DURATION].record(
            compilation.seconds, {**outcome, schema.DRY_RUN: compilation.dry_run}, context
        )
        for phase, seconds in compilation.phase_seconds().items():
            self._histograms[schema.PHASE_DURATION].record(
                seconds, model | {schema.PHASE: phase}, context
            )
        if compilation.produced_module and compilation.node_count:
            self._write_placement(compilation, model, context)

    def write_recompile_limit(self, model_name: str) -> None:
        self._counters[schema.RECOMPILE_LIMIT_HITS].add(1, self._model(model_name))

    def write_error(self, hook: str) -> None:
        self._counters[schema.INSTRUMENTATION_ERRORS].add(1, {schema.HOOK: hook})

    def _write_placement(
        self, compilation: Compilation, model: dict[str, str], context: Context
    ) -> None:
        in_pytorch = compilation.fallback_count
        in_tensorrt = (compilation.node_count or 0) - in_pytorch
        versions = self._version_labels(compilation, model)
        for where, nodes in (("tensorrt", in_tensorrt), ("pytorch", in_pytorch)):
            placed = model | {schema.PLACEMENT: where}
            self._counters[schema.GRAPH_NODES].add(nodes, placed, context)
            self._counters[schema.VERSION_NODES].add(nodes, placed | versions, context)
        for engine in compilation.engines:
            labels = model | {schema.CACHE_RESULT: engine.cache_result}
            self._counters[schema.ENGINES].add(1, labels, context)
        for fallback in sorted(compilation.fallbacks, key=lambda fallback: fallback.rank):
            labels = self._fallback_labels(fallback, model[schema.MODEL_NAME])
            self._counters[schema.FALLBACK_NODES].add(fallback.count, labels, context)

    def _model(self, name: str) -> dict[str, str]:
        name = limits.label(name)
        return {schema.MODEL_NAME: name if self._models.admits(name) else schema.OVERFLOW}

    def _error(self, name: str) -> dict[str, str]:
        name = limits.label(name)
        return {schema.ERROR_TYPE: name if self._error_types.admits(name) else schema.OVERFLOW}

    def _version_labels(self, compilation: Compilation, model: dict[str, str]) -> dict[str, str]:
        version = limits.label(compilation.model_version or "")
        if version and not self._versions.admits((model[schema.MODEL_NAME], version)):
            version = schema.OVERFLOW
        labels = {
            schema.MODEL_VERSION: version,
            schema.TORCH_TENSORRT_VERSION: compilation.versions.get("torch_tensorrt", ""),
            schema.TENSORRT_VERSION: compilation.versions.get("tensorrt", ""),
        }
        return {name: value for name, value in labels.items() if value}

    def _fallback_labels(self, fallback: Fallback, model: str) -> dict[str, str]:
        minor = fallback.kind == reasons.COLLATERAL
        operator = limits.label(fallback.operator)
        if not self._operators.admits(operator, minor=minor):
            operator = schema.OVERFLOW
        if not self._fallback_series.admits((model, operator, fallback.reason), minor=minor):
            model = operator = schema.OVERFLOW
        # The reason is never capped: a new one must always be able to raise its alert.
        return {
            schema.MODEL_NAME: model,
            schema.OPERATOR: operator,
            schema.REASON: fallback.reason,
            schema.KIND: fallback.kind,
        }

    def _observe_elapsed(self, _: CallbackOptions) -> list[Observation]:
        # A series that merely stopped would keep its last value, and look like a stuck compile.
        elapsed = dict.fromkeys(tuple(self._elapsed_series), 0.0)
        for progress in events.running():
            series = (self._model(progress.model_name)[schema.MODEL_NAME], progress.phase)
            elapsed[series] = max(elapsed.get(series, 0.0), progress.elapsed_seconds)
        self._elapsed_series.update(elapsed)
        return [
            Observation(seconds, {schema.MODEL_NAME: model, schema.PHASE: phase})
            for (model, phase), seconds in elapsed.items()
        ]

    def _create(self, meter: Meter, metric: schema.Metric) -> None:
        if metric.type == "counter":
            counter = meter.create_counter(metric.name, metric.unit, metric.description)
            self._counters[metric] = counter
        elif metric.type == "histogram":
            self._histograms[metric] = meter.create_histogram(
                metric.name,
                metric.unit,
                metric.description,
                explicit_bucket_boundaries_advisory=schema.DURATION_BUCKETS,
            )
        else:
            meter.create_observable_gauge(
                metric.name, [self._observe_elapsed], metric.unit, metric.description
            )
