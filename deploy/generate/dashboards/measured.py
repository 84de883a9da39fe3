"""Panels of what `trt_otel.profile` measured. They are empty for a model that has no profile."""

from deploy.generate import links, profiles
from deploy.generate.dashboards.panels import FACTOR, RANGE, SECONDS, SHARE, Column, Panel, table
from deploy.generate.dashboards.shared import TO_MODEL
from deploy.generate.promql import FALLBACK, MODEL, OPERATOR, select
from trt_otel.telemetry import schema

_TO_PROFILES = ("Profiles, with each file and line", links.traces({}, schema.PROFILE_SPAN))


def _latest(series: str, *matchers: str) -> str:
    return f"last_over_time({select(series, *matchers)}[{RANGE}])"


def fallbacks(chosen: str, *matchers: str) -> Panel:
    """Ranks what runs in PyTorch by its measured time."""
    by = f"{FALLBACK}, job"
    current = profiles.still_falling_back(RANGE, chosen)
    gpu_time, gain = (
        f"max by ({by}) ({_latest(series, chosen, *matchers)} > 0 and {current})"
        for series in (profiles.FALLBACK_GPU_TIME, profiles.FALLBACK_GAIN)
    )
    return table(
        "Fallbacks by measured time",
        "The 100 costliest by each column, from each model's latest profile in the time range. "
        "The GPU time is measured. The gain of removing the fallback is an estimate.",
        by,
        Column("GPU time a call", f"topk(100, {gpu_time})", SECONDS),
        Column("Estimated gain a call", f"topk(100, {gain})", SECONDS),
        links=TO_MODEL | {OPERATOR: _TO_PROFILES},
    )


def models(chosen: str) -> Panel:
    """Each model's speed-up, and its share in engines."""
    by = f"{MODEL}, job"

    def column(heading: str, series: str, unit: str) -> Column:
        return Column(heading, f"min by ({by}) ({_latest(series, chosen)})", unit)

    return table(
        "Profiles",
        "Each model's latest figures in the time range. Both shares are of the whole model. A "
        "speed-up under 1 means that the eager model is faster.",
        by,
        column("Speed-up", profiles.SPEEDUP, FACTOR),
        column("GPU time in engines", profiles.GPU_SHARE, SHARE),
        column("Multiply-adds in engines", profiles.WORK_SHARE, SHARE),
        links={MODEL: _TO_PROFILES},
        descending=False,
    )
