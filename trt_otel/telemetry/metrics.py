"""Counts compilations. Past a cap, a label becomes `_other` and the totals stay exact."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, Counter, Histogram, Meter, Observation

from trt_otel.records import Compilation, Event, Fallback, Profile, Progress, UntracedSite, reasons
from trt_otel.settings.variables import Limits
from trt_otel.telemetry import limits, schema

Labels = dict[str, str]
Series = frozenset[tuple[str, str]]


class MetricWriter:
    def __init__(self, meter: Meter, caps: Limits, running: Callable[[], list[Progress]]) -> None:
        self._running = running
        self._models = limits.Quota(caps.models)
        self._versions = limits.Quota(caps.models * 4)
        self._operators = limits.Quota(caps.operators)
        self._fallback_series = limits.Quota(caps.fallback_series)
        self._error_types = limits.Quota(limits.ERROR_TYPES)
        self._causes = limits.Quota(limits.CAUSES)
        self._site_series = limits.Quota(caps.fallback_series)
        self._profile_series = limits.Quota(caps.fallback_series)
        self._elapsed_series: set[Series] = set()
        self._profiled: defaultdict[schema.Metric, dict[Series, float]] = defaultdict(dict)
        self._counters: dict[schema.Metric, Counter] = {}
        self._histograms: dict[schema.Metric, Histogram] = {}
        for metric in schema.METRICS.values():
            self._create(meter, metric)

    def write(self, event: Event, context: Context) -> None:
        if isinstance(event, Compilation):
            self._write_compilation(event, context)
        elif isinstance(event, UntracedSite):
            self._write_site(event, context)
        elif isinstance(event, Profile):
            self._write_profile(event)

    def write_error(self, hook: str) -> None:
        self._counters[schema.INSTRUMENTATION_ERRORS].add(1, {schema.HOOK: hook})

    def _write_compilation(self, compilation: Compilation, context: Context) -> None:
        model = self._model(compilation)
        if compilation.dynamo is None or compilation.dynamo.sites_watched:
            self._counters[schema.UNTRACED_CHECKS].add(1, model, context)
        outcome = model | {schema.OUTCOME: compilation.outcome}
        failure = compilation.failure
        error = self._error(failure.error_type) if failure else {}
        self._counters[schema.COMPILATIONS].add(
            1, outcome | {schema.FRONTEND: compilation.frontend} | error, context
        )
        for hazard in compilation.hazards:
            labels = model | {schema.HAZARD_CAUSE: hazard.cause}
            self._counters[schema.HAZARDS].add(1, labels, context)
        for slow in compilation.slow_causes:
            labels = model | {schema.SLOW_CAUSE: slow.cause}
            self._counters[schema.SLOW_CAUSE_TIME].add(slow.seconds, labels, context)
        if compilation.dynamo and compilation.dynamo.recompilation:
            self._counters[schema.RECOMPILATIONS].add(1, model, context)
        if not (compilation.dynamo and compilation.dynamo.reused_from):
            self._write_times(compilation, model, context)
        if compilation.produced_module and compilation.node_count:
            self._write_placement(compilation, model, context)

    def _write_times(self, compilation: Compilation, model: Labels, context: Context) -> None:
        outcome = model | {schema.OUTCOME: compilation.outcome}
        self._histograms[schema.COMPILE_DURATION].record(
            compilation.seconds, {**outcome, schema.DRY_RUN: compilation.dry_run}, context
        )
        for phase, seconds in compilation.phase_seconds().items():
            self._histograms[schema.PHASE_DURATION].record(
                seconds, model | {schema.PHASE: phase}, context
            )

    def _write_site(self, site: UntracedSite, context: Context) -> None:
        model = self._model(site)
        self._counters[schema.UNTRACED_CHECKS].add(1, model, context)
        if site.reason == "recompile_limit":
            self._counters[schema.RECOMPILE_LIMIT_HITS].add(1, model, context)
        cause = site.cause if self._causes.admits(site.cause) else schema.OVERFLOW
        labels = model | {schema.REASON: site.reason, schema.CAUSE: cause}
        if not self._site_series.admits(frozenset(labels.items())):
            labels |= {schema.MODEL_NAME: schema.OVERFLOW, schema.CAUSE: schema.OVERFLOW}
        self._counters[schema.UNTRACED_SITES].add(1, labels, context)

    def _write_profile(self, profile: Profile) -> None:
        model = self._model(profile)
        own = frozenset(model.items())
        for metric, value in (
            (schema.PROFILE_GPU_SHARE, profile.gpu_share),
            (schema.PROFILE_WORK_SHARE, profile.work_share),
            (schema.PROFILE_SPEEDUP, profile.speedup),
        ):
            if value is not None:
                self._profiled[metric][own] = value
        for metric, field in (
            (schema.PROFILE_FALLBACK_GPU_TIME, "gpu_ms"),
            (schema.PROFILE_FALLBACK_GAIN, "gain_ms"),
        ):
            # A fallback that has gone since the model's last profile costs nothing now.
            values = {key: 0.0 if own <= key else v for key, v in self._profiled[metric].items()}
            for row in profile.pytorch:
                if (milliseconds := getattr(row, field)) is not None:
                    series = self._profile_labels(model, row.operator, row.reason)
                    values[series] = values.get(series, 0.0) + milliseconds / 1000
            self._profiled[metric] = values

    def _profile_labels(self, model: Labels, operator: str, reason: str) -> Series:
        labels = model | {schema.OPERATOR: limits.label(operator)}
        labels |= {schema.REASON: reason or "unknown"}
        if not self._profile_series.admits(frozenset(labels.items())):
            labels[schema.OPERATOR] = schema.OVERFLOW
        return frozenset(labels.items())

    def _write_placement(self, compilation: Compilation, model: Labels, context: Context) -> None:
        in_pytorch = compilation.fallback_count
        in_tensorrt = (compilation.node_count or 0) - in_pytorch
        versions = self._version_labels(compilation, model)
        for where, nodes in (("tensorrt", in_tensorrt), ("pytorch", in_pytorch)):
            placed = model | {schema.PLACEMENT: where}
            self._counters[schema.GRAPH_NODES].add(nodes, placed, context)
            self._counters[schema.VERSION_NODES].add(nodes, placed | versions, context)
        results = [engine.cache_result for engine in compilation.engines]
        for result in dict.fromkeys(results):
            labels = model | {schema.CACHE_RESULT: result}
            self._counters[schema.ENGINES].add(results.count(result), labels, context)
        for fallback in sorted(compilation.fallbacks, key=lambda fallback: fallback.rank):
            labels = model | self._fallback_labels(fallback, model[schema.MODEL_NAME])
            self._counters[schema.FALLBACK_NODES].add(fallback.count, labels, context)

    def _model(self, record: Compilation | UntracedSite | Profile | Progress) -> Labels:
        name = limits.label(record.model_name)
        labels = {schema.MODEL_NAME: name if self._models.admits(name) else schema.OVERFLOW}
        if record.no_gpu or getattr(record, "dry_run", False):
            labels[schema.TRIAL] = "no_gpu" if record.no_gpu else "dry_run"
        return labels

    def _error(self, name: str) -> Labels:
        name = limits.label(name)
        return {schema.ERROR_TYPE: name if self._error_types.admits(name) else schema.OVERFLOW}

    def _version_labels(self, compilation: Compilation, model: Labels) -> Labels:
        version = limits.label(compilation.model_version or "")
        if version and not self._versions.admits((model[schema.MODEL_NAME], version)):
            version = schema.OVERFLOW
        labels = {
            schema.MODEL_VERSION: version,
            schema.TORCH_TENSORRT_VERSION: compilation.versions.get("torch_tensorrt", ""),
            schema.TENSORRT_VERSION: compilation.versions.get("tensorrt", ""),
        }
        return {name: value for name, value in labels.items() if value}

    def _fallback_labels(self, fallback: Fallback, model: str) -> Labels:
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
        for progress in self._running():
            series = frozenset((self._model(progress) | {schema.PHASE: progress.phase}).items())
            elapsed[series] = max(elapsed.get(series, 0.0), progress.elapsed_seconds)
        self._elapsed_series.update(elapsed)
        return [Observation(seconds, dict(series)) for series, seconds in elapsed.items()]

    def _observe_profiles(self, metric: schema.Metric, _: CallbackOptions) -> list[Observation]:
        values = list(self._profiled[metric].items())
        return [Observation(value, dict(series)) for series, value in values]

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
            live = metric is schema.COMPILE_ELAPSED
            observe = self._observe_elapsed if live else partial(self._observe_profiles, metric)
            meter.create_observable_gauge(metric.name, [observe], metric.unit, metric.description)
