"""What each operator costs: its kernels, its host time, and the hand-overs that it causes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from trt_otel.profiling import frames
from trt_otel.profiling.causes import Causes
from trt_otel.profiling.timeline import ENGINE, PYTORCH, Run, Timeline
from trt_otel.records import OperatorTime

# Stands for the Python between two graphs, where a break runs no operator.
GRAPH_BREAK = "(graph break)"


@dataclass(slots=True)
class Cost:
    """The sums over all calls for one row. Times are in microseconds."""

    count: int = 0
    gpu: float = 0.0
    host: float = 0.0
    shared_host: float = 0.0  # Hand-overs that stay until another cause is fixed as well.
    multiply_adds: int = 0
    has_uncounted_work: bool = False


def by_operator(timeline: Timeline, causes: Causes) -> dict[OperatorTime, Cost]:
    """The costs of each row that `causes` gives."""
    costs: defaultdict[OperatorTime, Cost] = defaultdict(Cost)
    for sequence in timeline.sequences:
        for before, stretch, after in _stretches(sequence):
            rows = causes.of(stretch)
            previous = stretch[0]
            for run, row in zip(stretch, rows, strict=True):
                cost = costs[row]
                cost.count += 1
                cost.gpu += run.gpu_time
                cost.host += max(0.0, run.end - run.start - run.waited) + _gap(previous, run)
                cost.multiply_adds += run.multiply_adds
                cost.has_uncounted_work |= run.has_uncounted_work
                previous = run
            _charge(_hand_over(before, stretch, after), rows, costs)
    return costs


def host_time(timeline: Timeline) -> float:
    """All the time in which the host worked on the calls, and did not wait for the GPU."""
    running = sum(max(0.0, run.end - run.start - run.waited) for run in timeline.runs())
    return running + sum(_gap(*pair) for runs in timeline.sequences for pair in pairwise(runs))


def call_time(timeline: Timeline) -> float:
    """The time from each call's first operator to the end of its last kernel."""
    return covered(
        (runs[0].start, max([runs[-1].end, *(e.end for run in runs for e in run.gpu_events)]))
        for runs in timeline.sequences
    )


def covered(intervals: Iterable[tuple[float, float]]) -> float:
    """The time in which at least one of them was going on."""
    total, reached = 0.0, float("-inf")
    for start, end in sorted(intervals):
        if end > reached:
            total += end - max(start, reached)
            reached = end
    return total


def _stretches(sequence: list[Run]) -> Iterator[tuple[Run | None, list[Run], Run | None]]:
    """Each unbroken row of operators, with the engine on either side if there is one."""
    before: Run | None = None
    stretch: list[Run] = []
    for run in sequence:
        if run.kind == PYTORCH:
            stretch.append(run)
            continue
        after = run if run.kind == ENGINE else None
        if stretch := stretch or _graph_break(before, after):
            yield before, stretch, after
        before, stretch = after, []
    if stretch:
        yield before, stretch, None


def _graph_break(before: Run | None, after: Run | None) -> list[Run]:
    if before is None or after is None:
        return []
    left, entered = (_regions(run.stack) for run in (before, after))
    if not left or not entered or left == entered:
        return []
    # The site is in the function that stopped, or else in one that it went on to call.
    stack = tuple(f for f in (*after.stack, *before.stack) if f.kind != frames.GRAPH)
    return [Run(PYTORCH, GRAPH_BREAK, before.end, before.end, stack)]


def _regions(stack: frames.Stack) -> list[frames.TracedFrame]:
    return [frame for frame in stack if frame.kind == frames.REGION]


def _gap(before: Run, after: Run) -> float:
    return max(0.0, after.start - before.end - after.waited_before)


def _hand_over(before: Run | None, stretch: list[Run], after: Run | None) -> float:
    time = _gap(before, stretch[0]) if before else 0.0
    time += _gap(stretch[-1], after) if after else 0.0
    if before and after:
        # The two engines would be one. Their launches stay, and the work round them goes.
        time += max(0.0, before.end - (before.last_launch or before.end) - before.waited)
        time += max(0.0, (after.first_launch or after.start) - after.start - after.waited)
    return time


def _charge(hand_over: float, rows: list[OperatorTime], costs: dict[OperatorTime, Cost]) -> None:
    """Where no record names a cause, each operator is taken to have its part in the cut."""
    known = [row for row in rows if row.reason or row.function]
    responsible = [row for row in known if not row.charged_to] or known or rows
    shared = len({row.cause_id for row in known}) > 1
    for row in responsible:
        costs[row].host += hand_over / len(responsible)
        costs[row].shared_host += shared * hand_over / len(responsible)
