"""docs/runbooks.md: an entry for each alert, with the thresholds that the rules really use."""

import textwrap
from collections.abc import Iterable

from deploy.generate.rules import Alert
from trt_otel.advice import catalogue
from trt_otel.records import reasons

INTRODUCTION = """\
# Runbooks

What each alert means and what to do about it. Thresholds are in `deploy/generate/settings.py`;
[the fleet reference](fleet.md#alerts) covers owners, learning and the limits. Only production
raises these alerts: no-GPU runs and dry runs do not.
"""


def render(alerts: Iterable[Alert]) -> str:
    return "\n".join([INTRODUCTION, *map(_entry, alerts), _reasons()])


def _entry(alert: Alert) -> str:
    held = f" It fires once its condition has held for {alert.hold}." if alert.hold else ""
    steps = (
        _wrap(f"{number}. {step}", indent="   ") for number, step in enumerate(alert.steps, start=1)
    )
    labels = f"Its severity is `{alert.severity}`, and its topic is `{alert.topic}`.{held}"
    parts = [f"## {alert.name}", _wrap(alert.meaning), "\n".join(steps), _wrap(labels)]
    return "\n\n".join(parts) + "\n"


def _reasons() -> str:
    kinds: dict[str, list[str]] = {}
    for reason in catalogue.reasons().values():
        kinds.setdefault(reasons.kind_of(reason.name), []).append(
            f"[`{reason.name}`](reasons.md#{reason.name})"
        )
    rows = "".join(f"| {kind} | {', '.join(names)} |\n" for kind, names in kinds.items())
    return (
        f"## Reasons\n\n| Kind | Meaning and remedy |\n|---|---|\n{rows}\n"
        "Any other reason comes from a newer Torch-TensorRT, whose own words are in the event's\n"
        "`torchtrt.fallback.detail`.\n"
    )


def _wrap(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 100, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )
