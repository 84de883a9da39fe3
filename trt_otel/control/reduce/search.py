"""Looks for the smallest part of a case that still fails in the same way."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from trt_otel.control.reduce.case import Case, Value
from trt_otel.control.reduce.script import Candidate, closed

Test = Callable[[Candidate], bool]

_MOST_SEEDS = 16


def shrink(case: Case, fails: Test) -> Iterator[Candidate]:
    """Each candidate that fails and is simpler than the last. None, if the whole does not fail."""
    best = next(filter(fails, _starts(case)), None)
    if best is None:
        return
    yield best
    for simplify in (_fewer_operators, _shorter_chains, _fewer_operators, _fewer_settings):
        start = best
        for best in simplify(case, start, fails):
            yield best


def _starts(case: Case) -> Iterator[Candidate]:
    """Ever more of the graph around the failing line, since a small graph is quick to try."""
    whole = closed(case, case.values)
    # A part would often be too small for the default, and so never reach what fails.
    settings = {**case.settings, "min_block_size": "1"}
    for operators in _around_the_failure(case):
        if operators:
            yield Candidate(operators=operators, settings=settings)
    if whole:
        yield Candidate(operators=whole, settings=settings)
        yield Candidate(operators=whole, settings=case.settings)


def _around_the_failure(case: Case) -> Iterator[tuple[Value, ...]]:
    operators = {value.name: value for value in case.values if value.call}
    neighbours = defaultdict(set)
    for value in operators.values():
        for name in operators.keys() & value.reads:
            neighbours[name].add(value.name)
            neighbours[value.name].add(name)
    on_the_line = [v for v in operators.values() if v.location == case.failure.location]
    # A line in a repeated block is there once for each block, and the first is the one to fail.
    reached = {value.name for value in on_the_line[:_MOST_SEEDS]}
    steps = 1
    while reached and len(reached) <= len(operators) // 2:
        yield closed(case, [operators[name] for name in reached])
        before = len(reached)
        for _ in range(steps):
            reached |= {name for inner in reached for name in neighbours[inner]}
        if len(reached) == before:
            return
        steps *= 2


def _fewer_operators(case: Case, best: Candidate, fails: Test) -> Iterator[Candidate]:
    """Takes out ever shorter stretches, and then single operators until none can go."""
    length = max(1, len(best.operators) // 2)
    while True:
        before, start = len(best.operators), 0
        while start < len(best.operators):
            rest = _without(case, best.operators, start, length)
            candidate = dataclasses.replace(best, operators=rest)
            if 0 < len(rest) < len(best.operators) and fails(candidate):
                best = candidate
                yield best
            else:
                start += length
        if length == 1 and len(best.operators) == before:
            return
        length = max(1, min(length, len(best.operators)) // 2)


def _without(case: Case, operators: Sequence[Value], start: int, length: int) -> tuple[Value, ...]:
    return closed(case, [*operators[:start], *operators[start + length :]])


def _shorter_chains(case: Case, best: Candidate, fails: Test) -> Iterator[Candidate]:
    """Steps over an operator that only links two others, which taking it out would part."""
    for name in [value.name for value in best.operators]:
        kept = {value.name: value for value in best.operators}
        link = kept.pop(name)
        inputs = (kept[read] for read in link.reads if read in kept)
        alike = [
            v.name for v in inputs if v.dtype and (v.dtype, v.shape) == (link.dtype, link.shape)
        ]
        if alike:
            rest = tuple(_reading(value, alike[0], in_place_of=name) for value in kept.values())
            if fails(candidate := dataclasses.replace(best, operators=rest)):
                best = candidate
                yield best


def _reading(value: Value, name: str, *, in_place_of: str) -> Value:
    return dataclasses.replace(
        value,
        call=value.call.replace(f"{{{in_place_of}}}", f"{{{name}}}"),
        reads=tuple(name if read == in_place_of else read for read in value.reads),
    )


def _fewer_settings(case: Case, best: Candidate, fails: Test) -> Iterator[Candidate]:
    for trait in ("dynamic", "returns_none"):
        without: dict[str, Any] = {trait: False}
        if fails(candidate := dataclasses.replace(best, **without)):
            best = candidate
            yield best
    for name in sorted(best.settings.keys() - {"min_block_size"}):
        settings = {key: value for key, value in best.settings.items() if key != name}
        if fails(candidate := dataclasses.replace(best, settings=settings)):
            best = candidate
            yield best
