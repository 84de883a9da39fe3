"""What a dashboard's variables have chosen, and the three ways in which that can be empty.

A panel's own query says which it is. Grafana's text for no data cannot, and it also stands for a
Prometheus that is down, so it must never read as health.
"""

from typing import NamedTuple

from deploy.generate import groups, links, promql, settings, usual
from deploy.generate.promql import MODEL, REASON, select
from deploy.generate.rules import loaded

RANGE = "$__range"

# Red is broken, and green is known to be good. Nothing else may have either colour.
BROKEN, DOUBTFUL, GOOD, PLAIN, QUIET = "red", "orange", "green", "text", "#8e8e9a"

NOTE = "row_note"
NO_RULES = "Rules not loaded"
NOT_REPORTING = "Nothing is reporting"
NO_ANSWER = "No answer from Prometheus"
SILENCE_COLOURS = {NO_RULES: BROKEN, NOT_REPORTING: DOUBTFUL}

CHOSEN_JOBS = ", ".join(
    [
        *(f'{label}=~"${name}"' for name, label in links.OWNER_VARIABLES.items()),
        f'{promql.SILENT}=~"$trials"',
    ]
)
RULES_MISSING = "absent({})".format(
    " and ".join(
        f"last_over_time({loaded(group.name)}[{4 * settings.RECORDING_MINUTES}m])"
        for group in groups.build()
    )
)


class View(NamedTuple):
    """The matchers for a dashboard's variables."""

    model: str
    reason: str = f'{REASON}=~".*"'
    is_one_model: bool = False

    @property
    def chosen(self) -> str:
        return f"{self.model}, {CHOSEN_JOBS}"

    @property
    def not_reporting(self) -> str:
        return f"absent(group(last_over_time({select(usual.ACTIVE, self.chosen)}[{RANGE}])))"

    @property
    def silent(self) -> str:
        """Holds if no job has reported lately, whatever the time range."""
        lately = f"{select(usual.ACTIVE, self.chosen)}[{settings.SILENT_AFTER}]"
        return f"absent(group(last_over_time({lately})))"

    def why_empty(self, nothing_happened: str, *doubts: tuple[str, str]) -> str:
        """One series with no value, whose NOTE is the text of the first condition that holds."""
        cases = [
            (NO_RULES, RULES_MISSING),
            (NOT_REPORTING, self.not_reporting),
            *doubts,
            (nothing_happened, "vector(1)"),
        ]
        return promql.first_of(
            *(f"{promql.relabelled(holds, NOTE, text)} * NaN" for text, holds in cases)
        )


MODELS = View(f'{MODEL}=~"$model"')
FLEET = MODELS._replace(reason=f'{REASON}=~"$reason"')
ONE_MODEL = View(f'{MODEL}="$model"', is_one_model=True)
