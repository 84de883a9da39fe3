"""The alerts on the first sight of a hazard, a fallback or a site, each with its runbook entry."""

from deploy.generate import links, novelty, searches, settings
from deploy.generate.promql import CAUSE, HAZARD_CAUSE, KIND, MODEL, OPERATOR, REASON
from deploy.generate.rules import TOPIC, Alert, label
from trt_otel.records import reasons

NEW_REASON = "TorchTRTNewFallbackReason"
_OPEN_A_SITE = (
    "For a graph break or skipped code, the trace's `torchtrt.untraced` span has the file, the "
    "line and the remedy."
)


def rules() -> list[Alert]:
    """They run in the group of the rules that they read, so that they wait for no other."""
    return [_new_hazard(), _new_reason(), _new_fallback(), _learning_overdue()]


def _first_hour(alert: str, first_seen: str) -> str:
    fired = f'ALERTS{{alertname="{alert}"}}'
    # Alertmanager drops an alert after four missed evaluations, and would take its return for news.
    # One that fired only briefly may not have been notified, so it is let back.
    lately = f"{fired}[{4 * settings.RECORDING_MINUTES}m]"
    interrupted = f"count_over_time({fired}[2h]) >= 3 unless last_over_time({lately})"
    return (
        f"{novelty.in_first_hour(f'last_over_time({first_seen}[2h])')}\n"
        f"unless ignoring (alertname, alertstate, severity, {TOPIC}) (\n  {interrupted}\n)"
    )


def _new_hazard() -> Alert:
    name = "TorchTRTNewHazard"
    return Alert(
        name=name,
        expr=_first_hour(name, novelty.HAZARD_FIRST_SEEN),
        severity="critical",
        topic="hazard",
        summary=f"The compile changed the answer of {label(MODEL)}: {label(HAZARD_CAUSE)}",
        dashboard_url=links.from_owned_alert(links.MODEL, model=MODEL),
        problem="Hazard: answer changed",
        is_broken=True,
        traces=(searches.HAZARDS,),
        meaning=(
            "Torch-TensorRT changed what a line of this model computes, so the compiled model can "
            "give wrong results with no error. The model has not had a hazard of this cause in the "
            f"last {settings.MEMORY}. The alert fires even while the others are still learning."
        ),
        steps=(
            "Hold back this build. If it is already serving, go back to the last good one.",
            "Open the dashboard, click the cause under **Hazards**, and open a trace. The "
            "`torchtrt.hazard` event on its `torchtrt.compile` span has the line, what will be "
            "wrong and when, and the remedy.",
            "Give that to the model's owner. `trt-otel check -- COMMAND` shows the same with no "
            "GPU, and [compares the answers](guides/check-the-answer.md).",
        ),
    )


def _new_reason() -> Alert:
    name = NEW_REASON
    examples = f"topk(3, group by ({novelty.CASE}) ({novelty.PRESENT}{{{REASON}=%q}}))"
    return Alert(
        name=name,
        expr=_first_hour(name, novelty.REASON_FIRST_SEEN),
        severity="warning",
        topic="fallback",
        summary=f"Nodes fell back to PyTorch for a reason new to the fleet: {label(REASON)}",
        description=(
            f"Up to three of the cases:{{{{ range printf `{examples}` $labels.{REASON} | query }}}}"
            f" {{{{ or .Labels.{OPERATOR} .Labels.{CAUSE} `code` }}}}"
            f" in {{{{ .Labels.{MODEL} }}}};{{{{ end }}}}"
        ),
        dashboard_url=links.from_alert(links.FLEET, reason=REASON),
        problem="New fallback reason",
        traces=searches.FALLBACKS,
        meaning=(
            f"No model in production has run work in PyTorch for this reason in the last "
            f"{settings.MEMORY}. The alert is about the whole fleet, so it has no owner."
        ),
        steps=(
            "Open the dashboard. **Firing alerts** lists each model, owner and operator. Once the "
            "alert has resolved, **Newly seen** does.",
            "Open a row's traces. The `torchtrt.fallback` event on the "
            "`torchtrt.compile` span has the file, the line and the detail.",
            _OPEN_A_SITE,
            "Look up the reason [below](#reasons) for its remedy.",
            "If many models changed at once, compare compiler versions on the Model dashboard.",
        ),
    )


def _new_fallback() -> Alert:
    name = "TorchTRTNewFallback"
    cases = f'{novelty.FALLBACK_FIRST_SEEN}{{{KIND}!="{reasons.COLLATERAL}"}}'
    return Alert(
        name=name,
        expr=_first_hour(name, cases),
        severity="info",
        topic="fallback",
        summary=(
            f"{{{{ if $labels.{OPERATOR} }}}}{label(OPERATOR)} now falls back in {label(MODEL)}"
            f"{{{{ else }}}}torch.compile now leaves code of {label(MODEL)} untraced{{{{ end }}}}"
            f": {label(REASON)}{{{{ with $labels.{CAUSE} }}}} ({{{{ . }}}}){{{{ end }}}}"
        ),
        dashboard_url=links.from_owned_alert(links.MODEL, model=MODEL),
        problem="New fallback",
        traces=searches.FALLBACKS,
        meaning=(
            "The model has an operator in PyTorch for a reason, or untraced code with a cause, "
            f"that it has not had in the last {settings.MEMORY}. Collateral reasons, which follow "
            "from another fallback, do not raise it."
        ),
        steps=(
            "Open the dashboard. **Newly seen** has the fallback, with its cost if the model has "
            "been profiled. Click the operator for traces with the file and the line.",
            _OPEN_A_SITE,
            "**Fallbacks that differ between versions** shows whether the model or the compiler "
            "changed.",
            "For a model that is itself new, this is its list of fallbacks and may need nothing.",
        ),
    )


def _learning_overdue() -> Alert:
    name = "TorchTRTLearningOverdue"
    # A retention of a day keeps 25 to 27 hours, so learning may seem to end for an hour at a time.
    learning = f"min_over_time({novelty.ARMED}[3h]) == 0"
    # It may also lose the compilation that began the learning, so the alert keeps itself going.
    begun = f'last_over_time({novelty.WATCHED}[2h]) or ALERTS{{alertname="{name}"}}'
    return Alert(
        name=name,
        expr=f"{learning}\nand on () ({begun})",
        hold=settings.LEARNING_OVERDUE,
        severity="warning",
        topic="telemetry",
        summary=f"The new-fallback alerts are still learning after {settings.LEARNING_OVERDUE}",
        dashboard_url=links.from_alert(links.FLEET),
        problem="Learning is overdue",
        meaning=(
            f"Learning should end {settings.LEARNING_HOURS} hours after the first compilation in "
            "production. Until it does, no new fallback raises an alert."
        ),
        steps=(
            f"Raise Prometheus's retention to {settings.MEMORY} or more. The Prometheus Operator's "
            "default of 24 hours is too short. Check any limit on its size too.",
            "Check that Prometheus keeps its data on a volume, and has not been down for days.",
            "The hours under **New-fallback alerts** on the dashboard should then count down.",
        ),
    )
