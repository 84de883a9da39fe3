"""What to bear in mind about a comparison: what it could not see, and what may have misled it."""

import re
from collections.abc import Iterator

from trt_otel.compare import measuring
from trt_otel.records import reasons
from trt_otel.records.model import ModelRun
from trt_otel.storage.baseline import Allowance

BASELINE = "the baseline"  # What `check` compares with. For `diff` it is "BEFORE".

# Inside a loop the cause is only "graph_break_in_loop", and the detail has the rest.
_DEPENDS_ON_DATA = re.compile(
    r"data.dependent|dynamic.s(hape|licing)|depends on .*data|tensor.(item|tolist)", re.IGNORECASE
)


def of_sites(run: ModelRun, allowed: Allowance, source: str) -> Iterator[str]:
    """Says so if a side lacks the untraced sites, unless the model can have none."""
    uses_dynamo = run.untraced or any(graph.dynamo for graph in run.compilations)
    if not run.sites_watched:
        yield "its recording did not look for graph breaks, so they are not compared"
    elif allowed.untraced is None and uses_dynamo:
        sites = ", ".join(f"{s.reason} at {measuring.short_line(s)}" for s in run.untraced[:3])
        found = f"{len(run.untraced)}, such as {sites}" if sites else "none"
        yield (
            f"{source} does not record graph breaks and other untraced sites, so they are not "
            f"compared. This run has {found}{_how_to_add(source)}"
        )


def of_work(now: Allowance, known: Allowance, source: str) -> Iterator[str]:
    """Says so if a side lacks the work in engines, or the FLOPs to weigh it by."""
    if known.in_engines is None:
        command = "" if known.command else ", or from which command"
        yield (
            f"{source} does not record how much work is in engines and in which precision"
            f"{command}, so those are not compared{_how_to_add(source)}"
        )
    elif known.in_engines.nodes and now.in_engines:
        by_nodes = "does not record FLOPs, so the work in engines is compared by its nodes"
        if now.in_engines.flops is None:
            yield f"its recording {by_nodes}"
        elif known.in_engines.flops is None:
            yield f"{source} {by_nodes}{_how_to_add(source)}"


def of_run(run: ModelRun) -> Iterator[str]:
    """Those that hold whatever the run is compared with."""
    for fallback in run.fallbacks:
        if fallback.cpu_artifact and fallback.kind != reasons.COLLATERAL:
            yield (
                f"{fallback.operator} falls back only when traced on the CPU, and is not counted. "
                "The operator that a GPU uses instead may fall back too"
            )


def of_data(run: ModelRun, allowed: Allowance | None) -> Iterator[str]:
    """For a run that regressed. Only a site that was there before can make the gate flaky."""
    known = allowed.untraced if allowed else {}
    sites = ((key, site) for key, group in measuring.sites(run).items() for site in group)
    for key, site in sites:
        if _DEPENDS_ON_DATA.search(f"{site.cause} {site.detail}") and (
            known is None or key in known
        ):
            yield (
                f"its graphs depend on the input's data ({site.cause_name} at "
                f"{measuring.short_line(site)}), so another input or seed can give other graphs "
                "and make this check flaky. Use a fixed seed and the same inputs in every run"
            )
            return


def _how_to_add(source: str) -> str:
    return ". Run `trt-otel check --update` to add them" if source == BASELINE else ""
