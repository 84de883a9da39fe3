"""Label names, and the expressions that rules and dashboards share."""

import json
import re
from collections.abc import Iterable

from deploy.generate import settings
from trt_otel.telemetry import schema
from trt_otel.telemetry.schema import prometheus_label

MODEL = prometheus_label(schema.MODEL_NAME)
OPERATOR = prometheus_label(schema.OPERATOR)
REASON = prometheus_label(schema.REASON)
KIND = prometheus_label(schema.KIND)
OUTCOME = prometheus_label(schema.OUTCOME)
ERROR_TYPE = prometheus_label(schema.ERROR_TYPE)
DRY_RUN = prometheus_label(schema.DRY_RUN)
PLACEMENT = prometheus_label(schema.PLACEMENT)
CACHE_RESULT = prometheus_label(schema.CACHE_RESULT)
PHASE = prometheus_label(schema.PHASE)
HOOK = prometheus_label(schema.HOOK)
MODEL_VERSION = prometheus_label(schema.MODEL_VERSION)
TORCH_TENSORRT_VERSION = prometheus_label(schema.TORCH_TENSORRT_VERSION)
TENSORRT_VERSION = prometheus_label(schema.TENSORRT_VERSION)
CAUSE = prometheus_label(schema.CAUSE)
HAZARD_CAUSE = prometheus_label(schema.HAZARD_CAUSE)
SLOW_CAUSE = prometheus_label(schema.SLOW_CAUSE)
FRONTEND = prometheus_label(schema.FRONTEND)
# On recorded series: why a run raises no alert (no_gpu, dry_run or environment). Else absent.
SILENT = "torchtrt_silent"
OWNERS = tuple(dict.fromkeys(re.sub(r"\W", "_", name) for name in settings.OWNER_ATTRIBUTES))

WHOSE = ", ".join(("job", *OWNERS))
OWNED_MODEL = f"{MODEL}, {WHOSE}"  # Two teams may well both have a model named ResNet.
SITE = f"{MODEL}, {REASON}, {CAUSE}"
HAZARD = f"{MODEL}, {HAZARD_CAUSE}"
FALLBACK = f"{MODEL}, {OPERATOR}, {REASON}"
VERSIONS = f"{MODEL_VERSION}, {TORCH_TENSORRT_VERSION}, {TENSORRT_VERSION}"
SUCCEEDED = f'{OUTCOME}!="failed"'
PRODUCTION = f'{SILENT}=""'


def select(series: str, *matchers: str) -> str:
    return series + ("{" + ", ".join(matchers) + "}" if matchers else "")


def any_of(*names: str, matchers: Iterable[str] = ()) -> str:
    """Selects the series of several metrics."""
    return select("", f'__name__=~"{"|".join(names)}"', *matchers)


def first_of(*exprs: str) -> str:
    """The first of them that has any series."""
    return " or on () ".join(f"({expr})" for expr in exprs)


def relabelled(expr: str, label: str, value: str, source: str = "", pattern: str = "") -> str:
    """Sets the label where `source` matches the pattern, or else everywhere."""
    return f"label_replace({expr}, {', '.join(map(json.dumps, (label, value, source, pattern)))})"


def joined(expr: str, label: str, separator: str, sources: Iterable[str]) -> str:
    return f"label_join({expr}, {', '.join(map(json.dumps, (label, separator, *sources)))})"


def reported(series: str) -> str:
    """The highest value of each series that may still have something to count."""
    return f"max_over_time({series}[{settings.LATENESS}])"


def total(ledger: str, window: str, *matchers: str, by: str = "", offset: str = "") -> str:
    """What the ledger counted in the window. Exact, where increase() misses a first sample."""
    samples = f"{select(f'torchtrt:{ledger}:added', *matchers)}[{window}]"
    samples += f" offset {offset}" if offset else ""
    return f"sum{f' by ({by}) ' if by else ''}(sum_over_time({samples}))"


def share(part: str, whole: str) -> str:
    """A ratio that is 0, not missing, when the ledger holds nothing for the part."""
    return f"(({part} or 0 * {whole}) / {whole})"


def coverage(
    window: str, *matchers: str, by: str = "", offset: str = "", ledger: str = "graph_nodes"
) -> str:
    in_tensorrt = total(ledger, window, *matchers, f'{PLACEMENT}="tensorrt"', by=by, offset=offset)
    return share(in_tensorrt, total(ledger, window, *matchers, by=by, offset=offset))


def mean_seconds(window: str, *matchers: str, by: str = "", offset: str = "") -> str:
    seconds, count = (
        total(ledger, window, *matchers, SUCCEEDED, by=by, offset=offset)
        for ledger in ("compile_seconds", "timed_compilations")
    )
    return f"({seconds} / {count})"


def last_elapsed(*matchers: str, ago: str = "") -> str:
    """What each compilation last reported. It is 0 once that has ended, or left the phase."""
    elapsed = select(schema.COMPILE_ELAPSED.prometheus_name, *matchers)
    return f"last_over_time({elapsed}[{settings.RECENT}]{f' offset {ago}' if ago else ''})"


def vanished(*matchers: str) -> str:
    """The seconds at which a compilation's clock stopped, for RECENT from then.

    A Pushgateway repeats the last value, and on the other routes the series ends.
    """
    last = last_elapsed(*matchers)
    return (
        f"(({last} > 0) == {last_elapsed(*matchers, ago=settings.VANISHED_AFTER)}\n"
        f"  unless {last} == {last_elapsed(*matchers, ago=settings.RECENT)})"
    )


def running(*matchers: str) -> str:
    """Seconds that each running compilation has taken so far.

    A killed job leaves its last value behind, so a clock that has stopped does not count.
    """
    elapsed = select(schema.COMPILE_ELAPSED.prometheus_name, *matchers)
    return f"({elapsed} > 0 unless {elapsed} == {elapsed} offset 3m)"
