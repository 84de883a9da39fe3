"""Rules that say whose each run is, and whether it is production.

A run is what one process does with one model. Its owners come from `target_info`, which has the
process's resource attributes on every route.
"""

import json
import re
from dataclasses import dataclass

from deploy.generate import settings
from deploy.generate.promql import (
    DRY_RUN,
    MODEL,
    OWNERS,
    PRODUCTION,
    SILENT,
    relabelled,
    reported,
    select,
)
from deploy.generate.rules import Record
from trt_otel.telemetry import schema
from trt_otel.telemetry.schema import prometheus_label

# A resource attribute. With "true", a job's no-GPU runs and dry runs alert as production does.
TREAT_AS_PRODUCTION = "torchtrt.treat_as_production"

TRIAL = prometheus_label(schema.TRIAL)
RUN = f"job, instance, {MODEL}, {TRIAL}"

_ENVIRONMENT = "deployment_environment_name"
_NO_GPU = prometheus_label(schema.NO_GPU)
_AS_PRODUCTION = prometheus_label(TREAT_AS_PRODUCTION)


@dataclass(frozen=True)
class Runs:
    """A series for each run that one rule group is working on, with its owners and SILENT.

    Each group needs its own. Groups run at different times, and a run that arrived after the table
    was made would have no owner.
    """

    name: str

    @property
    def series(self) -> str:
        """The table's name."""
        return f"torchtrt:{self.name}:info"

    @property
    def production(self) -> str:
        """The runs that may raise alerts."""
        return select(self.series, PRODUCTION)

    def rules(self, *sources: str) -> list[Record]:
        """Makes the table of the runs in `sources`."""
        seen, described = (f"torchtrt:{self.name}:{step}" for step in ("seen", "described"))
        # A process's target_info arrives with its metrics, so it is looked up after they are.
        return [
            Record(seen, "\nor ".join(f"group by ({RUN}) ({source})" for source in sources)),
            Record(described, _with_resource(seen)),
            Record(self.series, _classified(described)),
        ]

    def label(self, values: str) -> str:
        """Gives per-process values their owners and SILENT."""
        return _join(values, self.series)

    def label_production(self, values: str) -> str:
        """The same, and drops those that must raise no alert."""
        return _join(values, self.production)


LEDGER_RUNS = Runs("ledger_run")
NOVELTY_RUNS = Runs("novelty_run")


def _join(values: str, runs: str) -> str:
    # For five minutes after the settings change, a run has two series, which would fail the join.
    labels = ", ".join((*OWNERS, SILENT))
    return f"{values}\n  * on ({RUN}) group_left ({labels}) topk by ({RUN}) (1, {runs})"


def _with_resource(runs: str) -> str:
    labels = ", ".join(dict.fromkeys((*OWNERS, _ENVIRONMENT, _NO_GPU, _AS_PRODUCTION)))
    # A process that reports by two routes has two target_info series, and some have none.
    resource = f"topk by (job, instance) (1, last_over_time(target_info[{settings.LATENESS}]))"
    return f"{runs}\n* on (job, instance) group_left ({labels}) {resource}\nor on ({RUN}) {runs}"


def _classified(runs: str) -> str:
    """The first case that fits a run decides."""

    def silent(why: str, which: str) -> str:
        return relabelled(which, SILENT, why, TRIAL, "(.*)")

    environments = "|".join(map(re.escape, settings.SILENT_ENVIRONMENTS))
    in_environment = select(runs, f"{_ENVIRONMENT}=~{json.dumps(environments, ensure_ascii=False)}")
    cases = [
        *([silent("environment", in_environment)] if environments else []),
        select(runs, f'{_AS_PRODUCTION}=~"(?i)true|1"'),
        silent("$1", select(runs, f'{TRIAL}!=""')),
        # A metric with no model has no TRIAL label, so it goes by its process.
        silent("no_gpu", select(runs, f'{_NO_GPU}="true"')),
        silent("dry_run", _in_a_dry_process(select(runs, f'{MODEL}=""'))),
        runs,
    ]
    first = f"\n  or on ({RUN}) ".join(cases)
    return f"group by ({', '.join((RUN, *OWNERS, SILENT))}) (\n  {first}\n)"


def _in_a_dry_process(runs: str) -> str:
    """Those whose process has made dry runs and no real build."""
    count = f"{schema.COMPILE_DURATION.prometheus_name}_count"
    dry, real = (reported(select(count, f'{DRY_RUN}="{value}"')) for value in ("true", "false"))
    return f"{runs} and on (job, instance) {dry} unless on (job, instance) {real}"
