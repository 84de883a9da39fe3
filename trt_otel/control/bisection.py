"""Finds a minimal set of engines with which a command fails."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass

# Runs the command with just these engines in TensorRT.
Fails = Callable[[frozenset[int]], bool]


class NotRepeatableError(Exception):
    """The same engines gave different results."""


@dataclass(frozen=True)
class Blame:
    # The command fails with the engines of any one group, and with no fewer of them.
    groups: list[list[int]]
    # With these in PyTorch it passes.
    workaround: list[int]


def find(engines: Sequence[int], run: Fails) -> Blame:
    """The command must already have failed with all of `engines`, and passed with none."""
    results = {frozenset(engines): True, frozenset[int](): False}

    def fails(enabled: Sequence[int], *, again: bool = False) -> bool:
        key = frozenset(enabled)
        if again or key not in results:
            result = run(key)
            if results.setdefault(key, result) != result:
                raise NotRepeatableError(
                    "it both passed and failed with "
                    + (f"engines {', '.join(map(str, sorted(key)))}" if key else "no engine")
                )
        return results[key]

    blame = Blame([], [])
    remaining = list(engines)
    while fails(remaining):  # There may be more than one fault.
        group = _minimal(remaining, fails)
        # A search on a flaky command ends somewhere too, so both sides of the answer are repeated.
        fails(group, again=True)
        fails(group[:-1], again=True)
        blame.groups.append(group)
        blame.workaround.append(group[-1])
        remaining.remove(group[-1])
    return blame


def _minimal(candidates: list[int], fails: Callable[[Sequence[int]], bool]) -> list[int]:
    """The last engine of the shortest failing prefix is needed. Keep it, and search before it."""
    needed: list[int] = []

    def prefix_fails(length: int) -> bool:
        return fails(candidates[:length] + needed)

    while candidates and not fails(needed):
        length = bisect_left(range(len(candidates)), True, lo=1, key=prefix_fails)
        needed.insert(0, candidates[length - 1])
        candidates = candidates[: length - 1]
    return needed
