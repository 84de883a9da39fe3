"""What `diff` says of why one run's compiles took longer than another's."""

from collections.abc import Iterator, Mapping

from trt_otel.analysis.slow import cache
from trt_otel.records import Engine
from trt_otel.records.model import ModelRun
from trt_otel.report import cards, runs, slow, units

# Compile times vary from run to run, so a smaller change than both of these is left out.
_LEAST_SECONDS = 1.0
_LEAST_SHARE = 0.1
_MOST_SHAPES = 4


def facts(before: ModelRun, after: ModelRun) -> dict[str, str]:
    """By label. Each is empty if nothing has changed."""
    found = {}
    if runs.builds_nothing(before) == runs.builds_nothing(after):
        found["time"] = _time(before.seconds, after.seconds)
        found["phases"] = "\n".join(_phases(before.phase_seconds(), after.phase_seconds()))
    return found | {
        "cache": _if_changed(_cache(before), _cache(after)),
        "shapes": _if_changed(_shapes(before), _shapes(after)),
        "slow": "\n".join(_causes(before, after)),
    }


def _time(before: float, after: float) -> str:
    if abs(after - before) < max(_LEAST_SECONDS, _LEAST_SHARE * before):
        return ""
    return f"{units.duration(before)} -> {units.duration(after)}"


def _phases(before: Mapping[str, float], after: Mapping[str, float]) -> Iterator[str]:
    """The one that grew most first."""
    for phase in sorted({**after, **before}, key=lambda p: before.get(p, 0) - after.get(p, 0)):
        if change := _time(before.get(phase, 0), after.get(phase, 0)):
            yield f"{runs.phase_name(phase)} {change}"


def _if_changed(before: str, after: str) -> str:
    return f"{before} -> {after}" if before and after and before != after else ""


def _engines(run: ModelRun) -> list[Engine]:
    return [engine for graph in run.runnable for engine in graph.engines]


def _cache(run: ModelRun) -> str:
    results = [engine.cache_result for engine in _engines(run)]
    nouns = {"hit": "hits", "miss": "misses"}
    counts = (units.count(results.count(one), one, nouns[one]) for one in nouns if one in results)
    return " and ".join(counts) or ("off" if results else "")


def _shapes(run: ModelRun) -> str:
    """Of each graph's first engine, since the others follow from it."""
    firsts = (graph.engines[0] for graph in run.runnable if graph.engines)
    shapes = dict.fromkeys(" ".join(each.input_ranges or each.input_shapes) for each in firsts)
    return units.some(list(filter(None, shapes)), _MOST_SHAPES)


def _causes(before: ModelRun, after: ModelRun) -> Iterator[str]:
    graphs = (cache.explained(graph, before.compilations) for graph in after.compilations)
    causes = ModelRun(compilations=tuple(graphs)).slow_causes
    old = {(each.cause, each.detail) for each in before.slow_causes}
    for each in causes:
        if (each.cause, each.detail) not in old:
            cost = slow.cost(each) and f" It cost {slow.cost(each)}."
            yield f"{each.cause} at {cards.where(each)}: {cards.why(each)}{cost}"
    for cause in sorted({cause for cause, _ in old} - {each.cause for each in causes}):
        yield f"{cause} is gone"
