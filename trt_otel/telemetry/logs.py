"""Writes each hazard, fallback, untraced site and failure as one log record in its trace."""

import importlib
import inspect
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from opentelemetry import trace
from opentelemetry.context import Context

from trt_otel import __version__
from trt_otel.records import Compilation, Event, Fallback, UntracedSite, reasons
from trt_otel.runtime.text import printable
from trt_otel.telemetry import limits, schema, trees
from trt_otel.telemetry.codec import Attributes

# The record's own field for the name is younger than OpenTelemetry 1.30, and some backends drop it.
EVENT_NAME = "event.name"
_SHARED = (schema.MODEL_NAME, schema.MODEL_VERSION, schema.NO_GPU, schema.DRY_RUN)


class _Entry(NamedTuple):
    name: str
    severity: str
    body: str
    attributes: Attributes


@cache
def module(name: str) -> Any:
    """Imports `name`, whose `{}` was an underscore until logs became stable in 1.46."""
    stable = name.format("")
    try:
        return importlib.import_module(stable)
    except ModuleNotFoundError as error:
        if not stable.startswith(error.name or stable):
            raise
        return importlib.import_module(name.format("_"))


class LogWriter:
    """`provider` gives the logger provider as of now, or None."""

    def __init__(self, provider: Callable[[], Any]) -> None:
        self._provider = provider
        self._severities = module("opentelemetry.{}logs").SeverityNumber

    def write(self, event: Event, context: Context) -> None:
        """`context` holds the event's span."""
        provider = self._provider()
        if provider is None or not isinstance(event, Compilation | UntracedSite):
            return
        logger = provider.get_logger(schema.SCOPE, __version__)
        own = trees.described(event)
        shared = {name: own[name] for name in _SHARED if name in own}
        for entry in _entries(event):
            fields = {
                "timestamp": event.end_ns if isinstance(event, Compilation) else event.time_ns,
                "severity_text": entry.severity,
                "severity_number": self._severities[entry.severity],
                "body": limits.text(printable(f"{event.model_name}: {entry.body}")),
                "attributes": entry.attributes | shared | {EVENT_NAME: entry.name},
                "event_name": entry.name,
                "context": context,
            }
            _emit(logger, fields)


def _entries(event: Compilation | UntracedSite) -> Iterator[_Entry]:
    if isinstance(event, UntracedSite):
        body = f"torch.compile leaves work in PyTorch{_place(event)} ({event.key})"
        values = trees.described(event)
        yield _Entry(schema.UNTRACED_EVENT, _severity(event), body, values)
        return
    for hazard in event.hazards:
        body = f"the compile changed the answer{_place(hazard)} ({hazard.cause})"
        yield _Entry(schema.HAZARD_EVENT, "WARN", body, trees.described(hazard))
    if failure := event.failure:
        message = failure.cause or failure.message.strip().partition("\n")[0]
        body = f"the compile failed{_place(failure)} ({failure.category}): {message}"
        values = trees.described(failure) | {schema.FRONTEND: event.frontend}
        yield _Entry(schema.FAILURE_EVENT, "ERROR", body, values)
    for fallback in event.fallbacks:
        nodes = f"{fallback.operator} x{fallback.count}"
        body = f"{nodes} runs in PyTorch{_place(fallback)} ({fallback.reason})"
        values = trees.described(fallback)
        yield _Entry(schema.FALLBACK_EVENT, _severity(fallback), body, values)


def _severity(record: Fallback | UntracedSite) -> str:
    return "INFO" if record.kind in (reasons.REQUESTED, reasons.COLLATERAL) else "WARN"


def _place(record: Any) -> str:
    return f" {'near' if record.approximate else 'at'} {record.location}" if record.file else ""


def _emit(logger: Any, fields: dict[str, Any]) -> None:
    if "body" in _parameters(type(logger).emit):
        logger.emit(**fields)
        return
    # Older releases take only the SDK's own record, whose arguments changed along the way.
    record = module("opentelemetry.sdk.{}logs").LogRecord
    accepted = _parameters(record.__init__)
    if "context" not in accepted:
        span = trace.get_current_span(fields["context"]).get_span_context()
        fields |= {name: getattr(span, name) for name in ("trace_id", "span_id", "trace_flags")}
    fields["resource"] = getattr(logger, "resource", None)
    logger.emit(record(**{name: value for name, value in fields.items() if name in accepted}))


@cache
def _parameters(function: Callable[..., object]) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)
