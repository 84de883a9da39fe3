"""Prometheus rules, with what a runbook needs beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from deploy.generate import settings
from deploy.generate.searches import Search

TOPIC = "torchtrt_topic"


@dataclass(frozen=True)
class Record:
    name: str
    expr: str

    def as_rule(self) -> dict[str, object]:
        return {"record": self.name, "expr": self.expr}


@dataclass(frozen=True, kw_only=True)
class Alert:
    name: str
    expr: str
    hold: str = ""
    severity: Literal["info", "warning", "critical"]
    topic: Literal["hazard", "fallback", "compile-time", "telemetry"]  # Alertmanager groups by it.
    summary: str
    description: str = ""
    dashboard_url: str
    problem: str  # Its name in the dashboards' tables.
    is_broken: bool = False  # Then that name is red.
    traces: tuple[Search, ...] = ()
    meaning: str
    steps: tuple[str, ...]

    def as_rule(self) -> dict[str, object]:
        annotations = {
            "summary": self.summary,
            "description": self.description or self.meaning,
            "dashboard_url": self.dashboard_url,
            "runbook_url": f"{settings.DOCS_URL}/runbooks.md#{self.name.lower()}",
        }
        return {
            "alert": self.name,
            "expr": self.expr,
            **({"for": self.hold} if self.hold else {}),
            "labels": {"severity": self.severity, TOPIC: self.topic},
            "annotations": annotations,
        }


@dataclass(frozen=True)
class Group:
    """Rules that run in order, each seeing what those before it wrote."""

    name: str
    rules: Sequence[Record | Alert]
    minutes: int = 1

    def as_group(self) -> dict[str, object]:
        rules = [rule.as_rule() for rule in (*self.rules, Record(loaded(self.name), "vector(1)"))]
        return {"name": f"torchtrt-{self.name}", "interval": f"{self.minutes}m", "rules": rules}


def loaded(group: str) -> str:
    """A series that each group writes, by which a dashboard tells missing rules from silence."""
    return f"torchtrt:{group}:loaded"


def label(name: str) -> str:
    """A label's value in an annotation."""
    return "{{ $labels." + name + " }}"
