"""Rules that remember which fallbacks, sites and hazards production has had, and since when.

They go by presence, because a one-shot job has no rate. Their state lives in Prometheus's own
storage, so it outlasts restarts and the processes that it came from.
"""

from deploy.generate import settings
from deploy.generate.promql import (
    CAUSE,
    FALLBACK,
    HAZARD,
    KIND,
    OWNED_MODEL,
    OWNERS,
    REASON,
    WHOSE,
    relabelled,
    reported,
    select,
)
from deploy.generate.rules import Record
from deploy.generate.runs import NOVELTY_RUNS
from deploy.generate.settings import LEARNING_HOURS, MEMORY
from trt_otel.records import reasons
from trt_otel.telemetry import schema

ARMED = "torchtrt:novelty:armed"
LEARNING = f"absent({ARMED} == 1)"
PRESENT = "torchtrt:fallback:present"
FALLBACK_FIRST_SEEN = "torchtrt:fallback:first_seen"
REASON_FIRST_SEEN = "torchtrt:reason:first_seen"
HAZARD_FIRST_SEEN = "torchtrt:hazard:first_seen"
NEWS = "torchtrt:fallback:news"  # The few that were news, so that a dashboard need not read all.
WATCHED = "torchtrt:watch:hourly"
HOURS_WATCHED = f"(count_over_time({WATCHED}[{settings.LEARNING_WINDOW}]) or vector(0))"
CASE = f"{FALLBACK}, {CAUSE}"  # A fallback has no cause, and a site has no operator.

_COMPILED = "torchtrt:compile:hourly"
_MODEL_FIRST_SEEN = "torchtrt:model:first_seen"
_REMEMBERED = "torchtrt:fallback:remembered"

_FALLBACKS = reported(schema.FALLBACK_NODES.prometheus_name)
_SITES = reported(schema.UNTRACED_SITES.prometheus_name)
_HAZARDS = reported(schema.HAZARDS.prometheus_name)
_COMPILATIONS = reported(schema.COMPILATIONS.prometheus_name)


def rules() -> list[Record]:
    """In the order in which they must run."""
    models = f"group by ({OWNED_MODEL}) ({NOVELTY_RUNS.production})"
    hazards = NOVELTY_RUNS.label_production(f"({_HAZARDS} > 0)")
    return [
        *NOVELTY_RUNS.rules(_COMPILATIONS, _FALLBACKS, _SITES, _HAZARDS),
        _present(),
        _hourly(_COMPILED, f"group({NOVELTY_RUNS.production})"),
        # One tick for each hour in which Prometheus ran and knew of an instrumented fleet.
        _hourly(WATCHED, _ever(_COMPILED)),
        _armed(),
        _kept(_MODEL_FIRST_SEEN, f"{models} * time()"),
        *_fallback_first_seen(),
        Record(NEWS, f"{FALLBACK_FIRST_SEEN} and {in_first_hour(FALLBACK_FIRST_SEEN)}"),
        _reason_first_seen(),
        # A wrong answer is never taken as known, so this one does not wait for the learning.
        _kept(HAZARD_FIRST_SEEN, f"group by ({HAZARD}, {WHOSE}) ({hazards}) * time()"),
    ]


def in_first_hour(first_seen: str) -> str:
    """Those that are news: first seen in the last hour, and not while learning."""
    return f"time() - ({first_seen} > 0) < 3600"


def _ever(name: str) -> str:
    return f"group(last_over_time({name}[{MEMORY}]))"


def _hourly(name: str, expr: str) -> Record:
    """One sample an hour keeps a look-back of weeks cheap."""
    return Record(name, f"{expr}\nunless last_over_time({name}[1h])")


def _kept(name: str, value: str) -> Record:
    """The first value that each series had, rewritten for as long as it has one."""
    return _hourly(name, f"(\n  last_over_time({name}[{MEMORY}]) and {value}\n  or {value}\n)")


def _present() -> Record:
    sites = f"({_SITES} > 0)"
    for reason in reasons.SITE_REASONS:
        kind = reasons.kind_of(reason)
        sites = relabelled(sites, KIND, kind, REASON, reason)
    cases = NOVELTY_RUNS.label_production(f"({_FALLBACKS} > 0\n  or {sites})")
    return Record(PRESENT, f"group by ({CASE}, {KIND}, {WHOSE}) (\n  {cases}\n)")


def _armed() -> Record:
    """0 while learning, then 1. An early end holds until the hours have been watched anyway."""
    ended = f'max_over_time(push_time_seconds{{job="{settings.END_LEARNING_JOB}"}}[1h])'
    return Record(
        ARMED,
        f"group(time() - {ended} < {LEARNING_HOURS + 2} * 3600)\n"
        f"or {HOURS_WATCHED} >= bool {LEARNING_HOURS}",
    )


def _fallback_first_seen() -> list[Record]:
    """The time at which an owner first had a case, or 0 if that was no news."""
    due = f"({PRESENT} unless last_over_time({FALLBACK_FIRST_SEEN}[1h]))"
    remembered = f"last_over_time({FALLBACK_FIRST_SEEN}[{MEMORY}])\nand on ({CASE}) {due}"

    def known(*matchers: str) -> str:
        cases = select(_REMEMBERED, *matchers)
        return f"{PRESENT} and on ({CASE}) ({cases} unless {in_first_hour(cases)})"

    new_owner = f"last_over_time({_MODEL_FIRST_SEEN}[2h]) > time() - {LEARNING_HOURS} * 3600"
    no_news = (
        # A model that is given an owner, or another one, brings its old fallbacks along.
        known(*(f'{owner}=""' for owner in OWNERS)),
        f"{known()} and on ({OWNED_MODEL}) {new_owner}",
    )
    values = (
        f"{_REMEMBERED} and {PRESENT}",
        *(f"0 * ({cases})" for cases in no_news),
        f"{PRESENT} * time() * scalar({ARMED})",
    )
    first = "\n  or ".join(values)
    return [Record(_REMEMBERED, remembered), _hourly(FALLBACK_FIRST_SEEN, f"(\n  {first}\n)")]


def _reason_first_seen() -> Record:
    """A reason is news if one of its first cases is. Those have only just been written."""
    known = f"last_over_time({REASON_FIRST_SEEN}[{MEMORY}]) and on ({REASON}) {PRESENT}"
    new = f"max by ({REASON}) ({FALLBACK_FIRST_SEEN})"
    return _hourly(REASON_FIRST_SEEN, f"(\n  {known}\n  or {new}\n)")
