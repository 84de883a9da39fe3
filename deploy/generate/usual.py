"""Recording rules that tell a model's normal state from a change.

Under torch.compile a model is many graphs, which arrive one by one and vary with the data. So a
`peak` is the most that one process of the model added in an hour, which depends neither on the
number of ranks nor on where a window cuts a run. It is `unusual` if it is well above every peak
that is remembered. That is decided as it is counted, so a run is never compared with its own start.
"""

from deploy.generate import novelty, settings
from deploy.generate.promql import (
    FRONTEND,
    OUTCOME,
    OWNED_MODEL,
    PLACEMENT,
    PRODUCTION,
    SILENT,
    SUCCEEDED,
    select,
    total,
)
from deploy.generate.rules import Record
from deploy.generate.runs import LEDGER_RUNS, RUN
from deploy.generate.settings import MEMORY, RECENT

ACTIVE = "torchtrt:model:active"
TORCH_COMPILED = total(
    "compilations", RECENT, PRODUCTION, f'{FRONTEND}="torch_compile"', by=OWNED_MODEL
)

_TOO_NEW = "torchtrt:model:too_new"
_FIRST_RUN = "90m"  # What a model did this lately is not yet its history.
# Each measure's ledger, and the part of it that counts.
_MEASURES = {
    "engineless_graphs": ("compilations", f'{OUTCOME}="none"'),
    "recompilations": ("recompilations",),
    "recompile_limit_hits": ("recompile_limit_hits",),
    "compile_seconds": ("compile_seconds", SUCCEEDED),
    "pytorch_nodes": ("graph_nodes", f'{PLACEMENT}="pytorch"'),
    "graph_nodes": ("graph_nodes",),
}


def rules() -> list[Record]:
    """The peaks, and which of them are unusual."""
    factor = settings.UNUSUAL_FACTOR
    more_nodes = f"{settings.COVERAGE_DROP} * {_most('graph_nodes')}"
    engineless = _most("engineless_graphs")
    return [
        Record(ACTIVE, f"group by ({OWNED_MODEL}, {SILENT}) ({LEDGER_RUNS.series})"),
        _too_new(),
        *(_peak(name, *source) for name, source in _MEASURES.items()),
        _unusual("recompilations", f"{factor} * {_most('recompilations')}"),
        _unusual("recompile_limit_hits", f"{factor} * {_most('recompile_limit_hits')}"),
        _unusual("compile_seconds", f"{settings.SLOWER_FACTOR} * {_most('compile_seconds')}"),
        _unusual("pytorch_nodes", f"({_most('pytorch_nodes')} + {more_nodes} or {more_nodes})"),
        # One more such graph among many is chance, unless it is a large one.
        _unusual(
            "engineless_graphs",
            f"({engineless} and {unusual('pytorch_nodes')}\n  or {factor} * {engineless})",
        ),
    ]


def unusual(measure: str) -> str:
    """The models for which the measure was unusual in the last RECENT, with its peak."""
    return f"max_over_time(torchtrt:{measure}:unusual[{RECENT}])"


def _too_new() -> Record:
    """Models with no history, if torch.compile made them or the rules are still learning."""
    active = select(ACTIVE, PRODUCTION)
    learning = f"last_over_time({novelty.ARMED}[2h]) == 0"
    return Record(
        _TOO_NEW,
        f"({active} unless last_over_time({active}[{MEMORY}] offset {_FIRST_RUN}))\n"
        f"and ({TORCH_COMPILED} or {active} and on () {learning})",
    )


def _peak(measure: str, ledger: str, *matchers: str) -> Record:
    credited = select(f"torchtrt:{ledger}:credited", *matchers)
    now = f"last_over_time({credited}[{RECENT}])"
    before = f"last_over_time({credited}[{settings.PROCESS_MEMORY}] offset {RECENT})"
    by_run = LEDGER_RUNS.label_production(f"sum by ({RUN}) ({now} - {before} or {now})")
    grown = select(f"torchtrt:{ledger}:added", PRODUCTION, *matchers)
    return Record(
        f"torchtrt:{measure}:peak",
        f"max by ({OWNED_MODEL}) (\n  {by_run}\n)\nand on ({OWNED_MODEL}) {grown}",
    )


def _most(measure: str) -> str:
    return f"max_over_time(torchtrt:{measure}:peak[{MEMORY}] offset {RECENT})"


def _unusual(measure: str, limit: str) -> Record:
    peak = f"torchtrt:{measure}:peak"
    return Record(
        f"torchtrt:{measure}:unusual", f"{peak}\nunless {peak} <= {limit}\nunless {_TOO_NEW}"
    )
