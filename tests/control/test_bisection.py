import itertools
import math

import pytest

from trt_otel.control import bisection


def search(engines, *faults):
    runs = []

    def fails(enabled):
        runs.append(enabled)
        return any(enabled >= set(fault) for fault in faults)

    return bisection.find(range(engines), fails), len(runs)


@pytest.mark.parametrize("engines", [1, 2, 16, 100])
def test_one_engine_takes_about_log2_runs(engines):
    for bad in range(engines):
        blame, runs = search(engines, [bad])
        assert (blame.groups, blame.workaround) == ([[bad]], [bad])
        assert runs <= math.ceil(math.log2(engines)) + 4


def test_every_pair_and_triple_that_fails_only_together():
    for fault in [*itertools.combinations(range(9), 2), *itertools.combinations(range(9), 3)]:
        assert search(9, fault)[0].groups == [list(fault)]


def test_the_workaround_covers_independent_faults():
    blame, _ = search(16, [3], [5, 12])
    assert (blame.groups, blame.workaround) == ([[3], [5, 12]], [3, 12])


@pytest.mark.parametrize("first", [False, True])
def test_a_command_that_fails_every_other_time_is_not_repeatable(first):
    results = itertools.cycle([first, not first])
    with pytest.raises(bisection.NotRepeatableError):
        bisection.find(range(16), lambda enabled: next(results))
