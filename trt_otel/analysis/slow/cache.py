"""Says why the engine cache missed, by comparing a build's key with that of the one before.

It needs only records, so it serves within a process and between the runs of a recording.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from trt_otel.advice import catalogue
from trt_otel.analysis.slow import remedies
from trt_otel.records import CacheKey, Compilation, Engine, SlowCause, slow

_ASKING = ("cache_built_engines", "reuse_cached_engines")
_MOST_NAMED = 4
_NOT_KEPT = "an earlier build had the same key, but this cache does not have its engine"
_REORDERED = "the graph has the same operators, with another order or other arguments"


def explained(graph: Compilation, earlier: Sequence[Compilation]) -> Compilation:
    """With the cause of its misses, unless it has one. Ranks that build side by side give none."""
    if any(each.cause == slow.CACHE_MISS for each in graph.slow_causes):
        return graph
    found = of_misses(graph, [other for other in earlier if other.end_ns <= graph.start_ns])
    return replace(graph, slow_causes=(*graph.slow_causes, found)) if found else graph


def of_misses(graph: Compilation, earlier: Sequence[Compilation]) -> SlowCause | None:
    """`earlier` has the same model's compilations, oldest first. A first build is no cause."""
    whys: dict[str, tuple[str, str]] = {}
    for engine in graph.engines:
        if engine.cache_result == "miss" and (key := engine.cache_key):
            keys = list(_keys_of(engine, graph, earlier))
            if any(each.digests == key.digests for each in keys):
                whys[engine.name] = "cache_not_kept", _NOT_KEPT
            elif keys:
                whys[engine.name] = _difference(keys[-1], key)
    if not whys:
        return None
    remedy, why = next(iter(whys.values()))
    count = len(graph.engines)
    which = "The engine" if count == 1 else f"{len(whys):,} of {count:,} engines"
    first = "For the first, " * (len(whys) > 1)
    return SlowCause(
        cause=slow.CACHE_MISS,
        detail=f"{which} missed the cache. {first}{why if first else why[0].upper() + why[1:]}.",
        seconds=_engine_seconds(graph, whys),
        remedy=remedies.advice(remedy),
        file=graph.file,
        line=graph.line,
    )


def of_one_that_is_off(graph: Compilation) -> SlowCause | None:
    """Torch-TensorRT builds every engine then, whatever it was asked."""
    built = {engine.name for engine in graph.engines if engine.size_bytes}
    if not built or set(_ASKING).isdisjoint(graph.ignored_settings):
        return None
    remedy = catalogue.remedies("settings")["engine_cache_setting"]
    return SlowCause(
        cause=slow.CACHE_MISS,
        detail=f"The engine cache was asked for, but is off. {remedy.problem}",
        seconds=_engine_seconds(graph, built),
        remedy=remedy.advice,
        file=graph.file,
        line=graph.line,
    )


def _keys_of(
    engine: Engine, graph: Compilation, earlier: Sequence[Compilation]
) -> Iterator[CacheKey]:
    """Of the engines that stood in its place."""
    for other in earlier:
        if _frame(other) == _frame(graph) and other.produced_module:
            yield from (e.cache_key for e in other.engines if e.cache_key and e.name == engine.name)


def _frame(graph: Compilation) -> str:
    """Under `torch.compile`, Dynamo's number for the piece of the model."""
    return graph.dynamo.compile_id.rpartition("/")[0] if graph.dynamo else ""


def _engine_seconds(graph: Compilation, names: Container[str]) -> float:
    return sum(
        phase.seconds for phase in graph.phases if phase.engine and phase.engine.name in names
    )


def _difference(old: CacheKey, new: CacheKey) -> tuple[str, str]:
    """The name of the remedy for the first part that differs, and all of them in words."""
    same = [a == b for a, b in zip(old.digests, new.digests, strict=False)]
    is_graph, are_inputs, are_settings = same if len(same) == 3 else (True, True, True)
    found = {
        "cache_graph": _operators(old, new) or ("" if is_graph else _REORDERED),
        "cache_shape": _inputs(old, new)
        or ("" if are_inputs else "an input has another memory format or optimization profile"),
        "cache_setting": _settings(old, new)
        or ("" if are_settings else "a setting differs in a way that was not recorded"),
    }
    parts = {remedy: words for remedy, words in found.items() if words}
    if not parts:
        return "cache_graph", "its key differs from the last build's, in a part that is not known"
    return next(iter(parts)), "since the last build " + ", and ".join(parts.values())


def _operators(old: CacheKey, new: CacheKey) -> str:
    before, after = Counter(dict(old.operators)), Counter(dict(new.operators))
    changes = [
        f"{verb} {_some([f'{name} x{count}' for name, count in counts.items()])}"
        for verb, counts in (("gained", after - before), ("lost", before - after))
        if counts
    ]
    return f"the graph has {' and '.join(changes)}" if changes else ""


def _inputs(old: CacheKey, new: CacheKey) -> str:
    pairs = enumerate(zip_longest(old.inputs, new.inputs, fillvalue="nothing"))
    return _some(
        [
            f"the {'dtype' if a.partition(' ')[2] == b.partition(' ')[2] else 'shape'} of input "
            f"{index} has changed from {a} to {b}"
            for index, (a, b) in pairs
            if a != b
        ]
    )


def _settings(old: CacheKey, new: CacheKey) -> str:
    before, after = (dict(each.partition("=")[::2] for each in key.settings) for key in (old, new))
    return _some(
        [
            f"the setting `{name}` has changed from {before.get(name, 'its default')} to "
            f"{after.get(name, 'its default')}"
            for name in sorted(before.keys() | after.keys())
            if before.get(name) != after.get(name)
        ]
    )


def _some(items: list[str]) -> str:
    rest = len(items) - _MOST_NAMED
    return ", ".join(items[:_MOST_NAMED]) + f" and {rest:,} more" * (rest > 0)
