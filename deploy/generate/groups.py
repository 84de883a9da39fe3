"""The three rule groups, and the order of the rules in each."""

from deploy.generate import alerts, ledger, novelty, novelty_alerts, profiles, settings, usual
from deploy.generate.promql import any_of, last_elapsed
from deploy.generate.rules import Alert, Group
from deploy.generate.runs import LEDGER_RUNS


def build() -> list[Group]:
    """Every rule that is shipped."""
    credits = [*ledger.counter_credits(), profiles.credit()]
    credited = any_of(*(rule.name for rule in credits))
    counting = [
        *credits,
        *ledger.duration_credits(),
        *LEDGER_RUNS.rules(credited, f"{last_elapsed()} > 0"),
        *ledger.totals(),
        *profiles.rules(),
        *usual.rules(),
    ]
    return [
        Group("ledger", counting, settings.RECORDING_MINUTES),
        Group("novelty", [*novelty.rules(), *novelty_alerts.rules()], settings.RECORDING_MINUTES),
        Group("alerts", alerts.rules()),
    ]


def all_alerts() -> list[Alert]:
    return [rule for group in build() for rule in group.rules if isinstance(rule, Alert)]
