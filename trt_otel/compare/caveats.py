"""What to bear in mind about a comparison: what it could not see, and what may have misled it."""

import re
from collections.abc import Iterator, Mapping

from trt_otel.compare import measuring
from trt_otel.records import reasons
from trt_otel.records.model import ModelRun
from trt_otel.storage.baseline import Allowance

BASELINE = "the baseline"  # What `check` compares with. For `diff` it is "BEFORE".

_ATTENTION = re.compile(r"_safe_softmax|_(efficient|flash|cudnn)_attention(?!_for_cpu)")
_COMPLEX_ADAPTER = re.compile(r"complex_dtype\..*\.(view_as_real|view_as_complex|to)\.")
# Inside a loop the cause is only "graph_break_in_loop", and the detail has the rest.
_DEPENDS_ON_DATA = re.compile(
    r"data.dependent|dynamic.s(hape|licing)|depends on .*data|tensor.(item|tolist)", re.IGNORECASE
)


def of_run(run: ModelRun) -> Iterator[str]:
    """Those that hold whatever the run is compared with."""
    if not run.sites_watched:
        yield "was recorded by an older release of trt_otel, which did not look for graph breaks"
    for fallback in run.fallbacks:
        if fallback.cpu_artifact and fallback.kind != reasons.COLLATERAL:
            yield (
                f"{fallback.operator} falls back only when traced on the CPU, and is not counted. "
                "The operator that a GPU uses instead may fall back too"
            )
    yield from dict.fromkeys(caveat for graph in run.compilations for caveat in graph.caveats)


def of_unknown_sites(run: ModelRun, source: str) -> str:
    """For an allowance that was made without looking for sites."""
    until = " until --update" if source == BASELINE else ""
    sites = ", ".join(f"{s.reason} at {measuring.short_line(s)}" for s in run.untraced[:3])
    found = f"{len(run.untraced)}, such as {sites}" if sites else "none"
    return (
        f"{source} knows nothing of graph breaks and other untraced sites, so they are not "
        f"compared{until}. This run has {found}"
    )


def of_corrections(run: ModelRun, now: Allowance, allowed: Allowance, source: str) -> Iterator[str]:
    """For an allowance from the first release, which missed some fallbacks."""
    new = [key for key, nodes in now.fallbacks.items() if nodes > allowed.fallbacks.get(key, 0)]
    if any(map(_COMPLEX_ADAPTER.match, new)):
        yield (
            f"{source} was written by an older release, which did not count the nodes that adapt "
            "complex inputs and outputs. They ran in PyTorch then too"
        )
    has_new_attention = any(map(_ATTENTION.search, new))
    is_corrected = run.no_gpu and not any(fallback.cpu_artifact for fallback in run.fallbacks)
    if is_corrected and (has_new_attention or now.engines != allowed.engines):
        guess = "So" if has_new_attention else "So if this model has attention,"
        yield (
            f"{source} was written by an older release, whose no-GPU mode traced attention with "
            "the CPU's kernel and excused it. No-GPU mode now chooses the kernel as a GPU does. "
            f"{guess} new attention fallbacks and another number of engines need not come from "
            "your change: a GPU had them all along"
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
                f"its graphs depend on the input's data ({site.cause} at "
                f"{measuring.short_line(site)}), so another input or seed can give other graphs "
                "and make this check flaky. Use a fixed seed and the same inputs in every run"
            )
            return


def of_absence(model: str, found: Mapping[str, object]) -> Iterator[str]:
    """For a model that was allowed for and not found."""
    if model in ("wrapped_func", "wrapper", "forward") and found:
        yield (
            "an older release gave this name to every model whose `forward` was compiled. "
            "Such a model now has the name of its class"
        )
    elif model.startswith("torch_dynamo_resume_in_") and found:
        yield (
            "an older release gave this name to what follows a graph break. "
            "That now counts under the name of the function that was compiled"
        )
