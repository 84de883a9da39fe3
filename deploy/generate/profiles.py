"""Recording rules that keep each model's latest profile.

A process repeats its gauges for as long as it lives, so the last one to report is not the last one
to have profiled. A profile is therefore recorded once, when its numbers first arrive.
"""

from deploy.generate import ledger, settings
from deploy.generate.promql import FALLBACK, MODEL, OWNED_MODEL, SILENT, WHOSE, any_of, select
from deploy.generate.rules import Record
from deploy.generate.runs import LEDGER_RUNS, RUN
from trt_otel.telemetry import schema

SPEEDUP = "torchtrt:profile_speedup:latest"
GPU_SHARE = "torchtrt:profile_gpu_share:latest"
WORK_SHARE = "torchtrt:profile_work_share:latest"
FALLBACK_GPU_TIME = "torchtrt:profile_fallback_gpu_seconds:latest"
FALLBACK_GAIN = "torchtrt:profile_fallback_gain_seconds:latest"

_ARRIVED = "torchtrt:profile:arrived"
_MODEL_TIME = "torchtrt:profile:time"
_FALLBACK_TIME = "torchtrt:profile_fallback:time"
# Of profiles that arrive together, such as one from each rank, the worst is kept.
_GAUGES = {
    SPEEDUP: (schema.PROFILE_SPEEDUP, "min", MODEL),
    GPU_SHARE: (schema.PROFILE_GPU_SHARE, "min", MODEL),
    WORK_SHARE: (schema.PROFILE_WORK_SHARE, "min", MODEL),
    FALLBACK_GPU_TIME: (schema.PROFILE_FALLBACK_GPU_TIME, "max", FALLBACK),
    FALLBACK_GAIN: (schema.PROFILE_FALLBACK_GAIN, "max", FALLBACK),
}


def credit() -> Record:
    """Notes the sum of a run's gauges, which changes with each profile."""
    gauges = any_of(*(metric.prometheus_name for metric, _, _ in _GAUGES.values()))
    return ledger.credit("profile", f"round(sum by ({RUN}) ({_last(gauges)}), 1e-9)")


def rules() -> list[Record]:
    """Records the gauges of the runs whose sum has changed, and when that was."""
    now = "torchtrt:profile:credited"
    before = f"last_over_time({now}[{settings.PROCESS_MEMORY}] offset 1ms)"
    latest = []
    for name, (metric, worst, by) in _GAUGES.items():
        values = LEDGER_RUNS.label(f"({_last(metric.prometheus_name)} and on ({RUN}) {_ARRIVED})")
        latest.append(Record(name, f"{worst} by ({by}, {WHOSE}, {SILENT}) (\n  {values}\n)"))
    return [
        Record(_ARRIVED, f"{LEDGER_RUNS.series} and on ({RUN}) ({now} unless {now} == {before})"),
        *latest,
        Record(_MODEL_TIME, f"group by ({OWNED_MODEL}, {SILENT}) ({_ARRIVED}) * time()"),
        Record(_FALLBACK_TIME, f"({FALLBACK_GPU_TIME} or {FALLBACK_GAIN}) * 0 + time()"),
    ]


def still_falling_back(window: str, *matchers: str) -> str:
    """The fallbacks in each model's last profile, and not those that it has lost since another."""
    fallback, model = (
        f"last_over_time({select(name, *matchers)}[{window}])"
        for name in (_FALLBACK_TIME, _MODEL_TIME)
    )
    return f"({fallback} == on ({OWNED_MODEL}, {SILENT}) group_left () {model})"


def _last(series: str) -> str:
    return f"last_over_time({series}[{settings.LATENESS}])"
