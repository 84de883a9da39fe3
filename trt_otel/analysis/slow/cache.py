"""Says why the engine cache missed, by comparing a build's key with that of the one before.

It needs only records, so it serves within a process and between the runs of a recording.
"""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import PureWindowsPath

from trt_otel.advice import catalogue, lookup
from trt_otel.records import CacheKey, Compilation, Engine, SlowCause, slow
from trt_otel.runtime.text import some

_ASKING = ("cache_built_engines", "reuse_cached_engines")
_MOST_NAMED = 4
_NOT_KEPT = "an earlier build had the same key, but this cache does not have its engine"
_REORDERED = "the graph has the same operators, with another order or other arguments"


def explained(graph: Compilation, earlier: Sequence[Compilation]) -> Compilation:
    """With the cause of its misses, unless it has one. Ranks that build at once give none."""
    if any(each.cause in (slow.CACHE_MISS, slow.RECOMPILED) for each in graph.slow_causes):
        return graph
    # No-GPU mode has a cache of its own.
    before = [c for c in earlier if c.end_ns <= graph.start_ns and c.no_gpu == graph.no_gpu]
    found = of_misses(graph, before)
    return replace(graph, slow_causes=(*graph.slow_causes, found)) if found else graph


def of_misses(graph: Compilation, earlier: Sequence[Compilation]) -> SlowCause | None:
    """`earlier` has the same model's compilations, oldest first. A first build is no cause."""
    missed = [engine for engine in graph.engines if engine.cache_result == "miss"]
    found = (_why(engine, graph, earlier) for engine in missed)
    if (first := next(filter(None, found), None)) is None:
        return None
    (remedy, why), count = first, len(graph.engines)
    which = "The engine" if count == 1 else f"{len(missed):,} of {count:,} engines"
    why = f"For one of them, {why}" if len(missed) > 1 else why[0].upper() + why[1:]
    weights = " Its weights count as inputs." * (bool(graph.dynamo) and remedy == "cache_shape")
    return SlowCause(
        cause=slow.CACHE_MISS,
        detail=f"{which} missed the cache. {why}.{weights}",
        seconds=_engine_seconds(graph, {engine.name for engine in missed}),
        remedy=lookup.for_slow_cause(remedy),
        file=graph.file,
        line=graph.line,
    )


def within_a_process(graph: Compilation, earlier: Sequence[Compilation]) -> SlowCause | None:
    """Dynamo's second build of a function is a recompile, or else another module's first."""
    if graph.dynamo and graph.dynamo.recompilation:
        return None
    return of_misses(graph, [c for c in earlier if not graph.dynamo or _line(c) == _line(graph)])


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


def _why(
    engine: Engine, graph: Compilation, earlier: Sequence[Compilation]
) -> tuple[str, str] | None:
    """A remedy's name, and what differs from the engine that most likely stood in its place."""
    if (key := engine.cache_key) is None:
        return None
    known = [
        (other, each.cache_key)
        for other in reversed(earlier)
        for each in other.engines
        if each.cache_key and each.name == engine.name and bool(other.dynamo) == bool(graph.dynamo)
    ]
    if any(old.digests == key.digests for _, old in known):
        return "cache_not_kept", _NOT_KEPT
    if graph.dynamo and len(known) > 1:  # The model has many graphs, and lines may have moved.
        known = [
            (c, k) for c, k in known if _line(c) == _line(graph) or k.operators == key.operators
        ]
        known.sort(
            key=lambda pair: (_line(pair[0]) != _line(graph), _turn(pair[0]) != _turn(graph))
        )
    return _difference(known[0][1], key) if known else None


def _line(graph: Compilation) -> tuple[str, int]:
    return PureWindowsPath(graph.file).name, graph.line  # That class knows either slash.


def _turn(graph: Compilation) -> str:
    """How often Dynamo had compiled its function before."""
    return graph.dynamo.compile_id.rpartition("/")[2] if graph.dynamo else ""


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
        f"{verb} {some([f'{name} x{count}' for name, count in counts.items()], _MOST_NAMED)}"
        for verb, counts in (("gained", after - before), ("lost", before - after))
        if counts
    ]
    return f"the graph has {' and '.join(changes)}" if changes else ""


def _inputs(old: CacheKey, new: CacheKey) -> str:
    pairs = enumerate(zip_longest(old.inputs, new.inputs, fillvalue="nothing"))
    changes = [
        f"the {'dtype' if a.partition(' ')[2] == b.partition(' ')[2] else 'shape'} of input "
        f"{index} has changed from {a} to {b}"
        for index, (a, b) in pairs
        if a != b
    ]
    return some(changes, _MOST_NAMED)


def _settings(old: CacheKey, new: CacheKey) -> str:
    before, after = (dict(each.partition("=")[::2] for each in key.settings) for key in (old, new))
    changes = [
        f"the setting `{name}` has changed from {before.get(name, 'its default')} to "
        f"{after.get(name, 'its default')}"
        for name in sorted(before.keys() | after.keys())
        if before.get(name) != after.get(name)
    ]
    return some(changes, _MOST_NAMED)
