"""Panels of what `trt_otel.profile` measured."""

from deploy.generate import profiles, searches, settings
from deploy.generate.dashboards import tables
from deploy.generate.dashboards.panels import FACTOR, SECONDS, SHARE, Panel, colours_from, stat
from deploy.generate.dashboards.tables import JOB_AND_OWNER, Figure, table
from deploy.generate.dashboards.view import DOUBTFUL, PLAIN, RANGE, View
from deploy.generate.promql import FALLBACK, MODEL, select


def _latest(series: str, *matchers: str) -> str:
    return f"last_over_time({select(series, *matchers)}[{RANGE}])"


def speedup(view: View) -> Panel:
    return stat(
        "Speed-up",
        "Over the eager model, in the latest profile that measured it. Under 1, the eager model "
        "is faster. Of several services, this is the lowest.",
        view,
        f"min({_latest(profiles.SPEEDUP, view.chosen)})",
        FACTOR,
        otherwise="Not measured",
    ).thresholds(colours_from({settings.MIN_SPEEDUP: PLAIN}, below=DOUBTFUL))


def fallbacks(view: View) -> Panel:
    """Ranks what runs in PyTorch by its measured time."""
    current = profiles.still_falling_back(RANGE, view.chosen)
    by = f"{FALLBACK}, {JOB_AND_OWNER}"
    gpu_time, gain = (
        f"max by ({by}) ({_latest(series, view.chosen, view.reason)} > 0 and {current})"
        for series in (profiles.FALLBACK_GPU_TIME, profiles.FALLBACK_GAIN)
    )
    return table(
        "Fallbacks by measured time",
        "The 100 costliest for one call, from each model's latest profile in the time range. The "
        "GPU time is measured, and the gain of removing the fallback is an estimate. Click an "
        "operator for the profiles, which have each file and line.",
        view,
        [*tables.whose(view), tables.OPERATOR.to_traces(), tables.REASON],
        Figure("GPU time", f"topk(100, {gpu_time})", SECONDS),
        Figure("Estimated gain", f"topk(100, {gain})", SECONDS),
        traces=[searches.PROFILES],
        otherwise="No profile has timed a fallback",
    )


def models(view: View) -> Panel:
    """Each model's speed-up, and its share in engines."""

    def figure(heading: str, series: str, unit: str) -> Figure:
        return Figure(
            heading, f"min by ({MODEL}, {JOB_AND_OWNER}) ({_latest(series, view.chosen)})", unit
        )

    return table(
        "Profiles",
        "Each model's latest figures in the time range. Both shares are of the whole model, but "
        "multiply-adds leave out work that cannot be counted, such as an FFT. A "
        "speed-up under 1 means that the eager model is faster. A dash was not measured.",
        view,
        [*(each._replace(width=None) for each in tables.whose(view)), tables.TRACES],
        figure("Speed-up", profiles.SPEEDUP, FACTOR),
        figure("GPU time in engines", profiles.GPU_SHARE, SHARE),
        figure("Multiply-adds in engines", profiles.WORK_SHARE, SHARE),
        traces=[searches.PROFILES],
        order="ascending",
        otherwise="No model was profiled",
    )
