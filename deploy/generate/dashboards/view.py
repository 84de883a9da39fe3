"""What a dashboard's variables have chosen, and the ways in which that can be empty.

A panel's own query says which it is. Grafana's text for no data cannot, and it also stands for a
Prometheus that is down, so it must never read as health.
"""

from typing import NamedTuple

from deploy.generate import groups, links, promql, settings, usual
from deploy.generate.alerts import PIPELINE_DOWN
from deploy.generate.promql import MODEL, REASON, select, total
from deploy.generate.rules import loaded

RANGE = "$__range"

# Red is broken, and green is known to be good. Nothing else may have either colour.
BROKEN, DOUBTFUL, GOOD, PLAIN, QUIET = "red", "orange", "green", "text", "#8e8e9a"

NOTE = "row_note"
NO_ANSWER = "No answer from Prometheus"
NO_RULES = "Rules not loaded"
RULES_STOPPED = "Rules stopped, or the range ends in the future"
NOT_REPORTING = "Nothing is reporting"
NO_PIPELINE = "Unknown: pipeline down"
HOOK_FAILED = "Unknown: a hook failed"
SILENCE_COLOURS = {NO_RULES: BROKEN} | dict.fromkeys(
    (RULES_STOPPED, NOT_REPORTING, NO_PIPELINE, HOOK_FAILED), DOUBTFUL
)

CHOSEN_JOBS = ", ".join(
    [
        *(f'{label}=~"${name}"' for name, label in links.OWNER_VARIABLES.items()),
        f'{promql.SILENT}=~"$trials"',
    ]
)


def _no_rules_in(window: str) -> str:
    ran = (f"last_over_time({loaded(group.name)}[{window}])" for group in groups.build())
    return f"absent({' and '.join(ran)})"


RULES_MISSING = _no_rules_in(f"{4 * settings.RECORDING_MINUTES}m")
_NEVER_LOADED = f"({RULES_MISSING} and {_no_rules_in(RANGE)})"


class View(NamedTuple):
    """The matchers for a dashboard's variables."""

    model: str
    reason: str = f'{REASON}=~".*"'
    is_one_model: bool = False

    @property
    def chosen(self) -> str:
        return f"{self.model}, {CHOSEN_JOBS}"

    def silent_for(self, window: str) -> str:
        return f"absent(group(last_over_time({select(usual.ACTIVE, self.chosen)}[{window}])))"

    @property
    def silences(self) -> dict[str, str]:
        """The conditions under which no data does not mean that nothing happened, by their text."""
        errors = total("instrumentation_errors", RANGE, CHOSEN_JOBS)
        unknown = total("compilations", RANGE, self.chosen, f'{promql.OUTCOME}="unknown"')
        return {
            NO_RULES: _NEVER_LOADED,
            RULES_STOPPED: RULES_MISSING,
            NO_PIPELINE: f'group(ALERTS{{alertname="{PIPELINE_DOWN}"}})',
            NOT_REPORTING: self.silent_for(RANGE),
            HOOK_FAILED: f"group({errors} or {unknown})",
        }

    def why_empty(self, nothing_happened: str, *doubts: tuple[str, str]) -> str:
        """One series with no value, whose NOTE is the text of the first condition that holds."""
        cases = [*self.silences.items(), *doubts, (nothing_happened, "vector(1)")]
        return promql.first_of(
            *(f"{promql.relabelled(holds, NOTE, text)} * NaN" for text, holds in cases)
        )


MODELS = View(f'{MODEL}=~"$model"')
FLEET = MODELS._replace(reason=f'{REASON}=~"$reason"')
ONE_MODEL = View(f'{MODEL}="$model"', is_one_model=True)
