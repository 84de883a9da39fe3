"""Rules that remember which fallbacks have been seen, and alert on the first sight of another.

They go by presence, because a one-shot job has no rate. Their state lives in Prometheus's own
storage, so it outlasts restarts and the processes that it came from.
"""

from deploy.generate import links, settings
from deploy.generate.ledger import reported
from deploy.generate.promql import FALLBACK, KIND, MODEL, OPERATOR, REASON
from deploy.generate.rules import Alert, Group, Record, label
from trt_otel.records import reasons
from trt_otel.telemetry import schema

ARMED = "torchtrt:novelty:armed"
PRESENT = "torchtrt:fallback:present"
FALLBACK_FIRST_SEEN = "torchtrt:fallback:first_seen"
REASON_FIRST_SEEN = "torchtrt:reason:first_seen"
HOURS_WATCHED = f"(count_over_time(torchtrt:watch:hourly[{settings.LEARNING_WINDOW}]) or vector(0))"


def group() -> Group:
    fallbacks = reported(schema.FALLBACK_NODES.prometheus_name)
    compilations = reported(schema.COMPILATIONS.prometheus_name)
    return Group(
        "novelty",
        [
            Record(PRESENT, f"group by ({FALLBACK}, {KIND}) ({fallbacks} > 0)"),
            _hourly("torchtrt:compile:hourly", f"group({compilations})"),
            # One tick for each hour in which Prometheus ran and knew of an instrumented fleet.
            _hourly(
                "torchtrt:watch:hourly",
                f"group(last_over_time(torchtrt:compile:hourly[{settings.MEMORY}]))",
            ),
            _armed(),
            _first_seen(FALLBACK_FIRST_SEEN, PRESENT),
            _first_seen(REASON_FIRST_SEEN, f"group by ({REASON}) ({PRESENT})"),
            _new_reason(),
            _new_fallback(),
        ],
        settings.RECORDING_MINUTES,
    )


def _hourly(name: str, expr: str) -> Record:
    """One sample an hour keeps a look-back of weeks cheap."""
    return Record(name, f"{expr}\nunless last_over_time({name}[1h])")


def _armed() -> Record:
    """0 while learning, then 1. An early end holds until the hours have been watched anyway."""
    ended = f'push_time_seconds{{job="{settings.END_LEARNING_JOB}"}}'
    return Record(
        ARMED,
        f"group(time() - max_over_time({ended}[1h]) < {settings.LEARNING_HOURS + 2} * 3600)\n"
        f"or {HOURS_WATCHED} >= bool {settings.LEARNING_HOURS}",
    )


def _first_seen(name: str, present: str) -> Record:
    """The time of the first sight, or 0 if that was while learning. Rewritten while present."""
    known = f"last_over_time({name}[{settings.MEMORY}]) and {present}"
    return _hourly(name, f"(\n  ({known})\n  or {present} * time() * scalar({ARMED})\n)")


def _first_hour(alert: str, first_seen: str) -> str:
    fired = f'ALERTS{{alertname="{alert}"}}'
    # Alertmanager drops an alert after four missed evaluations, and would take its return for news.
    # One that fired only briefly may not have been notified, so it is let back.
    lately = f"{fired}[{4 * settings.RECORDING_MINUTES}m]"
    interrupted = f"count_over_time({fired}[2h]) >= 3 unless last_over_time({lately})"
    return (
        f"time() - (last_over_time({first_seen}[2h]) > 0) < 3600\n"
        f"unless ignoring (alertname, alertstate, severity, torchtrt_topic) (\n  {interrupted}\n)"
    )


def _new_reason() -> Alert:
    name = "TorchTRTNewFallbackReason"
    examples = f"topk(3, {PRESENT}{{{REASON}=%q}})"
    return Alert(
        name=name,
        expr=_first_hour(name, REASON_FIRST_SEEN),
        severity="warning",
        topic="fallback",
        summary=f"Nodes fell back to PyTorch for a reason new to the fleet: {label(REASON)}",
        description=(
            f"Up to three of the cases:{{{{ range printf `{examples}` $labels.{REASON} | query }}}}"
            f" {{{{ .Labels.{OPERATOR} }}}} in {{{{ .Labels.{MODEL} }}}};{{{{ end }}}}"
        ),
        dashboard_url=links.from_alert(links.FLEET, reason=REASON),
        meaning=f"No model has fallen back for this reason in the last {settings.MEMORY}.",
        steps=(
            "Open the dashboard. **Newly seen** lists each model and operator.",
            "Click the operator, then open a trace. The `torchtrt.fallback` event on its root "
            "span has the file, the line and the detail.",
            "Look up the reason [below](#reasons) for its remedy.",
            "If many models changed at once, compare compiler versions on the Model dashboard.",
        ),
    )


def _new_fallback() -> Alert:
    name = "TorchTRTNewFallback"
    return Alert(
        name=name,
        expr=_first_hour(name, f'{FALLBACK_FIRST_SEEN}{{{KIND}!="{reasons.COLLATERAL}"}}'),
        severity="info",
        topic="fallback",
        summary=f"{label(OPERATOR)} now falls back in {label(MODEL)}: {label(REASON)}",
        dashboard_url=links.from_alert(links.MODEL, model=MODEL),
        meaning=(
            f"This model, operator and reason were not seen together in the last {settings.MEMORY}."
            " Collateral reasons, which follow from another fallback, do not raise it."
        ),
        steps=(
            "Open the dashboard. **Fallbacks that differ between versions** shows whether the "
            "model or the compiler changed.",
            "Click the operator for traces with the file and the line.",
            "For a model that is itself new, this is its list of fallbacks and may need nothing.",
        ),
    )
